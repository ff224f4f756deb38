"""What an approver is asked, and what counts as the answer."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pinfold_runtime.core.values import Json
from pinfold_runtime.host.journal import Entry

# waiting ─▶ approved ─▶ sent ─────────────────────▶ ran
#    │          │          └─▶ detached ─▶ kept ─────┘   (the client left; its answer is kept)
#    ├▶ denied  ▼
#    └──────▶ closed
State = Literal["waiting", "approved", "denied", "closed", "sent", "detached", "kept", "ran"]
Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{12}\Z")]
Moment = Annotated[float, Meta(ge=0, le=2**35)]


class Need(Struct, frozen=True):
    """One rule's approvers, any one of whom satisfies it."""

    rule: str
    approvers: tuple[str, ...]


class Vote(Struct, frozen=True):
    by: str
    is_admin: bool  # named in the policy, as against an account of the host
    approves: bool = True
    note: str = ""


class EarlierRun(Struct, frozen=True):
    approval: Id
    sent: Moment
    outcome: Literal["ok", "error", "unknown"]


class Approval(Struct, frozen=True, kw_only=True):
    id: Id
    call: str  # its id in the journal
    since: Moment
    host: str
    account: str
    caller: str
    workflow: str | None = None
    server: str
    kind: str = "tool"
    tool: str  # or the prompt's name, or the redacted start of the resource's URI
    tool_class: str = "read"
    arguments: Json = {}  # exact, but for the host's secrets
    mode: Literal["confirm", "approve"] = "approve"  # confirm: the client could not ask
    rule: str
    reason: str = ""
    needs: tuple[Need, ...] = ()
    remember: Moment = 0
    people: tuple[str, ...] = ()  # whose call this is: they may not approve it
    already_ran: EarlierRun | None = None
    state: State = "waiting"
    votes: tuple[Vote, ...] = ()

    def entry(self, event: str, detail: Json, reason: str = "") -> Entry:
        return Entry(
            kind="approval",
            call=self.call,
            caller=self.caller,
            server=self.server,
            name=self.tool,
            decision=event,
            rule=self.rule,
            reason=reason or None,
            detail={"approval": self.id, **detail},
        )


def unmet(needs: Sequence[Need], votes: Sequence[Vote]) -> list[Need]:
    admins = {vote.by for vote in votes if vote.approves and vote.is_admin}
    return [need for need in needs if admins.isdisjoint(need.approvers)]


def state_after(needs: Sequence[Need], votes: Sequence[Vote]) -> State:
    if not all(vote.approves for vote in votes):
        return "denied"
    return "approved" if votes and not unmet(needs, votes) else "waiting"
