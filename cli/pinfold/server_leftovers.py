"""What this host holds for a server that is removed or renamed."""

import asyncio
from contextlib import suppress

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.host import credentials
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.credentials import Credential
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.placeholders import secret_names
from pinfold_runtime.upstream.transport import Endpoint


def credentials_of(host: Host, policy: Policy, name: str) -> list[Credential]:
    """Those that no other server needs, in this policy or in the one that the host enforces."""
    others = [server for other, server in policy.servers.items() if other != name]
    is_shared = False
    with suppress(PinfoldError):
        active = load_active(host).policy
        is_shared = active.name != policy.name and name in active.servers
        others += [s for other, s in active.servers.items() if is_shared or other != name]
    secrets = set(secret_names(policy.servers[name].launch))
    secrets.difference_update(*(secret_names(server.launch) for server in others))
    return [
        each
        for each in credentials.all_credentials(host)
        if (each.name in secrets if each.kind == "secret" else each.name == name and not is_shared)
    ]


def forget(host: Host, policy: Policy, name: str, stored: list[Credential]) -> None:
    """Sign-ins go first, since revoking one may take the client's secret."""
    for each in stored:
        if each.kind == "sign-in":
            from pinfold_runtime.upstream.sign_in import sign_out

            caller = Caller(each.agent, ()) if each.agent else None
            asyncio.run(sign_out(Endpoint(name, policy.servers[name].launch, host, caller)))
    for each in stored:
        credentials.remove(host, each.kind, each.name, each.agent)


def move_sign_ins(host: Host, old: str, new: str) -> None:
    """Moved, not copied: two copies of a rotating refresh token would spoil each other."""
    with host.state.transaction():
        for each in credentials.all_credentials(host):
            if each.kind != "secret" and each.name == old != new:
                credentials.store(host, each.kind, new, each.agent, each.open(host))
                credentials.remove(host, each.kind, old, each.agent)
