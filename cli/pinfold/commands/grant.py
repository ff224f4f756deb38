from typing import Annotated, Literal

import typer

from pinfold import selecting
from pinfold.options import AsJson, Policies, example, new_command

app = new_command()


@app.command(
    epilog=example(
        "pinfold grant fs read_text_file list_directory --to team",
        "pinfold grant tracker --class read --to public --mode allow --expires 30d",
        "pinfold grant --from-call 1042",
    )
)
def grant(
    server: selecting.Server = None,
    tools: selecting.Tools = None,
    to: selecting.To = None,
    classes: selecting.Classes = None,
    prompts: selecting.Prompts = None,
    resources: selecting.Resources = None,
    excepted: Annotated[
        list[str] | None, typer.Option("--except", metavar="TOOL", help="Leave this out.")
    ] = None,
    mode: Annotated[
        Literal["allow", "confirm", "approve"] | None,
        typer.Option(help="Default: the audience's default_mode."),
    ] = None,
    when: Annotated[
        str | None, typer.Option(metavar="CEL", help="A condition on the call.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A last day, or a duration such as 7d.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the rule exists.")] = "",
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="Write today's tool names, not a glob or class.")
    ] = False,
    from_call: selecting.FromCall = None,
    name: Annotated[str | None, typer.Option(metavar="RULE", help="Name the new rule.")] = None,
    file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Write a new rule here, within the policy folder."),
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Let an audience or agent call a server, some of its tools, or a class of them."""
    from msgspec.structs import replace

    from pinfold.edits import begin, conclude
    from pinfold_compiler.edit import granting

    edit, terms = begin(policies, file), granting.Terms(mode, when, expires, reason)
    selection, callers = selecting.selection_of(
        edit.before.draft, server, tools, classes, prompts, resources, to, from_call
    )
    selection = replace(selection, excepted=tuple(excepted or ()))
    rules = {
        caller: granting.grant(
            edit,
            selection,
            caller,
            terms,
            snapshot,
            f"{name}-{caller}" if name and callers[1:] else name,
        )
        for caller in callers
    }
    notes = [
        note
        for caller, rule in rules.items()
        for note in granting.overruled(edit.check(), selection, caller, rule)
    ]
    conclude(edit, as_json, callers, selection.server, {"rules": [*rules.values()]}, notes=notes)
