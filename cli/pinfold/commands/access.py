import re
import sys
import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pinfold.completing import complete_callers, complete_servers
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, print_table, say
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import spell_duration, spell_size
from pinfold_runtime.core.values import Json, visible

if TYPE_CHECKING:
    from pinfold_runtime.report.access import Row
    from pinfold_runtime.report.reach import Reach

app = new_command()

Names = list[str] | None

# A spreadsheet would run what follows. In many countries it starts a cell at each semicolon.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[ "]*[=+@-])')


@app.command(epilog=example("pinfold access --server fs", "pinfold access --as team --granted"))
def access(
    server: Annotated[
        Names,
        typer.Option(
            metavar="NAME", help="Only this server. Repeatable.", autocompletion=complete_servers
        ),
    ] = None,
    caller: Annotated[
        Names,
        typer.Option(
            "--as",
            metavar="NAME",
            help="Only this audience or agent. Repeatable.",
            autocompletion=complete_callers,
        ),
    ] = None,
    tool: Annotated[
        Names,
        typer.Option(metavar="GLOB", help="Only tools that match. Repeatable."),
    ] = None,
    agents: Annotated[
        bool, typer.Option("--agents", help="Show every agent, not only those that a rule names.")
    ] = False,
    granted: Annotated[
        bool, typer.Option("--granted", help="Leave out what none of the callers can use.")
    ] = False,
    format: Annotated[
        Literal["text", "csv", "json"], typer.Option(help="How to print it.")
    ] = "text",
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Print the matrix of tools by audience."""
    from pinfold_compiler.compile import load_policy
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_runtime.report.access import access_rows, beside_the_matrix, distinct_callers
    from pinfold_runtime.report.reach import all_callers

    policy = load_policy(find_policy_folder(policies))
    everyone = all_callers(policy)
    callers = everyone if agents else distinct_callers(policy)
    if caller:
        by_name = {one.name: one for one in everyone}
        callers = [by_name[name] for name in _known("audience or agent", caller, list(by_name))]
    servers = sorted(policy.servers)
    servers = _known("server", [name.lower() for name in server], servers) if server else servers
    rows = access_rows(policy, callers, servers, tool or (), time.time())
    shown = [row for row in rows if row.access or not granted]
    names = [one.name for one in callers]
    extras = beside_the_matrix(policy, callers if caller else everyone)
    if as_json or format == "json":
        print_json({"callers": names, "rows": [_as_data(row) for row in shown], **extras})
    elif format == "csv":
        _print_csv(shown, names)
    else:
        _print_matrix(shown, names)
        if not server and not tool:
            _print_extras(extras)


def _known(noun: str, wanted: list[str], known: list[str]) -> list[str]:
    from pinfold_compiler.findings import suggest

    for name in wanted:
        if name not in known:
            raise UsageError(f'the policy has no {noun} "{name}"', suggest(name, known))
    return list(dict.fromkeys(wanted))


def _as_data(row: "Row") -> Json:
    cells = {
        name: {
            "mode": reach.loosest,
            "conditional": reach.is_conditional,
            "rules": [clause.name for clause in (*reach.grants, *reach.guardrails)],
        }
        for name, reach in sorted(row.access.items())
    }
    target = row.target
    about = {"server": target.server, "name": target.name, "kind": target.kind}
    return about | {"class": row.tool_class, "access": cells}


def _print_csv(rows: list["Row"], names: list[str]) -> None:
    import csv

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["server", "tool", "class", *names])
    for row in rows:
        modes = [row.access[name].label if name in row.access else "deny" for name in names]
        writer.writerow([row.target.server, _as_cell(row.target.name), row.tool_class, *modes])


def _as_cell(text: str) -> str:
    return _FORMULA_START.sub("'", visible(text))


def _print_matrix(rows: list["Row"], names: list[str]) -> None:
    if not rows:
        return say("No tool matches.")
    table = []
    for row in rows:
        cells = [_cell(row.access.get(name)) for name in names]
        if len(names) == 1:
            cells.append(_through(row.access.get(names[0])))
        table.append([row.target.server, row.target.name, row.tool_class, *cells])
    print_table(["SERVER", "TOOL", "CLASS", *names, *["THROUGH"] * (len(names) == 1)], table)
    if any(reach.is_conditional for row in rows for reach in row.access.values()):
        say("\n* At best: a condition decides. `pinfold explain` shows how, for one call.")
    return None


def _cell(reach: "Reach | None") -> str:
    return reach.loosest + "*" * reach.is_conditional if reach else "-"


def _through(reach: "Reach | None") -> str:
    clauses = (*reach.grants, *reach.guardrails) if reach else ()
    return "; ".join(f"{clause.name} ({clause.terms})" for clause in clauses)


def _print_extras(extras: dict[str, list[Json]]) -> None:
    for rows in filter(None, extras.values()):
        say()
        header = [key.upper().replace("_", " ") for key in rows[0]]
        print_table(header, [[*map(_as_words, row.values())] for row in rows])


def _as_words(value: object) -> str:
    if isinstance(value, dict):
        spell: Json = {"quota": spell_size, "shorten_above": spell_size, "keep": spell_duration}
        value = [f"{k} {spell.get(k, _as_words)(item)}" for k, item in value.items()] or ["on"]
    if isinstance(value, (list, tuple)):
        return ", ".join(value) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)
