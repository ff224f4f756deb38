"""Whether a server works on this host now, found out by starting it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from pinfold_compiler.in_turns import in_turns
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import MissingValue
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.report.drift import summary
from pinfold_runtime.report.quarantine import differences_from_pin
from pinfold_runtime.report.reach import rule_servers
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn

State = Literal[
    "ok", "disabled", "unchecked", "not pinned", "held", "quarantined", "drifted",
    "needs a value", "needs sign-in", "unreachable",
]  # fmt: skip


class Health(Struct, frozen=True):
    state: State
    message: str = ""
    help: str = ""

    @property
    def is_fault(self) -> bool:
        return self.state not in ("ok", "disabled", "unchecked")


def granted_servers(policy: Policy, caller: Caller | None) -> set[str]:
    """Those on which a grant gives the caller something; with no caller, anyone."""
    rules = (rule for rule in policy.grants.values() if not caller or caller.is_among(rule.to))
    return {server for rule in rules for server in rule_servers(rule)}


def check_servers(
    host: Host, policy: Policy, names: Iterable[str], timeout: float | None, caller: Caller | None
) -> dict[str, Health]:
    """With no timeout, nothing is started. This quarantines and releases nothing."""
    quarantines = Quarantines(host)
    held, confined = quarantines.holds(), quarantines.in_force(policy)

    async def check(name: str) -> tuple[str, Health]:
        server, show = policy.servers[name], f"`pinfold quarantine show {name}` says what to do"
        if not server.enabled:
            return name, Health("disabled", "", f"`pinfold server enable {name}` switches it on")
        if name in held:
            return name, Health("held", f"{held[name].account} holds it", show)
        if name in confined:
            return name, Health("quarantined", confined[name].drift.summary(), show)
        if not server.launch.builtin and server.read_pin().launch != server.launch.digest():
            return name, Health("not pinned", "it has no current pin", f"run `pinfold pin {name}`")
        if timeout is None:
            return name, Health("unchecked")
        return name, await _live(host, policy, name, timeout, caller)

    return dict(in_turns(check, names))


async def _live(
    host: Host, policy: Policy, name: str, timeout: float, caller: Caller | None
) -> Health:
    server = policy.servers[name]
    endpoint = Endpoint(name, server.launch, host, caller, lambda: policy, server.run_as)
    try:
        live = await snapshot(endpoint, server.read_pin().protocol, timeout)
    except NeedsSignIn as error:
        return Health("needs sign-in", error.message, error.help)
    except PinfoldError as error:
        state: State = "needs a value" if isinstance(error, MissingValue) else "unreachable"
        return Health(state, error.message, error.help)
    if found := differences_from_pin(server, live):
        help = (
            f"review the change with `pinfold pin {name} --check`; pin and deploy it to accept it"
        )
        return Health("drifted", f"it differs from its pin: {summary(found)}", help)
    return Health("ok")
