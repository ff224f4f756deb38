from typing import Annotated, Literal

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json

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
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Show who gains or loses what, between a git ref and the work tree."""
    import msgspec

    from pinfold.reports import print_lines
    from pinfold_compiler.diff import diff_lines, diff_markdown, diff_policies
    from pinfold_compiler.diff.base import read_versions
    from pinfold_compiler.folder import find_policy_folder

    before, after, doubts = read_versions(find_policy_folder(policies), base)
    changes = diff_policies(before, after)
    changes.settings[:0] = doubts
    if as_json or format == "json":
        print_json({"base": base, "wider": changes.is_wider, **msgspec.structs.asdict(changes)})
    elif format == "markdown":
        typer.echo(diff_markdown(changes).encode(), nl=False)
    else:
        print_lines(diff_lines(changes))
    if (fail_on == "any" and changes) or (fail_on == "wider" and changes.is_wider):
        raise typer.Exit(1)
