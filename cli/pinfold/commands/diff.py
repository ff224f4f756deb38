import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json

if TYPE_CHECKING:
    from pinfold_compiler.traffic.replay import Replay
    from pinfold_runtime.core.policy import Policy

app = new_command()


@app.command(epilog=example("pinfold diff", "pinfold diff origin/main... --format markdown"))
def diff(
    base: Annotated[
        str, typer.Argument(help="A git ref. With `...` after it, where HEAD branched from it.")
    ] = "HEAD",
    format: Annotated[
        Literal["text", "markdown", "json"], typer.Option(help="Markdown fits in a comment.")
    ] = "text",
    fail_on: Annotated[
        Literal["wider", "any"] | None, typer.Option(help="Exit 1 on such a change.")
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(
            "--replay", metavar="EXPORT", help="Also show which calls of a journal export change."
        ),
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Show who gains or loses what, between a git ref and the work tree."""
    import msgspec

    from pinfold.reports import print_lines
    from pinfold_compiler.diff import diff_lines, diff_markdown, diff_policies
    from pinfold_compiler.diff.base import read_versions
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.traffic.report import replay_lines, replay_markdown

    before, after, in_source = read_versions(find_policy_folder(policies), base)
    changes = diff_policies(before, after)
    changes.settings[:0] = in_source
    replayed = _replay(before, after, export) if export else None
    if as_json or format == "json":
        data = {"base": base, "wider": changes.is_wider, **msgspec.structs.asdict(changes)}
        print_json(data | {"replay": replayed} if replayed else data)
    elif format == "markdown":
        more = replay_markdown(replayed) if replayed else ""
        typer.echo((diff_markdown(changes) + more).encode(), nl=False)
    else:
        print_lines([*diff_lines(changes), *([[], *replay_lines(replayed)] if replayed else [])])
    if (fail_on == "any" and changes) or (fail_on == "wider" and changes.is_wider):
        raise typer.Exit(1)


def _replay(before: "Policy | None", after: "Policy", export: Path) -> "Replay":
    from pinfold_compiler.traffic.replay import replay
    from pinfold_runtime.host.journal.exports import read_export

    return replay(before, after, read_export(export, kind="decision"), time.time())
