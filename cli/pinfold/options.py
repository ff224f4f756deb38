"""What commands share: how they are made, and their common options."""

from pathlib import Path
from typing import Annotated

import typer

Policies = Annotated[
    Path | None,
    typer.Option(
        "--policies",
        metavar="DIR",
        help="The policy folder. Default: the nearest policies/, else your personal one.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def new_command(help: str | None = None) -> typer.Typer:
    """With `help`, a group of subcommands. Without, a single command."""
    if help is None:
        return typer.Typer(add_completion=False)
    return typer.Typer(add_completion=False, help=help, no_args_is_help=True, callback=lambda: None)


def example(*lines: str) -> str:
    """An `epilog` that shows how the command is called."""
    return "\n\n".join(f"Example: {line}" for line in lines)
