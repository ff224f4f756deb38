"""The calls in an export, and whom and what they name under a policy."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from pinfold_runtime.core.callers import Caller, caller_named
from pinfold_runtime.core.decision import Kind, Target
from pinfold_runtime.core.policy import STRICTNESS, Policy
from pinfold_runtime.host.journal.records import Record

# In place of a mode: a rule asked for a person's consent, and the call did not get it.
NO_CONSENT = "no consent"

_KINDS: dict[str | None, Kind] = {
    "tools/call": "tool",
    "prompts/get": "prompt",
    "resources/read": "resource",
}


class Period(Struct):
    calls: int = 0
    first: float | None = None
    last: float | None = None
    left_out: int = 0  # refused for something other than the policy, such as a quarantine


def policy_calls(records: Iterable[Record], period: Period) -> Iterator[Record]:
    """The decisions that the policy made. Counts them into `period`."""
    for record in records:
        if record.method not in _KINDS or record.decision not in STRICTNESS:
            continue
        if record.decision == "deny" and not cause_of(record):
            if not record.rule:
                period.left_out += 1
                continue
            record.decision = NO_CONSENT
        period.calls += 1
        if period.first is None or record.time < period.first:
            period.first = record.time
        if period.last is None or record.time > period.last:
            period.last = record.time
        yield record


def cause_of(record: Record) -> object:
    """For a denial, the step of the decision that made it."""
    return record.detail and record.detail.get("cause")


class Names:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._pooled = {
            policy.pooled_name(name, tool): (name, tool)
            for name, server in policy.servers.items()
            for tool in (*server.classes, *server.pooled_names)
        }

    def target(self, method: str | None, server: str | None, name: str | None) -> Target:
        """A pooled call that no grant selected was recorded under the name that the client used."""
        name = name or ""
        if not server and _KINDS[method] != "resource":
            server, name = self._pooled.get(name) or name.partition("__")[::2]
        return Target(server or "", name, _KINDS[method])

    def caller(self, name: str | None, audiences: tuple[str, ...]) -> Caller | None:
        """With today's memberships. Someone who came with a token keeps the recorded ones."""
        if name and (name in self._policy.agents or name in self._policy.audiences):
            return caller_named(self._policy, name)
        if not name or ":" not in name:
            return None
        if (issuer := self._policy.issuers.get(name.partition(":")[0])) is None:
            return None
        mapped = set[str]().union(*issuer.audiences.values())
        return Caller(name, tuple(audience for audience in audiences if audience in mapped))
