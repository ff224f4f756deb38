from pathlib import Path
from typing import Annotated

import typer

from pinfold.options import AsJson, example, new_command

app = new_command()


@app.command(epilog=example("pinfold enroll", "pinfold enroll --file enroll.yaml --no-service"))
def enroll(
    file: Annotated[
        Path | None,
        typer.Option(
            "--file",
            metavar="FILE",
            help="Default: /etc/pinfold/enroll.yaml, or this system's own.",
        ),
    ] = None,
    no_service: Annotated[
        bool, typer.Option("--no-service", help="Do not install `sync` as a service.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Set up a managed machine: trust, deploy, keep in sync, wire the clients. Safe to repeat."""
    from pinfold.enrolling import enrol, print_report
    from pinfold.output import print_json
    from pinfold_compiler.clients.enrolment import read_enrolment, system_file
    from pinfold_runtime.host.home import Host

    report = enrol(Host(), read_enrolment(file or system_file()), with_service=not no_service)
    (print_json if as_json else print_report)(report)
    if report.errors:
        raise typer.Exit(1)
