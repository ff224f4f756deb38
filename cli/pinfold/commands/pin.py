import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.completing import complete_callers, complete_servers
from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say
from pinfold_runtime.core.errors import PinfoldError, UsageError

if TYPE_CHECKING:
    from pinfold_compiler.pinning import Pinner, PinResult
    from pinfold_compiler.servers import ServerSetup

app = new_command()

_MAX_EXPORT_BYTES = 256 << 20


@app.command(epilog=example("pinfold pin", "pinfold pin tracker --keep-previous 7d"))
def pin(
    servers: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SERVER]...",
            help="Default: all enabled ones.",
            autocompletion=complete_servers,
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing. Exit 1 if a pin would change.")
    ] = False,
    keep_previous: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Let the replaced listing pass too, for this long. 0s ends that.",
        ),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Pin a `quarantine export`. Starts nothing."),
    ] = None,
    caller: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="NAME",
            help="List with this agent's secrets and sign-ins.",
            autocompletion=complete_callers,
        ),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long one server may take.")
    ] = "2m",
    policies: Policies = None,
    as_json: AsJson = False,
) -> None:
    """Start the servers, and record their tools, prompts and instructions for review."""
    from pinfold.pin_report import as_data, pin_with_progress, print_result
    from pinfold_compiler.compile import load_servers
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.pinning import Pinner
    from pinfold_runtime.core.callers import Caller
    from pinfold_runtime.core.units import parse_duration

    pinner = Pinner(
        find_policy_folder(policies),
        write=not check,
        keep_previous=None if keep_previous is None else parse_duration(keep_previous),
        timeout=parse_duration(timeout),
        caller=Caller(caller, ()) if caller else None,
    )
    defined = load_servers(pinner.folder)
    chosen = _choose(defined, servers) if servers else defined
    if export:
        results = [_pin_export(pinner, chosen, export)]
        if not as_json:
            print_result(results[0], written=not check)
    else:
        chosen = {name: setup for name, setup in chosen.items() if servers or setup.enabled}
        results = pinner.pin(chosen) if as_json else pin_with_progress(pinner, chosen)
    if as_json:
        print_json([as_data(result) for result in results])
    else:
        _conclude(results, check)
    if any(r.status == "failed" or (check and r.status != "unchanged") for r in results):
        raise typer.Exit(1)


def _choose(defined: dict[str, "ServerSetup"], names: list[str]) -> dict[str, "ServerSetup"]:
    from pinfold_compiler.findings import suggest

    for name in names:
        if name.lower() not in defined:
            help = suggest(name, defined, "add it with `pinfold server add`")
            raise UsageError(f'the policy has no server "{name}"', help)
    return {name.lower(): defined[name.lower()] for name in names}


def _pin_export(pinner: "Pinner", servers: dict[str, "ServerSetup"], path: Path) -> "PinResult":
    from pinfold_runtime.report.quarantine import decode_export

    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(_MAX_EXPORT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the path") from None
    if len(data) > _MAX_EXPORT_BYTES:
        raise PinfoldError(f"{path} is over {_MAX_EXPORT_BYTES >> 20} MiB", "check the path")
    export = decode_export(data, str(path))
    if (setup := servers.get(export.server)) is None:
        help = f"it can pin only that server, not {', '.join(servers) or 'another'}"
        raise UsageError(f'{path} is an export of "{export.server}"', help)
    if export.launch != setup.launch.digest():
        raise PinfoldError(
            f'the exporting host starts "{export.server}" differently than this policy does',
            "check out the commit that the host runs, or deploy this policy there and export again",
        )
    return pinner.pin_snapshot(export.server, setup, export.snapshot)


def _conclude(results: list["PinResult"], check: bool) -> None:
    differing = [result.server for result in results if result.status in ("new", "changed")]
    if not results:
        say("The policy has no enabled server. Add one with `pinfold server add`.")
    elif differing and check:
        say(f"\nNothing was written. To accept this: pinfold pin {' '.join(differing)}")
    elif differing:
        say("\nNext: `pinfold diff` shows who gains or loses what. Commit the pins for review.")
