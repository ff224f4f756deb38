from typing import Annotated

import typer

from pinfold import selecting
from pinfold.options import AsJson, Policies, example, new_command

app = new_command()


@app.command(
    epilog=example(
        "pinfold revoke fs write_file --to team",
        "pinfold revoke tracker --class destructive --to release-bot --deny",
    )
)
def revoke(
    server: selecting.Server = None,
    tools: selecting.Tools = None,
    to: selecting.To = None,
    classes: selecting.Classes = None,
    prompts: selecting.Prompts = None,
    resources: selecting.Resources = None,
    deny: Annotated[
        bool,
        typer.Option("--deny", help="Add a guardrail where an agent's audience has the grant."),
    ] = False,
    from_call: selecting.FromCall = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """End an audience's or agent's access, whichever grants gave it. Others keep theirs."""
    from pinfold.edits import begin, conclude
    from pinfold_compiler.edit import revoking

    edit = begin(policies)
    selection, callers = selecting.selection_of(
        edit.before.draft, server, tools, classes, prompts, resources, to, from_call
    )
    # Audiences go first, since an agent may have the access through one of them.
    for caller in sorted(callers, key=lambda name: edit.has("agents", name)):
        revoking.revoke(edit, selection, caller, deny)
    notes = [
        note
        for caller in callers
        for note in revoking.members_left(edit.compile(), selection, caller)
    ]
    conclude(edit, as_json, callers, selection.server, notes=notes)
