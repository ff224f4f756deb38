"""`pinfold hosts`: on the console's host, the hosts that it knows and the keys they report with."""

import sys
from typing import Annotated

import typer

from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, print_table, say

app = new_command("See the hosts that report to this console, and give them keys.")

KeyName = Annotated[str, typer.Argument(metavar="NAME", help="The key's name, such as laptops.")]


@app.command("list", epilog=example("pinfold hosts list --json"))
def list_hosts(as_json: AsJson = False) -> None:
    """List every host with its bundle, last sync and drift."""
    from pinfold_runtime.console.desk import Desk
    from pinfold_runtime.console.fleet.roster import roster
    from pinfold_runtime.host.home import Host

    fleet = roster(Desk(Host()))
    if as_json:
        return print_json(fleet)
    rows = [
        (
            member.standing.name,
            member.link,
            member.health(fleet.serial),
            member.standing.serial or "none",
            moment(member.standing.synced) if member.standing.synced else "never",
            ", ".join(drift.server for drift in member.standing.drifts),
        )
        for member in fleet.hosts
    ]
    return print_table(("HOST", "THROUGH", "STATE", "SERIAL", "LAST SYNC", "QUARANTINED"), rows)


@app.command(epilog=example("pinfold hosts key laptops", "pinfold hosts key ops-laptop --for ops"))
def key(
    name: KeyName,
    person: Annotated[
        str,
        typer.Option("--for", metavar="ADMIN", help="Whose it is: they cannot approve its calls."),
    ] = "",
) -> None:
    """Print a new key for `pinfold sync --report`. Many hosts may share one."""
    from pinfold_compiler.findings import suggest
    from pinfold_runtime.console.fleet.keys import issue_key
    from pinfold_runtime.core.errors import UsageError
    from pinfold_runtime.host.activation import load_active
    from pinfold_runtime.host.home import Host

    host = Host()
    if person and person not in (admins := load_active(host).policy.admins):
        raise UsageError(f'the active bundle has no admin "{person}"', suggest(person, admins))
    print(issue_key(host, name, person))
    print("On each host, store it with: pinfold secret set pinfold-report", file=sys.stderr)


@app.command(epilog=example("pinfold hosts keys"))
def keys(as_json: AsJson = False) -> None:
    """List the reporting keys by name. Never the keys themselves."""
    from pinfold_runtime.console.fleet.keys import reporting_keys
    from pinfold_runtime.host.home import Host

    found = reporting_keys(Host())
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.name, each.person or "anyone", moment(each.made)) for each in found]
        print_table(("NAME", "FOR", "MADE"), rows)
    else:
        say("There is no reporting key. Make one with `pinfold hosts key NAME`.")


@app.command(epilog=example("pinfold hosts revoke laptops"))
def revoke(name: KeyName) -> None:
    """End a reporting key at once."""
    from pinfold_runtime.console.fleet.keys import revoke_key
    from pinfold_runtime.host.home import Host

    revoke_key(Host(), name)
    say(f"Revoked {name}. Its hosts can no longer report, nor have calls approved here.")
