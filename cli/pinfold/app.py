"""Finds commands by file name, and imports only the one that is called."""

import importlib
import pkgutil
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pinfold import commands
from pinfold_runtime import __version__

PANELS = {
    "Start": "demo init adopt wrap enroll",
    "Write policy": "server pin grant revoke permissions agent admin requests",
    "Review": "lint test explain access diff who-can suggest",
    "Release": "build keygen sign publish apply",
    "Deploy": "trust verify deploy sync service backup",
    "Enforce": "run serve connect secret auth",
    "Watch": "status doctor preflight quarantine approvals journal console hosts webhook",
    "Files and results": "files results",
}
_PANEL_OF = {name: panel for panel, names in PANELS.items() for name in names.split()}


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        names = {
            module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)
        }
        return [name for name in _PANEL_OF if name in names] + sorted(names - _PANEL_OF.keys())

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            from difflib import get_close_matches

            if (near := get_close_matches(cmd_name, names, 1)) and not ctx.resilient_parsing:
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: Any = typer.main.get_command(module.app)
        command.name = cmd_name
        command.rich_help_panel = _PANEL_OF.get(cmd_name, "Other")
        return command


app = typer.Typer(cls=Commands, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pinfold {__version__}")
        raise typer.Exit


@app.callback()
def pinfold(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Put what AI agents may do over MCP into git, and enforce it."""
    # Windows and C locales cannot encode every name that a server sends.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
