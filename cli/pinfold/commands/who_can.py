import json
import time
from typing import Annotated

import typer

from pinfold.completing import complete_servers, complete_tools
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, print_table, say

app = new_command()


@app.command(epilog=example("""pinfold who-can fs write_file --where 'args.path.within("/etc")'"""))
def who_can(
    server: Annotated[str, typer.Argument(help="The server.", autocompletion=complete_servers)],
    tool: Annotated[str, typer.Argument(help="The tool.", autocompletion=complete_tools)],
    where: Annotated[
        str | None, typer.Option(metavar="CEL", help="Only calls that meet this condition.")
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Prove who can make a call, with an example each. Starts no server."""
    from pinfold_compiler.compile import compile_folder
    from pinfold_compiler.conditions.check import check_question
    from pinfold_compiler.explain import known_target
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.proofs.who_can import who_can as ask

    compilation = compile_folder(find_policy_folder(policies))
    policy, target = compilation.valid_policy(), known_target(compilation, server, tool)
    if where is not None:
        check_question(where, target, compilation.offers)
    answers = list(ask(policy, target, where, time.time()))
    if as_json:
        print_json(answers)
        return
    rows = [
        (a.caller, a.mode, a.rule, f"{json.dumps(a.example, ensure_ascii=False)}  {a.note}")
        if a.is_proved
        else (a.caller, f"perhaps {a.mode}", "", f"not proved: {a.note}")
        for a in answers
        if a.mode != "deny"
    ]
    if rows:
        print_table(("CALLER", "MODE", "RULE", "FOR EXAMPLE"), rows)
    if len(rows) < len(answers) or not rows:
        say("Nobody else can." if rows else "Nobody can.", "green")
    for note in sorted({answer.note for answer in answers if answer.mode == "deny"} - {""}):
        say(f"note: {note}")
