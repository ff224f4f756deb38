"""Calls that need a person's yes. Loaded when a decision is first `confirm` or `approve`."""

import logging

from pinfold_runtime.core.decision import Decision
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.consent.confirming import ask_at_client
from pinfold_runtime.gate.consent.delivery import collect_answer, send_once
from pinfold_runtime.gate.consent.terms import Terms
from pinfold_runtime.gate.consent.waiting import await_approval, queued
from pinfold_runtime.host.approvals.model import Vote
from pinfold_runtime.host.approvals.remembered import recall
from pinfold_runtime.wire.messages import Result

log = logging.getLogger("pinfold")


async def obtain(call: Call, decision: Decision) -> Result:
    """Send the call once someone has agreed to it. Raises Refusal or RpcError."""
    call.request.is_held = True
    try:
        if (answer := await collect_answer(call, Terms(call, decision))) is not None:
            return answer
        # A person is asked again if the policy has come to want more while they thought.
        while (answer := await _attempt(call)) is None:
            pass
        return answer
    except PinfoldError as error:
        log.error("cannot ask for consent: %s (%s)", error.message, error.help)
        raise await call.refuse(
            "The call needs consent, and this host's approvals are out of reach.", decision.rule
        ) from None
    finally:
        call.request.is_held = False


async def _attempt(call: Call) -> Result | None:
    terms = await _judge(call)
    if terms.mode == "allow":
        return await _send(call, terms, {})
    yes = recall(call.enforcer.host, terms.scope) if terms.remember else None
    if yes and terms.are_met_by(yes.votes):
        return await _send(call, terms, {"remembered": yes.call, "by": _names(yes.votes)})
    if call.catalog.caller.unattended:
        raise await call.refuse(
            f'Rule "{terms.rule}" makes {call.shown_name} wait for a person, and this agent is '
            "unattended, so the call was not sent.",
            terms.rule,
        )
    if terms.mode == "confirm" and (confirmed := await ask_at_client(call, terms)):
        if not (now := await _judge(call)).accept_confirmation(terms):
            return None
        terms.remember_yes((confirmed,))
        return await _send(call, now, {"by": [confirmed.by]})
    async with queued(call, terms) as ticket:
        votes = await await_approval(call, ticket)
        if not (now := await _judge(call)).accept_approval(terms, votes):
            return None
        terms.remember_yes(votes)
        return await send_once(call, now.decision, ticket, _names(votes))


async def _judge(call: Call) -> Terms:
    call.enforcer.refresh()
    return Terms(call, await call.judge())


async def _send(call: Call, terms: Terms, detail: dict[str, object]) -> Result:
    call.request.is_held = False
    return await call.send(terms.decision, detail or None)


def _names(votes: tuple[Vote, ...]) -> list[str]:
    return [vote.by for vote in votes]
