"""Asking the person at the client, through elicitation."""

from msgspec.structs import replace

from pinfold_runtime.core.values import visible
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.consent.terms import Terms
from pinfold_runtime.gate.consent.waiting import progress_notices
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.approvals.model import Approval, Vote
from pinfold_runtime.host.approvals.showing import argument_lines, describe_rule, is_large, remarks
from pinfold_runtime.wire.messages import RpcError


async def ask_at_client(call: Call, terms: Terms) -> Vote | None:
    """Their yes, or None if this client cannot ask. A no raises Refusal."""
    request = call.request
    if not _shows_forms(request) or is_large(call.arguments):
        return None
    message = _prompt(terms.question())
    form = {"message": message, "requestedSchema": {"type": "object", "properties": {}}}
    question = {"confirm": {"method": "elicitation/create", "params": form}}
    try:
        with progress_notices(request, "Waiting for your confirmation.", at_once=False):
            answer = (await request.ask(question))["confirm"]
    except RpcError:
        if request.stream is not None:
            return None
        answer = {}
    yes, action = terms.person_at_client(), answer.get("action")
    event = "confirmed" if action == "accept" else "declined"
    entry = call.entry("approval", event, rule=terms.rule, detail={"by": yes.by})
    call.enforcer.recorder.note(entry)
    if action == "accept":
        return yes
    what = "declined" if action == "decline" else "did not confirm"
    raise await call.refuse(
        f'The user {what} this call to {call.shown_name} (rule "{terms.rule}"), so it was not '
        "sent. Do not repeat it unless they ask.",
        terms.rule,
    )


def _shows_forms(request: Request) -> bool:
    modes = request.capabilities.get("elicitation")
    return isinstance(modes, dict) and ("form" in modes or "url" not in modes)


def _prompt(question: Approval) -> str:
    what = visible(f"{question.server}/{question.tool}")
    return "\n".join(
        [
            f"Pinfold: send this call to {what}?",
            "",
            *argument_lines(question.arguments),
            "",
            describe_rule(question),
            *remarks(replace(question, needs=())),
        ]
    )
