from typing import Annotated

import typer

from pinfold.completing import complete_callers, complete_servers
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.home import Host
from pinfold_runtime.report.words import counted

app = new_command()

_COLOURS = {"ok": None, "note": "yellow", "problem": "red"}


@app.command(epilog=example("pinfold doctor", "pinfold doctor tracker --as release-bot"))
def doctor(
    servers: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SERVER]...", help="Default: all.", autocompletion=complete_servers
        ),
    ] = None,
    caller: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="NAME",
            help="Check with this caller's grants, secrets and sign-ins.",
            autocompletion=complete_callers,
        ),
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Start no server.")] = False,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long one server may take.")
    ] = "30s",
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Say why a server does not work on this host, and how to mend it. Changes nothing."""
    from pinfold_compiler.diagnosis import Examination, examine
    from pinfold_compiler.personal import own_folder

    folder, patience = own_folder(policies), parse_duration(timeout)
    names = tuple(dict.fromkeys(name.lower() for name in servers or ()))
    wanted = Examination(
        folder if folder.is_dir() else None, names, caller, None if offline else patience
    )
    checks = examine(Host(), wanted)
    problems = sum(check.level == "problem" for check in checks)
    if as_json:
        print_json(checks)
    else:
        for check in checks:
            text = f"{check.area} {check.subject}: {check.message}"
            text += f"\nhelp: {check.help}" if check.help else ""
            say(f"{check.level:9}" + text.replace("\n", "\n" + " " * 11), _COLOURS[check.level])
        say(f"\n{counted(problems, 'problem')}." if problems else "\nAll is well.")
    if problems:
        raise typer.Exit(1)
