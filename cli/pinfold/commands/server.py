"""`pinfold server`: the policy's servers, without editing YAML."""

from typing import Annotated, Literal

import typer

from pinfold.completing import complete_servers
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say
from pinfold.separator import Separated, after_separator
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.home import Host

app = new_command("Add, inspect and remove the policy's servers.")

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The server.", autocompletion=complete_servers)
]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="How long one server may take.")]


@app.command(
    cls=Separated,
    epilog=example(
        "pinfold server add fs -- npx -y @modelcontextprotocol/server-filesystem /srv",
        "pinfold server add tracker https://tracker.example/mcp",
        "pinfold server add linear",
        "pinfold server add < snippet.json",
    ),
)
def add(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME] [URL|KNOWN|SNIPPET|FILE|-- COMMAND...]",
            help="With no server given, a snippet is read from standard input.",
        ),
    ] = None,
    transport: Annotated[
        Literal["stdio", "http", "sse"] | None, typer.Option(help="Default: found out.")
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Set or pass on a variable."),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option("--header", "-H", metavar='"NAME: VALUE"', help="Send this header."),
    ] = None,
    cwd: Annotated[str | None, typer.Option(metavar="DIR", help="Start the command here.")] = None,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="An OAuth client registered in advance.")
    ] = None,
    client_secret: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Its secret. ${secret:NAME} asks for it.")
    ] = None,
    scope: Annotated[
        list[str] | None, typer.Option("--scope", metavar="SCOPE", help="An OAuth scope.")
    ] = None,
    callback_port: Annotated[
        int | None, typer.Option(metavar="PORT", min=1, max=65535, help="For the OAuth redirect.")
    ] = None,
    machine: Annotated[
        bool, typer.Option("--client-credentials", help="Sign in as a machine, not a person.")
    ] = False,
    sign_in: Annotated[
        bool | None, typer.Option("--sign-in/--no-sign-in", help="Default: ask on a terminal.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the sign-in's address.")
    ] = False,
    grant_all: Annotated[
        bool, typer.Option("--grant-all", help="Grant it to every audience, not only personal.")
    ] = False,
    no_grant: Annotated[bool, typer.Option("--no-grant", help="Grant it to nobody.")] = False,
    mode: Annotated[
        Literal["allow", "confirm", "approve"] | None,
        typer.Option(help="Default: each audience's default_mode, else approve."),
    ] = None,
    floating: Annotated[
        bool, typer.Option("--floating", help="Leave the package's version as given.")
    ] = False,
    file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Write new entries here, within the policy folder."),
    ] = None,
    timeout: Timeout = "2m",
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Probe a server, pin it and grant it to personal. A known name gets the new connection."""
    from pinfold.adding import Asking
    from pinfold.edits import begin
    from pinfold.server_adding import Granting, add_servers, named_servers
    from pinfold_compiler.importing.given import Flags, customise
    from pinfold_compiler.importing.intake import Intake

    if grant_all and no_grant:
        context.fail("--grant-all and --no-grant contradict each other.")
    oauth = {
        "grant": machine and "client_credentials",
        "client_id": client_id,
        "client_secret": client_secret,
        "scopes": " ".join(scope or ()).split(),
        "callback_port": callback_port,
    }
    oauth = {key: value for key, value in oauth.items() if value}
    intake = Intake(begin(policies, file), Host(), parse_duration(timeout))
    name, candidates = named_servers(words or [], after_separator(context))
    customise(candidates, name, Flags(transport, tuple(env or ()), tuple(header or ()), cwd, oauth))
    asking, granting = Asking(sign_in, not no_browser), Granting(not no_grant, grant_all, mode)
    add_servers(intake, candidates, asking, granting, not floating, as_json)


@app.command("list", epilog=example("pinfold server list", "pinfold server list --offline --json"))
def list_servers(
    offline: Annotated[bool, typer.Option("--offline", help="Start no server.")] = False,
    timeout: Timeout = "30s",
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Show each server with its live status, its tool count and who has it."""
    from pinfold.edits import begin
    from pinfold.server_views import overviews, print_overviews
    from pinfold_compiler.health import check_servers

    compilation = begin(policies).before
    names, patience = sorted(compilation.source.servers), parse_duration(timeout)
    healths = check_servers(Host(), compilation.draft, names, None if offline else patience, None)
    servers = overviews(compilation, healths)
    if as_json:
        print_json(servers)
    elif servers:
        print_overviews(servers)
    else:
        say("The policy has no servers. Add one with `pinfold server add` or `pinfold adopt`.")


