"""Showing servers as they are pinned, for `pin` and the commands that pin on the way."""

import sys
from collections.abc import Mapping

import msgspec

from pinfold.output import say
from pinfold.reports import print_lines
from pinfold_compiler.pinning import Pinner, PinResult
from pinfold_compiler.servers import ServerSetup
from pinfold_runtime.core.values import Json
from pinfold_runtime.report.drift import drift_lines, summary
from pinfold_runtime.report.words import counted, some_of

_COLOURS = {"new": "green", "changed": "yellow", "unchanged": None, "failed": "red"}


def pin_with_progress(pinner: Pinner, servers: Mapping[str, ServerSetup]) -> list[PinResult]:
    """Prints each server as it finishes and, on a terminal, those that are still awaited."""
    if not sys.stderr.isatty():
        return pinner.pin(servers, lambda result: print_result(result, pinner.write))
    from rich.console import Console
    from rich.text import Text

    waiting = list(servers)

    def progress() -> Text:
        return Text(f"{len(servers) - len(waiting)}/{len(servers)}, listing {some_of(waiting, 4)}")

    def finished(result: PinResult) -> None:
        waiting.remove(result.server)
        status.stop()
        print_result(result, pinner.write)
        status.update(progress())
        status.start()

    with Console(stderr=True).status(progress()) as status:
        return pinner.pin(servers, finished)


def print_result(result: PinResult, written: bool = True) -> None:
    say(f"{result.server}: {_headline(result, written)}", _COLOURS[result.status])
    print_lines(drift_lines(result.differences), indent="  ")
    for note in result.notes:
        say(f"  {note}")
    for advice in result.advice:
        kind = "error" if result.status == "failed" else "warning"
        say(f"  {kind}: {advice.message}".replace("\n", "\n    "))
        if advice.help:
            say(f"  help: {advice.help}".replace("\n", "\n    "))


def as_data(result: PinResult) -> Json:
    fields = msgspec.structs.asdict(result)
    pin = fields.pop("pin")
    return fields | {"tools": len(pin.listing.tools) if pin else None}


def _headline(result: PinResult, written: bool) -> str:
    if result.pin is None:
        return "failed"
    listing = result.pin.listing
    size = counted(len(listing.tools), "tool")
    if listing.prompts:
        size += f", {counted(len(listing.prompts), 'prompt')}"
    if result.status == "unchanged":
        return f"unchanged ({size})"
    if result.status == "new":
        return f"{'pinned' if written else 'has no pin'} ({size})"
    what = summary(result.differences) or f"the same {size}"
    return f"{'pinned again' if written else 'differs from its pin'} ({what})"
