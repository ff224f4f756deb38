"""Sending an approved call once, and keeping its answer if the client has gone by then."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from pinfold_runtime.core.decision import Decision
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.consent.terms import Terms
from pinfold_runtime.gate.consent.waiting import POLL_SECONDS, Ticket, progress_notices
from pinfold_runtime.host.approvals.queue import Queue
from pinfold_runtime.wire.messages import Message, Result, RpcError, encode, field


async def send_once(call: Call, decision: Decision, ticket: Ticket, by: list[str]) -> Result:
    """Once the call has left, it runs to its end even if its client does not wait for that."""
    if not ticket.queue.mark_sent(ticket.id):
        raise await call.refuse("The approval has lapsed, and nothing was sent. Try again.")
    ticket.is_sent = True
    detail = {"approval": ticket.id, "by": by}
    sending: asyncio.Task[Result] = call.enforcer.spawn(call.send(decision, detail))
    try:
        await asyncio.wait([sending])
    except asyncio.CancelledError:
        _go_on_alone(call, ticket, sending)
        raise
    _settle(call, ticket, sending, is_delivered=True)
    return sending.result()


async def collect_answer(call: Call, terms: Terms) -> Result | None:
    """The undelivered answer to this very call, if it was approved and sent a moment ago."""
    queue = Queue(call.enforcer.host)
    with progress_notices(call.request, "Waiting for this call's earlier run.", at_once=False):
        # Usually there is none, and a fingerprint would take the key from the keyring.
        while (undelivered := queue.undelivered()) and terms.fingerprint in undelivered:
            id, state = undelivered[terms.fingerprint]
            if state == "detached":
                await asyncio.sleep(POLL_SECONDS)
                continue
            decision = await call.judge()
            if (kept := queue.take_answer(id)) is None:
                continue
            entry = call.entry(
                "approval",
                "delivered",
                rule=decision.rule,
                reason="the kept answer of an earlier run; nothing was sent",
                detail={"approval": id},
            )
            await call.enforcer.recorder.record(entry)
            answer = msgspec.json.decode(kept, type=Message)
            if answer.error is not None:
                raise RpcError.from_json(answer.error)
            return answer.result
    return None


def _go_on_alone(call: Call, ticket: Ticket, sending: asyncio.Task[Result]) -> None:
    # The journal gets the call's true outcome, and not that its client cancelled.
    note_outcome, call.request.on_end = call.request.on_end, None
    if call.has_left:
        call.enforcer.finishing.add(sending)
        with suppress(PinfoldError):
            ticket.queue.detach(ticket.id)
    elif not sending.done():
        call.flight.cancel()
    sending.add_done_callback(lambda _: _end_alone(call, ticket, sending, note_outcome))


def _end_alone(
    call: Call,
    ticket: Ticket,
    sending: asyncio.Task[Result],
    note_outcome: Callable[[Result | RpcError | None], None] | None,
) -> None:
    call.enforcer.finishing.discard(sending)
    answer = _settle(call, ticket, sending, is_delivered=False)
    if note_outcome:
        note_outcome(answer)


def _settle(
    call: Call, ticket: Ticket, sending: asyncio.Task[Result], is_delivered: bool
) -> Result | RpcError | None:
    ticket.release()
    answer = _servers_answer(sending)
    with suppress(
        PinfoldError, ValueError, RecursionError
    ):  # the row then says that the outcome is unknown
        if not call.has_left:
            ticket.queue.close(ticket.id)
        elif answer is None:
            ticket.queue.finish(ticket.id, "unknown")
        else:
            failed = isinstance(answer, RpcError) or field(answer, "isError") is True
            kept = None if is_delivered else _to_keep(call, answer)
            ticket.queue.finish(ticket.id, "error" if failed else "ok", kept)
    return answer


def _servers_answer(sending: asyncio.Task[Result]) -> Result | RpcError | None:
    if sending.cancelled():
        return None
    if (error := sending.exception()) is None:
        return sending.result()
    return error if isinstance(error, RpcError) else None


def _to_keep(call: Call, answer: Result | RpcError) -> bytes:
    """Masked now: by its delivery, a secret that it echoes may have been replaced."""
    kept = {"error": answer.to_json()} if isinstance(answer, RpcError) else {"result": answer}
    return call.enforcer.mask.json(encode(kept))
