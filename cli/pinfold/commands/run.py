"""The help and completion of `run`. The entry point takes a quicker way to the same code."""

from typing import Annotated

import typer

from pinfold.bundles import MinSerial, TrustFile
from pinfold.options import example, new_command

app = new_command()


@app.command(epilog=example("pinfold run --as team --server fs"))
def run(
    caller: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="The agent or audience that calls.")
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Serve one server, under its tools' own names."),
    ] = None,
    workflow: Annotated[
        str | None, typer.Option(metavar="NAME", help="Serve only this workflow's servers.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Let only read tools through.")
    ] = False,
    max_message: Annotated[
        str, typer.Option(metavar="SIZE", help="A larger message fails alone.")
    ] = "32MiB",
    bundle: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Deploy this bundle first, as on a CI runner."),
    ] = None,
    trust: TrustFile = None,
    min_serial: MinSerial = 0,
) -> None:
    """Enforce the active bundle on stdio. Put this command in an MCP client's config."""
    from pinfold import run as enforcing
    from pinfold_runtime.core.units import parse_size
    from pinfold_runtime.gate.catalog import Scope

    enforcing.deploy_first(bundle, trust, min_serial)
    enforcing.run(caller, Scope(server, workflow, dry_run), parse_size(max_message))
