from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, styled
from pinfold_compiler.clients.known import CLIENTS, existing_files
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.home import Host

app = new_command()

ClientName = StrEnum("ClientName", {name: name for name in CLIENTS})  # type: ignore[misc]


@app.command(
    epilog=example(
        "pinfold adopt",
        "pinfold adopt --apply",
        "pinfold adopt --managed claude-code --as team",
    )
)
def adopt(
    apply: Annotated[bool, typer.Option("--apply", help="Carry the plan out.")] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Restore the clients' files, keeping later edits.")
    ] = False,
    clients: Annotated[
        list[ClientName] | None,
        typer.Option("--client", metavar="CLIENT", help=f"Only this one: {', '.join(CLIENTS)}."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Also change files that git tracks.")
    ] = False,
    sign_in: Annotated[
        bool | None, typer.Option("--sign-in/--no-sign-in", help="Default: ask on a terminal.")
    ] = None,
    floating: Annotated[
        bool, typer.Option("--floating", help="Leave packages' versions as they are.")
    ] = False,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long one server may take.")
    ] = "2m",
    managed: Annotated[
        ClientName | None,
        typer.Option(metavar="CLIENT", help="Print the admin file that allows only Pinfold."),
    ] = None,
    caller: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="The caller in that file.")
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Put the servers of your MCP clients behind Pinfold. Without --apply, show the plan."""
    from pinfold import adopting
    from pinfold.adding import Asking
    from pinfold_compiler.clients.adoption import make_plan
    from pinfold_compiler.importing.intake import Intake
    from pinfold_compiler.personal import begin_edit, own_folder

    if apply + undo + bool(managed) > 1 or (undo and clients):
        raise UsageError("these options do not go together", "give --apply, --undo or --managed")
    if caller and not managed:
        raise UsageError("--as goes with --managed", "adopted entries call as personal")
    if managed:
        return _print_managed(managed, caller or "personal", as_json)
    if undo:
        return adopting.take_back(as_json)
    edit, host = begin_edit(own_folder(policies)), Host()
    files = [f for f in existing_files(Path.cwd()) if not clients or f.client.name in clients]
    plan = make_plan(files, edit.before.draft, host)
    if not apply:
        return adopting.show_plan(plan, edit, as_json)
    intake = Intake(edit, host, parse_duration(timeout))
    return adopting.carry_out(plan, intake, Asking(sign_in), yes, not floating, as_json)


def _print_managed(client: str, caller: str, as_json: bool) -> None:
    from pinfold_compiler.clients.wiring import managed_file

    path, content = managed_file(client, caller)
    if as_json:
        return print_json({"path": path, "content": content})
    print(content, end="")
    note = " It defines no server: `pinfold enroll` with `pooled: true` does." * (client == "codex")
    return typer.echo(styled(f"As an administrator, save this as {path}.{note}"), err=True)
