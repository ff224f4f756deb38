import sys
from typing import Annotated

import typer

from pinfold.completing import complete_servers
from pinfold.options import Policies, example, new_command
from pinfold.output import say
from pinfold_runtime.core.errors import PinfoldError, UsageError

app = new_command()


@app.command(epilog=example("pinfold permissions", "pinfold permissions fs"))
def permissions(
    server: Annotated[
        str | None,
        typer.Argument(metavar="[SERVER]", help="Open this one.", autocompletion=complete_servers),
    ] = None,
    policies: Policies = None,
) -> None:
    """Edit who may call what, in a grid of tools by audience. Starts no server."""
    from pinfold.edits import begin, usual_next_step
    from pinfold.permissions.editor import Editor
    from pinfold_compiler.edit.permissions import Grid
    from pinfold_compiler.edit.selection import Selection, known_server, offer_for

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("this needs a terminal", "in a script, use `pinfold grant` and `revoke`")
    edit = begin(policies)
    grid = Grid(edit.before)
    if server:
        server = known_server(edit.before, server)
        offer_for(edit.before, Selection(server))
    if not grid.servers:
        raise PinfoldError("the policy has no pinned server", "add one with `pinfold server add`")
    if not grid.audiences:
        raise PinfoldError("the policy has no audience", "define one under `audiences`")
    editor = Editor(edit.folder, grid, server)
    editor.run()
    if editor.saved:
        say(f"Changed {', '.join(sorted(editor.saved))}.\n\nNext: {usual_next_step(edit.folder)}")
    raise typer.Exit(editor.return_code or 0)
