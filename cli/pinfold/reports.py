"""Printing the lines of a drift report or an access diff, in colour on a terminal."""

from collections.abc import Iterable
from typing import Any

import typer

from pinfold_runtime.core.values import visible
from pinfold_runtime.report.words import Line, Span, Style

_LOOKS: dict[Style, dict[str, Any]] = {
    "added": {"fg": "green"},
    "removed": {"fg": "red"},
    "heading": {"bold": True},
    "faint": {"dim": True},
    "alert": {"fg": "red", "bold": True},
}


def print_lines(lines: Iterable[Line], indent: str = "") -> None:
    typer.echo("".join(f"{indent}{''.join(map(_styled, line))}\n" for line in lines), nl=False)


def _styled(span: Span) -> str:
    text = visible(span.text)
    return typer.style(text, **_LOOKS[span.style]) if span.style in _LOOKS else text
