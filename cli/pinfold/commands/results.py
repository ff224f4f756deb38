from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, print_table, say
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host

app = new_command("Get the long texts, images and files that tools returned.")

Call = Annotated[str | None, typer.Option(metavar="ID", help="Only those of this call.")]
Run = Annotated[str | None, typer.Option(metavar="ID", help="Only those of this run.")]


@app.command("list", epilog=example("pinfold results list --workflow nightly-report"))
def list_results(
    caller: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="Only this caller's.")
    ] = None,
    workflow: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those of this workflow.")
    ] = None,
    run: Run = None,
    call: Call = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="The newest N.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List what is kept, newest first."""
    from pinfold_runtime.host.results import result_store

    found = result_store(Host()).listed(limit, caller=caller, workflow=workflow, run=run, call=call)
    if as_json:
        return print_json(found)
    if not found:
        return say("Nothing such is kept. `results` on an agent or audience switches keeping on.")
    rows = [
        (k.id, moment(k.time), k.caller, k.workflow or "-", k.run, k.call, k.size, k.name)
        for k in found
    ]
    return print_table(("ID", "WHEN", "FOR", "WORKFLOW", "RUN", "CALL", "BYTES", "NAME"), rows)


@app.command(epilog=example("pinfold results save --run 5be1c09a77-1 -o screenshots"))
def save(
    id: Annotated[str | None, typer.Argument(help="From `pinfold results list`.")] = None,
    run: Run = None,
    call: Call = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")
    ] = Path(),
) -> None:
    """Write one result, or all those of a call or run, as files."""
    from pinfold_runtime.host.atomic import write_atomically
    from pinfold_runtime.host.results import result_store

    if not (id or run or call):
        raise UsageError("which results?", "give an ID, --call ID or --run ID")
    store = result_store(Host())
    if not (found := store.listed(id=id, run=run, call=call)):
        raise PinfoldError("no such result is kept", "see `pinfold results list`")
    for kept in found:
        write_atomically(output / kept.name, b"".join(store.read(kept)))
        say(str(output / kept.name))