@app.command(epilog=example("pinfold server get fs"))
def get(name: Name, policies: Policies = None, as_json: AsJson = False) -> None:
    """Show a server's entry, without secrets, and who may call each of its tools."""
    from pinfold.edits import begin
    from pinfold.server_views import details, print_details
    from pinfold_compiler.edit.selection import known_server

    compilation = begin(policies).before
    (print_json if as_json else print_details)(
        details(compilation, known_server(compilation, name))
    )


@app.command(epilog=example("pinfold server rename fs drive"))
def rename(
    name: Name,
    new_name: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Rename a server, in its rules, tests, workflows, pin and sign-ins too."""
    from pinfold.edits import begin, conclude
    from pinfold.server_leftovers import move_sign_ins
    from pinfold_compiler.edit.servers import rename_server
    from pinfold_runtime.host.quarantine import Quarantines

    edit, host, old = begin(policies), Host(), name.lower()
    doubtful = rename_server(edit, name, new_name)
    if old in Quarantines(host).holds():
        help = f"end it first, with `pinfold quarantine release {old}`"
        raise PinfoldError(f'this host holds "{old}", and a new name would escape the hold', help)
    edit.save()
    move_sign_ins(host, old, new_name.lower())
    notes = [f'the condition of "{rule}" reads tool.server: check it' for rule in doubtful]
    notes.append(f"clients that use `--server {old}` or /mcp/{old} need the new name")
    conclude(edit, as_json, notes=notes)


@app.command(epilog=example("pinfold server remove fs"))
def remove(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask on a terminal.")] = False,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Remove a server with its rules, tests, pin, secrets and tokens. Names them first."""
    from pinfold.edits import agrees, begin, can_ask, conclude
    from pinfold.server_leftovers import credentials_of, forget
    from pinfold_compiler.edit.selection import known_server
    from pinfold_compiler.edit.servers import remove_server, users_of

    edit, host = begin(policies), Host()
    name, policy = known_server(edit.before, name), edit.before.draft
    stored = credentials_of(host, policy, name)
    cleared = [
        f'{section[:-1]} "{user}" ({edit.before.source.place((section, user))})'
        for section, user in users_of(edit, name)
    ]
    cleared += dict.fromkeys(f'{each.kind} "{each.name}", on this host' for each in stored)
    remove_server(edit, name)
    edit.check()
    if not as_json:
        say(
            "\n  ".join(
                [f"Removing {name} and its pin" + ", and clearing:" * bool(cleared), *cleared]
            )
        )
    if can_ask() and not yes and not agrees("Go ahead?"):
        raise PinfoldError("nothing was changed")
    edit.save()
    forget(host, policy, name, stored)
    conclude(edit, as_json, report={"cleared": cleared})


@app.command(epilog=example("pinfold server enable fs"))
def enable(name: Name, policies: Policies = None, as_json: AsJson = False) -> None:
    """Switch a server on. One that has no pin yet is pinned."""
    from pinfold.edits import begin, conclude
    from pinfold.server_adding import pin_first
    from pinfold_compiler.edit.selection import known_server

    edit = begin(policies)
    name = known_server(edit.before, name)
    if edit.entry("servers", name).get("enabled") is False:
        del edit.entry("servers", name)["enabled"]
        pin_first(edit, name)
    conclude(edit, as_json)


@app.command(epilog=example("pinfold server disable fs"))
def disable(name: Name, policies: Policies = None, as_json: AsJson = False) -> None:
    """Switch a server off for everyone, and keep its rules."""
    from pinfold.edits import begin, conclude
    from pinfold_compiler.edit.selection import known_server

    edit = begin(policies)
    edit.entry("servers", known_server(edit.before, name))["enabled"] = False
    conclude(edit, as_json)
