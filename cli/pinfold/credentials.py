"""What `secret set` and `auth` share."""

from pinfold.output import warn
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import Host


def warn_of_unknown_agent(agent: str | None) -> None:
    """After a slip in its name, the agent would quietly go on with the shared credential."""
    if agent is None:
        return
    from pinfold_runtime.host.activation import load_active

    try:
        policy = load_active(Host()).policy
    except PinfoldError:
        return
    is_token_holder = ":" in agent and agent.partition(":")[0] in policy.issuers
    if not (agent in policy.agents or agent in policy.audiences or is_token_holder):
        warn(f'the active bundle has no agent "{agent}", so nobody uses this credential yet')
