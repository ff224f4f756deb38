"""Faults that show while pinning, before they cost a quarantine or a client its tool list."""

import json
import os
from dataclasses import replace

import msgspec
from msgspec import Struct

from pinfold_compiler.servers import ServerSetup
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Listing, Snapshot
from pinfold_runtime.core.policy import DriftSettings
from pinfold_runtime.host.home import Host
from pinfold_runtime.report.drift import Difference, differences, grouped, shared_path, summary
from pinfold_runtime.report.words import counted, some_of
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.transport import Endpoint

# Nobody lives in it, and for half of each day it has another date than UTC.
_OTHER_ZONE = "Etc/GMT+12"
_MAX_PATHS = 10


class Advice(Struct, frozen=True):
    message: str
    help: str = ""


def pinning_endpoint(name: str, setup: ServerSetup, host: Host, caller: Caller | None) -> Endpoint:
    """`run_as` names an account of the enforcing hosts, which a workstation need not have."""
    run_as = setup.run_as if setup.run_as and _has_account(setup.run_as) else None
    return Endpoint(name, setup.launch, host, caller, run_as=run_as)


def check_schemas(listing: Listing) -> list[Advice]:
    """Raises if schemas have collapsed. Advises on those that strict clients may still reject."""
    listed = {name: tool.get("inputSchema") for name, tool in sorted(listing.tools.items())}
    schemas = {name: s if isinstance(s, dict) else {} for name, s in listed.items()}
    if collapsed := [name for name, schema in schemas.items() if schema.keys() == {"$schema"}]:
        raise PinfoldError(
            f"the server is broken: the input schema of {counted(len(collapsed), 'tool')} holds"
            f' only "$schema", which clients reject ({some_of(collapsed, 3)})',
            "its dependencies are probably newer than it is: use a later version, or fix their"
            " date with `npx --before DATE` or `uvx --exclude-newer DATE`",
        )
    if odd := [name for name, schema in schemas.items() if schema.get("type") != "object"]:
        message = f'the input schema of {some_of(odd, 3)} lacks "type": "object"'
        return [Advice(message, "clients may reject a list with such a tool, so do not grant it")]
    return []


async def check_steadiness(
    endpoint: Endpoint, first: Snapshot, settings: DriftSettings, timeout: float
) -> list[Advice]:
    """List again, under another time zone unless the policy sets one."""

    async def changes(at: Endpoint) -> list[Difference]:
        again = await snapshot(at, first.protocol, timeout)
        return differences(first.listing, again.listing, settings)

    launch, place = endpoint.launch, f"servers.{endpoint.name}"
    try:
        by_zone = []
        if launch.is_local and "TZ" not in launch.env:
            moved = msgspec.structs.replace(launch, env={**launch.env, "TZ": _OTHER_ZONE})
            if not (by_zone := await changes(replace(endpoint, launch=moved))):
                return []
        by_itself = await changes(endpoint)
    except PinfoldError as error:
        return [Advice(f"it failed when it was listed a second time: {error.message}", error.help)]
    if by_itself:
        message = f"it lists something else each time ({summary(by_itself)})"
        mend = _ignoring(by_itself + by_zone) or "`optional_tools` for tools that come and go"
        return [Advice(f"{message}, so it will be quarantined", f"under {place}, set {mend}")]
    if by_zone:
        message = f"its listing depends on the host's time zone ({summary(by_zone)})"
        mend = ", or ".join(filter(None, ["`env: {TZ: UTC}` and pin again", _ignoring(by_zone)]))
        return [
            Advice(f"{message}, so other hosts will quarantine it", f"under {place}, set {mend}")
        ]
    return []


def _ignoring(found: list[Difference]) -> str:
    """The narrowest paths, since what is ignored goes unchecked."""
    paths = {difference.path for difference in found}
    if len(paths) > _MAX_PATHS:
        paths = {shared_path(group) for group in grouped(found)}
    if None in paths:
        return ""
    return f"`ignore_drift: {json.dumps(sorted(map(str, paths)), ensure_ascii=False)}`"


def _has_account(name: str) -> bool:
    if os.name != "posix":
        return False
    import pwd

    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True
