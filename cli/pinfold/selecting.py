"""The arguments that `grant` and `revoke` share."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.completing import complete_callers, complete_servers, complete_tools
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.policy import Policy, ToolClass

if TYPE_CHECKING:
    from pinfold_compiler.edit.selection import Selection
    from pinfold_runtime.host.journal import Record


class ClassName(StrEnum):
    read = "read"
    write = "write"
    destructive = "destructive"


Server = Annotated[
    str | None,
    typer.Argument(metavar="SERVER", help="A server's name.", autocompletion=complete_servers),
]
Tools = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TOOL]...",
        help="Names or globs. With nothing selected, the whole server.",
        autocompletion=complete_tools,
    ),
]
To = Annotated[
    list[str] | None,
    typer.Option(
        "--to", metavar="NAME", help="An audience or agent.", autocompletion=complete_callers
    ),
]
Classes = Annotated[list[ClassName] | None, typer.Option("--class", help="Tools of this class.")]
Prompts = Annotated[
    list[str] | None, typer.Option("--prompt", metavar="NAME", help="A prompt, or a glob.")
]
Resources = Annotated[
    list[str] | None, typer.Option("--resource", metavar="URI", help="A resource; * is any text.")
]
FromCall = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Take the server, tool and caller from a call in the journal."),
]


def selection_of(
    policy: Policy,
    server: str | None,
    tools: list[str] | None,
    classes: list[ClassName] | None,
    prompts: list[str] | None,
    resources: list[str] | None,
    to: list[str] | None,
    from_call: str | None,
) -> tuple["Selection", list[str]]:
    """What is selected, and for whom."""
    from pinfold_compiler.edit.selection import Selection

    if from_call is not None:
        if server or classes or prompts or resources:
            raise UsageError("--from-call names the server and tool itself", "give it alone")
        call = _find_call(from_call)
        return _selection_of_call(policy, call), _split(to) or [call.caller or ""]
    if server is None:
        raise UsageError("no server is named", "give SERVER [TOOL]..., or --from-call ID")
    if not _split(to):
        raise UsageError("no audience or agent is named", "add --to NAME")
    chosen: tuple[ToolClass, ...] = tuple(each.value for each in classes or ())
    names = (tuple(tools or ()), chosen, tuple(prompts or ()), tuple(resources or ()))
    return Selection(server.lower(), *names), _split(to)


def _split(names: list[str] | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, ",".join(names or ()).split(",")))))


def _find_call(id: str) -> "Record":
    from contextlib import closing

    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.journal.query import Reader

    with closing(Reader(Host())) as reader:
        records = reader.call(id) or (reader.numbered(int(id[:19])) if id.isdecimal() else [])
    decisions = [record for record in records if record.kind == "decision"]
    if len(decisions) != 1:
        help = "`pinfold journal list --decision deny` shows the refused ones"
        raise PinfoldError(f'the journal has no call "{id}"', help)
    return decisions[0]


def _selection_of_call(policy: Policy, call: "Record") -> "Selection":
    from pinfold_compiler.edit.selection import Selection, literally
    from pinfold_compiler.traffic.calls import Names

    is_call = call.method in ("tools/call", "prompts/get", "resources/read")
    target = Names(policy).target(call.method, call.server, call.name) if is_call else None
    # The caller chose the name, and a pattern would select more than it asked for.
    if not (target and target.name and target.server in policy.servers) or "*" in target.name:
        raise PinfoldError(
            f'that call was for "{call.name or call.method}", which is on no server of the policy',
            "name the server and the tool instead",
        )
    if target.kind == "resource":
        return Selection(target.server, resources=(target.name,))
    if target.kind == "prompt":
        return Selection(target.server, prompts=literally([target.name]))
    return Selection(target.server, tools=literally([target.name]))
