"""Ending a quarantine or a hold, which takes a live server that equals its pin."""

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.report.drift import Difference
from pinfold_runtime.report.quarantine import differences_from_pin
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.transport import Endpoint


async def release(
    host: Host, policy: Policy, name: str, caller: Caller | None = None, by: str | None = None
) -> list[Difference]:
    """Returns the differences that stand in the way: none if the server was released."""
    server = policy.servers.get(name)
    # One that the policy has dropped or switched off must not be started, and serves nobody.
    if server is not None and server.enabled:
        endpoint = Endpoint(name, server.launch, host, caller, lambda: policy, server.run_as)
        live = await snapshot(endpoint, server.read_pin().protocol)
        if found := differences_from_pin(server, live):
            return found
    Quarantines(host).lift(name, by)
    return []
