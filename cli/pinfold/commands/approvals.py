"""`pinfold approvals`: the calls that wait for a person."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, say
from pinfold_runtime.core.values import visible

if TYPE_CHECKING:
    from pinfold_runtime.host.approvals.model import Approval

app = new_command("Approve or deny the calls that wait for a person.")

Id = Annotated[str, typer.Argument(metavar="ID", help="From `pinfold approvals list`.")]
Console = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Another host's web console. It takes $PINFOLD_ADMIN_KEY."),
]


@app.command("list", epilog=example("pinfold approvals list --json"))
def list_waiting(console: Console = None, as_json: AsJson = False) -> None:
    """Show each waiting call with its caller, its rule and its exact arguments."""
    waiting = _waiting_at(console) if console else _waiting_here()
    if as_json:
        return print_json(waiting)
    for approval in waiting:
        _show(approval)
    if not waiting:
        return say("No call is waiting.")
    id = waiting[0].id if len(waiting) == 1 else "ID"
    if not console and any(each.mode == "approve" for each in waiting) and (url := _central()):
        return say(f"Next: ask an approver at {url}. Calls reach it while `pinfold sync` runs.")
    where = f" --console {console}" if console else ""
    return say(f"Next: pinfold approvals approve {id}{where} (or deny)")


@app.command(epilog=example("pinfold approvals approve 3fa9c1d07b52"))
def approve(id: Id, console: Console = None) -> None:
    """Send exactly this call, once, if the policy still permits it."""
    from pinfold_runtime.host.approvals.showing import describe_verdict

    say(describe_verdict(_vote(console, id, True, "")), "green")


@app.command(epilog=example('pinfold approvals deny 3fa9c1d07b52 --reason "use staging"'))
def deny(
    id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The agent reads it.")] = "",
    console: Console = None,
) -> None:
    """Refuse this call. Nothing is sent."""
    from pinfold_runtime.host.approvals.showing import describe_verdict

    say(describe_verdict(_vote(console, id, False, reason)))


@app.command(epilog=example("pinfold approvals forget"))
def forget() -> None:
    """End every yes that a rule's `remember` still extends to further calls."""
    from pinfold_runtime.host.approvals.remembered import forget_all
    from pinfold_runtime.host.home import Host

    ended = forget_all(Host())
    for yes in ended:
        say(visible(f"Forgot: {yes.caller} → {yes.server}/{yes.tool}, until {moment(yes.until)}"))
    if not ended:
        say("No yes is remembered.")


def _central() -> str | None:
    from pinfold_runtime.host.approvals.voting import central_console
    from pinfold_runtime.host.home import Host

    return central_console(Host())


def _waiting_here() -> list["Approval"]:
    from pinfold_runtime.host.approvals.queue import Queue
    from pinfold_runtime.host.home import Host

    queue = Queue(Host())
    return queue.with_arguments(queue.waiting())


def _waiting_at(console: str) -> list["Approval"]:
    from pinfold.seats import open_seat
    from pinfold_runtime.console.servers import NotFound

    seat, waiting = open_seat(console), []
    for approval in seat.overview().waiting:
        with suppress(NotFound):  # answered meanwhile
            waiting.append(seat.approval(approval.id))
    return waiting


def _vote(console: str | None, id: str, approves: bool, note: str) -> "Approval":
    from pinfold.seats import open_seat

    return open_seat(console).vote(id, approves, note)


def _show(approval: "Approval") -> None:
    from pinfold_runtime.host.approvals import showing

    say(f"{approval.id}  {showing.headline(approval)}", bold=True)
    waited = showing.describe_span(time.time() - approval.since)
    say(f"  {showing.describe_origin(approval)}, waiting for {waited}")
    say(f"  {showing.describe_rule(approval)}")
    for remark in showing.remarks(approval):
        say(f"  {remark}", "yellow")
    say("\n".join([*showing.argument_lines(approval.arguments), ""]))
