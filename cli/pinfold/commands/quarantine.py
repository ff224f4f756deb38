import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.completing import complete_callers, complete_servers
from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, print_table, say
from pinfold.reports import print_lines
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host

if TYPE_CHECKING:
    from pinfold_runtime.core.policy import Policy
    from pinfold_runtime.host.quarantine import Quarantines

app = new_command("See which servers are out of use on this host, and why.")

ServerName = Annotated[
    str,
    typer.Argument(metavar="SERVER", help="The server's name.", autocompletion=complete_servers),
]


@app.command("list", epilog=example("pinfold quarantine list"))
def list_servers(as_json: AsJson = False) -> None:
    """List the servers that are quarantined or held."""
    from pinfold_runtime.report.quarantine import confinements

    found = list(confinements(*_open(Host())).values())
    if as_json:
        print_json(found)
    elif found:
        rows = [(one.server, one.state, moment(one.since), one.reason) for one in found]
        print_table(("SERVER", "STATE", "SINCE", "WHY"), rows)
        say(f"\nNext: pinfold quarantine show {found[0].server}")
    else:
        say("No server is quarantined or held.")


@app.command(epilog=example("pinfold quarantine show fs"))
def show(server: ServerName, as_json: AsJson = False) -> None:
    """Show how a server differs from its pin, and what to do next."""
    from pinfold_runtime.report.drift import drift_lines
    from pinfold_runtime.report.quarantine import confinements, differences_from_pin, next_steps

    store, policy = _open(Host())
    confined = confinements(store, policy)
    name = _known(server, policy.servers.keys() | confined.keys())
    if (confinement := confined.get(name)) is None:
        if as_json:
            return print_json({"server": name, "state": "in use", "differences": []})
        return say(f"{name} is neither quarantined nor held.")
    live = store.snapshot(name, policy.servers[name]) if confinement.drift else None
    found = differences_from_pin(policy.servers[name], live) if live else []
    if as_json:
        import msgspec

        return print_json({**msgspec.structs.asdict(confinement), "differences": found})
    say(f"{name} is {confinement.state} since {moment(confinement.since)}", "red", bold=True)
    say(confinement.reason.replace("\n", " "))
    if found:
        say("\nFrom [-pinned-] to {+live+}:\n")
        print_lines(drift_lines(found), indent="  ")
    for case, commands in next_steps(confinement):
        say(f"\n{case}:\n  " + "\n  ".join(commands))
    return None


@app.command(epilog=example("pinfold quarantine export fs -o fs.json"))
def export(
    server: ServerName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: stdout.")
    ] = None,
) -> None:
    """Write what a quarantined server listed here, for `pinfold pin --from`."""
    from pinfold_runtime.host.atomic import write_atomically
    from pinfold_runtime.report.quarantine import encode_export

    store, policy = _open(Host())
    name = _known(server, policy.servers)
    if (live := store.snapshot(name, policy.servers[name])) is None:
        help = "`pinfold quarantine list` shows the servers that have"
        raise PinfoldError(f"{name} has not drifted on this host", help)
    data = encode_export(name, policy.servers[name], live)
    if output is None:
        sys.stdout.buffer.write(data)
    else:
        write_atomically(output, data)
        say(f"Wrote {output}. Next, in the policy repository: pinfold pin --from {output.name}")


@app.command(epilog=example('pinfold quarantine hold tracker --reason "token leaked"'))
def hold(
    server: ServerName,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for other operators.")] = "",
) -> None:
    """Take a server out of use on this host until it is released. No bundle ends a hold."""
    store, policy = _open(Host())
    name = _known(server, policy.servers)
    store.hold(name, reason)
    say(f"{name} is held. To end that: pinfold quarantine release {name}")


@app.command(epilog=example("pinfold quarantine release fs"))
def release(
    server: ServerName,
    caller: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="NAME",
            help="Check with this agent's secrets and sign-ins.",
            autocompletion=complete_callers,
        ),
    ] = None,
) -> None:
    """End a quarantine or a hold, if the live server equals its pin."""
    import asyncio

    from pinfold_runtime.core.callers import caller_named
    from pinfold_runtime.report import releasing
    from pinfold_runtime.report.drift import drift_lines, summary
    from pinfold_runtime.report.quarantine import confinements

    host = Host()
    store, policy = _open(host)
    confined = confinements(store, policy)
    name = _known(server, policy.servers.keys() | confined.keys())
    if name not in confined:
        return say(f"{name} is neither quarantined nor held.")
    checker = caller_named(policy, caller) if caller else None
    try:
        found = asyncio.run(releasing.release(host, policy, name, checker))
    except PinfoldError as error:
        raise PinfoldError(f"{name} is not released: {error.message}", error.help) from None
    if found:
        print_lines(drift_lines(found))
        raise PinfoldError(
            f"{name} is not released: it differs from its pin ({summary(found)})",
            f"restore the server, or run `pinfold pin {name}` and deploy the reviewed change",
        )
    return say(f"{name} is released.", "green")


def _open(host: Host) -> tuple["Quarantines", "Policy"]:
    from pinfold_runtime.host.activation import load_active
    from pinfold_runtime.host.quarantine import Quarantines

    return Quarantines(host), load_active(host).policy


def _known(server: str, names: Collection[str]) -> str:
    from pinfold_compiler.findings import suggest

    if server.lower() not in names:
        raise UsageError(f'the active bundle has no server "{server}"', suggest(server, names))
    return server.lower()
