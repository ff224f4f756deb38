"""Holding a call in the queue for as long as its client waits."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from weakref import WeakKeyDictionary

from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.consent.terms import Terms
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.refusals import Refusal
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.approvals import WAITING_NOTICE
from pinfold_runtime.host.approvals.model import Approval, Vote
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.host.approvals.store import BEAT_SECONDS
from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.webhook import announce_waiting

log = logging.getLogger("pinfold")

POLL_SECONDS = 0.1
MAX_WAITING_A_CALLER = 100
_MAX_WAITING = 10_000
_NOTICE_SECONDS = 5


class Ticket:
    """One call's place in the queue. Its row lives while the enforcer holds this."""

    def __init__(self, enforcer: Enforcer, approval: Approval) -> None:
        self.id, self.caller, self.rule = approval.id, approval.caller, approval.rule
        self.queue = Queue(enforcer.host)
        self.answered: asyncio.Future[Approval] = enforcer.loop.create_future()
        self.is_sent = False  # from then on, whoever sends it releases the ticket
        self._held = _tickets.setdefault(enforcer, {})
        if not self._held:
            self._held = _tickets[enforcer] = {}  # the last watcher may not have ended yet
            enforcer.spawn(_watch(self.queue, self._held))
        self._held[self.id] = self

    def release(self) -> None:
        del self._held[self.id]


_tickets: WeakKeyDictionary[Enforcer, dict[str, Ticket]] = WeakKeyDictionary()


@asynccontextmanager
async def queued(call: Call, terms: Terms) -> AsyncIterator[Ticket]:
    """Leaving the block closes the request, unless the call was sent."""
    enforcer, queue = call.enforcer, Queue(call.enforcer.host)
    approval = terms.question()
    held = _tickets.get(enforcer, {}).values()
    callers_own = sum(ticket.caller == approval.caller for ticket in held)
    if callers_own >= MAX_WAITING_A_CALLER or len(held) >= _MAX_WAITING:
        raise await call.refuse(
            "Too many calls already wait for approval. Try again when they are answered.",
            terms.rule,
        )
    ticket, detail = Ticket(enforcer, approval), {"approval": approval.id}
    try:
        entry = call.entry("approval", "waiting", rule=terms.rule, detail=detail)
        entry.arguments = call.arguments
        await enforcer.recorder.record(entry)
        queue.add(approval, terms.fingerprint)
        what = f"{approval.server}/{approval.tool}"
        log.info("%s waits for approval %s: see `pinfold approvals list`", what, ticket.id)
        announce_waiting(enforcer.host, approval)
        yield ticket
    except asyncio.CancelledError:
        if not ticket.is_sent:
            reason = "the agent stopped waiting"
            entry = call.entry("approval", "closed", reason=reason, detail=detail)
            enforcer.recorder.note(entry)
        raise
    finally:
        if not ticket.is_sent:
            ticket.release()
            with suppress(StoreError):  # without its heartbeat it closes all the same
                queue.close(ticket.id)


async def await_approval(call: Call, ticket: Ticket) -> tuple[Vote, ...]:
    """Raises Refusal unless the answer is yes."""
    with progress_notices(call.request, f'{WAITING_NOTICE} {ticket.id} ("{ticket.rule}").'):
        approval = await ticket.answered
    if approval.state == "approved":
        return approval.votes
    raise await _refusal(call, approval)


@contextmanager
def progress_notices(request: Request, message: str, at_once: bool = True) -> Iterator[None]:
    """They keep alive a client that restarts its timeout on progress."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(_NOTICE_SECONDS)
            request.tell_waiting(message)

    if at_once:
        request.tell_waiting(message)
    task = request.session.enforcer.spawn(repeat())
    try:
        yield
    finally:
        task.cancel()


async def _refusal(call: Call, approval: Approval) -> Refusal:
    what = f'this call to {call.shown_name} (rule "{approval.rule}")'
    if no := next((vote for vote in approval.votes if not vote.approves), None):
        why = f": {no.note.rstrip('.')}" if no.note else ""
        sentence = f"{no.by} denied {what}{why}. It was not sent. Do not repeat it unchanged."
    else:
        sentence = f"The request to approve {what} has lapsed, and nothing was sent. Try again."
    return await call.refuse(sentence, approval.rule)


async def _watch(queue: Queue, tickets: dict[str, Ticket]) -> None:
    """One query for all of an enforcer's waiting calls. An outage of the store ends none."""
    clock = asyncio.get_running_loop().time
    next_beat = clock() + BEAT_SECONDS
    while tickets:
        with suppress(StoreError):
            if clock() >= next_beat:
                queue.beat(list(tickets))
                next_beat = clock() + BEAT_SECONDS
            unanswered = [id for id, ticket in tickets.items() if not ticket.answered.done()]
            for approval in queue.answered(unanswered):
                tickets[approval.id].answered.set_result(approval)
        await asyncio.sleep(POLL_SECONDS)
