"""What `secret set` and `auth` share."""

from pinfold.output import warn
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host


def checked_agent(agent: str | None) -> str | None:
    """An unset shell variable must not turn one agent's credential into everyone's."""
    if agent is not None and not (agent.strip() and agent.isprintable()):
        raise UsageError(
            "--agent names no agent", "give its name, or leave it out for the shared credential"
        )
    return agent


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
