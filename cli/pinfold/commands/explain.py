import time
from typing import Annotated

import msgspec
import typer

from pinfold.completing import complete_callers, complete_servers, complete_tools
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.values import Json

app = new_command()

_COLOURS = {"allow": "green", "deny": "red"}


@app.command(
    epilog=example("""pinfold explain --as team fs read_text_file --args '{"path": "/srv/a"}'""")
)
def explain(
    server: Annotated[str, typer.Argument(help="The server.", autocompletion=complete_servers)],
    tool: Annotated[
        str,
        typer.Argument(
            help="The tool; or a prompt's name, or a URI.", autocompletion=complete_tools
        ),
    ],
    caller: Annotated[
        str,
        typer.Option(
            "--as", metavar="NAME", help="The agent or audience.", autocompletion=complete_callers
        ),
    ],
    args: Annotated[str, typer.Option(metavar="JSON", help="The call's arguments.")] = "{}",
    prompt: Annotated[bool, typer.Option("--prompt", help="TOOL names a prompt.")] = False,
    resource: Annotated[bool, typer.Option("--resource", help="TOOL is a URI.")] = False,
    at: Annotated[
        str | None, typer.Option(metavar="DAY", help="Decide on this day or at this time.")
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Decide one call as this host would, and show why. Starts no server."""
    from pinfold_compiler import explain as explaining
    from pinfold_compiler.compile import compile_folder
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.moments import parse_moment
    from pinfold_compiler.trials import try_call
    from pinfold_runtime.core.callers import caller_named
    from pinfold_runtime.core.decision import Evaluator, Kind, Situation
    from pinfold_runtime.host.home import host_facts
    from pinfold_runtime.host.volume import LocalVolume

    if prompt and resource:
        raise UsageError("--prompt and --resource are both given", "give one of them")
    kind: Kind = "prompt" if prompt else "resource" if resource else "tool"
    host = host_facts()
    arguments, situation = _object(args), Situation(parse_moment(at) if at else time.time(), host)
    compilation = compile_folder(find_policy_folder(policies))
    policy = compilation.valid_policy()
    target = explaining.known_target(compilation, server, tool, kind)
    evaluator = Evaluator(policy, LocalVolume())
    trial = try_call(evaluator, caller_named(policy, caller), target, arguments, situation)
    explanation = explaining.explain(compilation, trial)
    if as_json:
        print_json(explanation)
        return
    first, *rest = explanation.lines()
    say(first, _COLOURS.get(explanation.decision, "yellow"), bold=True)
    for line in rest:
        say(line)


def _object(text: str) -> Json:
    try:
        return msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        help = """write it like --args '{"path": "/srv/docs"}'"""
        raise UsageError(f"--args is not a JSON object: {error}", help) from None
