import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say, warn
from pinfold_runtime.core.errors import PinfoldError, UsageError

if TYPE_CHECKING:
    from pinfold_compiler.traffic.usage import Usage

app = new_command()


@app.command(epilog=example("pinfold suggest last-quarter", "pinfold suggest last-quarter --write"))
def suggest(
    exports: Annotated[
        list[Path],
        typer.Argument(
            metavar="EXPORT...", help="What `pinfold journal export` wrote on each host."
        ),
    ],
    write: Annotated[
        bool, typer.Option("--write", help="Narrow the grants to what was used.")
    ] = False,
    grant: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only these grants. Repeatable.")
    ] = None,
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """List the granted tools that nobody used in an export's period."""
    from pinfold_compiler.compile import compile_folder
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.traffic.usage import grant_usage, narrowed, whole_exports

    folder = find_policy_folder(policies)
    compilation = compile_folder(folder)
    policy = compilation.valid_policy()
    names = _chosen(frozenset(compilation.source.grants), grant)
    usage = grant_usage(policy, names, whole_exports(exports), time.time())
    if not usage.period.calls:
        message = f"{exports[0]} holds no calls, so it says nothing of what is used"
        raise PinfoldError(message, "export a period in which the agents were at work")
    edit, left = narrowed(folder, usage.grants) if write and usage.grants else (None, {})
    if as_json:
        outcome = {"written": edit.save() if edit else [], "left": left}
        return print_json({"period": usage.period, "grants": usage.grants, **outcome})
    _print_usage(usage)
    if edit:
        from pinfold.edits import conclude

        say()
        conclude(edit)
    elif usage.grants:
        say("\nIf the export covers every host and a usual period, narrow them with --write.")
    for name, error in left.items():
        warn(f'narrow "{name}" by hand, as the edit would bring this error: {error}')
    return None


def _chosen(grants: frozenset[str], globs: list[str] | None) -> set[str]:
    from pinfold_compiler import findings
    from pinfold_compiler.globs import matching

    for glob in globs or ():
        if not matching([glob], grants):
            raise UsageError(f'no grant matches "{glob}"', findings.suggest(glob, grants))
    return matching(globs or ["*"], grants)


def _print_usage(usage: "Usage") -> None:
    from pinfold_compiler.traffic.report import period_text
    from pinfold_runtime.report.words import counted, one_line

    verdict = "these grants gave more than was used." if usage.grants else "every tool was used."
    say(f"In {period_text(usage.period)}, {verdict}")
    for grant in usage.grants:
        used, unused = (sum(map(len, tools.values())) for tools in (grant.used, grant.unused))
        whole = counted(used + unused, "tool")
        say(f"\n{grant.grant} (to {', '.join(grant.to)}): {used} of {whole} used", bold=True)
        for server, tools in grant.unused.items():
            say(one_line(f"  unused on {server}: {', '.join(tools)}"))
        if grant.idle:
            say(f"  never used by: {', '.join(grant.idle)}")
