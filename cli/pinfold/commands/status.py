"""`pinfold status`: where this host stands."""

from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.bundles import print_bundle, print_fields
from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, say

if TYPE_CHECKING:
    from pinfold_runtime.host.status import Status

app = new_command()


@app.command(epilog=example("pinfold status", "pinfold status --strict --json"))
def status(
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on a warning, a last error or a quarantine too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the active bundle, the last sync and quarantines. Fails if nothing is allowed."""
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.status import host_status

    found = host_status(Host())
    if as_json:
        print_json(found)
    else:
        _print_bundle(found)
        _print_troubles(found)
    is_troubled = found.warnings or found.last_error or found.quarantines or found.holds
    if not found.enforcing or (strict and is_troubled):
        raise typer.Exit(1)


def _print_bundle(found: "Status") -> None:
    if found.enforcing and found.bundle:
        say(f'Enforcing "{found.bundle.policy}".', "green", bold=True)
    else:
        problem = found.problem or ""
        say(f"{problem[:1].upper()}{problem[1:]}.", "red", bold=True)
        print_fields({"help": found.help})
    if found.bundle and found.activated:
        print_bundle(found.bundle)
        print_fields({"activated": f"{moment(found.activated)} from {found.source}"})
    print_fields({"floor": found.floor})
    if sync := found.last_sync:
        succeeded = moment(sync.succeeded) if sync.succeeded else "never"
        print_fields({"last sync": f"{succeeded} from {sync.source}"})


def _print_troubles(found: "Status") -> None:
    if error := found.last_error:
        say(f"\nLast error, at {moment(error.time)}:", "yellow")
        print_fields({"source": error.source, "cause": error.message, "help": error.help or None})
    down = {name: each for name, each in found.servers.items() if each.reach != "connected"}
    if found.quarantines or found.holds or down or found.warnings:
        say()
    for name, server in down.items():
        say(f"{name}: {server.reach} since {moment(server.since)}", "yellow")
        print_fields({"cause": server.detail or None})
    for each in found.quarantines:
        say(f"{each.server} is quarantined since {moment(each.since)}", "red")
        next_step = f"pinfold quarantine show {each.server}"
        print_fields({"cause": each.drift.summary(), "help": next_step})
    for hold in found.holds:
        say(f"{hold.server} is held by {hold.account} since {moment(hold.since)}", "red")
        next_step = f"pinfold quarantine release {hold.server}"
        print_fields({"cause": hold.reason or None, "help": next_step})
    for warning in found.warnings:
        say(f"warning: {warning}", "yellow")
