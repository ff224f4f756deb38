"""Printing. Whatever passes through here stays text: no escape code or markup is obeyed."""

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec
import typer

from pinfold_runtime.core.units import moment as moment
from pinfold_runtime.core.values import visible


def styled(text: str, colour: str | None = None, bold: bool = False) -> str:
    """Safe text for `typer.echo`, which drops the colour when the output is no terminal."""
    text = visible(text, keep="\n")
    return typer.style(text, fg=colour, bold=bold or None) if colour or bold else text


def say(text: str = "", colour: str | None = None, bold: bool = False) -> None:
    typer.echo(styled(text, colour, bold))


def warn(text: str) -> None:
    typer.echo(styled(f"warning: {text}", "yellow"), file=sys.stderr)


def print_json(value: object) -> None:
    print(visible(json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False), keep="\n"))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row, never wrapped or cut, so that it can be searched and copied."""
    cells = [list(header), *([visible(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    say(lines[0], bold=True)
    if lines[1:]:
        print("\n".join(lines[1:]))
