"""Who is calling."""

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Audience, Policy


class Caller(Struct, frozen=True):
    name: str
    audiences: tuple[str, ...]
    interactive: bool = False
    unattended: bool = False

    def is_among(self, names: tuple[str, ...] | None) -> bool:
        return names is None or self.name in names or any(a in names for a in self.audiences)

    def settings(self, policy: Policy) -> list[Audience]:
        """Where this caller's settings stand: its agent entry first, then its audiences."""
        places = [policy.agents.get(self.name), *map(policy.audiences.get, sorted(self.audiences))]
        return [place for place in places if place is not None]


def caller_named(policy: Policy, name: str) -> Caller:
    """The agent of that name, or an anonymous member of the audience of that name."""
    if (agent := policy.agents.get(name)) is not None:
        return Caller(name, agent.audiences, agent.interactive, agent.unattended)
    if name in policy.audiences:
        return Caller(name, (name,))
    known = ", ".join(sorted([*policy.audiences, *policy.agents])[:20]) or "none"
    raise PinfoldError(
        f'policy "{policy.name}" has no agent or audience "{name}"', f"it has: {known}"
    )
