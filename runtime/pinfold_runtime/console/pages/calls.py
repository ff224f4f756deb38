"""Calls that wait for a person, and calls that run for long."""

import msgspec
from msgspec import Struct

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.web.page import Page, View, Visit
from pinfold_runtime.console.wording import sentence
from pinfold_runtime.host.approvals import showing
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.approvals.running import running_calls
from pinfold_runtime.host.approvals.voting import central_console, why_not

_MOST_CARDS = 50
# A longer call is decided on a page of its own: nobody approves what they were not shown.
_CARD_BYTES, _CARD_LINES = 3000, 40

page = Page("Calls", "/", 10, "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2.5h4l1-2.5h5")


class Card(Struct, frozen=True):
    call: Approval
    rows: list[tuple[str, str]] | None  # None if they are too long for a card
    obstacle: str | None  # to this person's approval


def _stamp(desk: Desk) -> object:
    waiting = [(call.id, call.votes, call.already_ran) for call in desk.queue.waiting()]
    return waiting, [call.id for call in running_calls(desk.host)]


@page.get("/", stamp=_stamp)
def calls(visit: Visit) -> View:
    overview, queue = visit.seat.overview(), visit.desk.queue
    cards = [
        _card(visit, whole, is_alone=False)
        for call in overview.waiting[:_MOST_CARDS]
        for whole in queue.with_arguments([call])
    ]
    more = max(0, len(overview.waiting) - _MOST_CARDS)
    return View("calls.html", "Calls", cards=cards, more=more, running=overview.running)


@page.get("/approvals/{id}", stamp=_stamp)
def approval(visit: Visit, id: str) -> View:
    card = _card(visit, visit.seat.approval(id), is_alone=True)
    return View("approval.html", f"Approval {id}", card=card)


@page.post("/approvals/{id}/approve", "operator")
def approve(visit: Visit, id: str) -> str:
    return showing.describe_verdict(visit.seat.vote(id, True, visit.fields.get("reason", "")))


@page.post("/approvals/{id}/deny", "operator")
def deny(visit: Visit, id: str) -> str:
    return showing.describe_verdict(visit.seat.vote(id, False, visit.fields.get("reason", "")))


@page.post("/running/{id}/cancel", "operator")
def cancel(visit: Visit, id: str) -> str:
    call = visit.seat.cancel(id)
    return f"Cancelling {call.caller} → {call.server}/{call.tool}."


def _card(visit: Visit, call: Approval, is_alone: bool) -> Card:
    obstacle = why_not(call, visit.actor, central_console(visit.desk.host))
    rows = showing.argument_rows(call.arguments) if is_alone else _rows_if_short(call)
    return Card(call, rows, sentence(obstacle.message) if obstacle else None)


def _rows_if_short(call: Approval) -> list[tuple[str, str]] | None:
    if len(msgspec.json.encode(call.arguments)) > _CARD_BYTES:
        return None
    rows = showing.argument_rows(call.arguments)
    return rows if sum(1 + value.count("\n") for _, value in rows) <= _CARD_LINES else None
