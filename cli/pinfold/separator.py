"""Commands that take another program's command line after `--`."""

from typing import Any

import typer
from typer.core import TyperCommand

_KEY = "pinfold.after_separator"


class Separated(TyperCommand):
    """The parser alone would not say where `--` stood."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            ctx.meta[_KEY] = args[args.index("--") + 1 :]
            args = args[: args.index("--")]
        return super().parse_args(ctx, args)


def after_separator(context: typer.Context) -> list[str] | None:
    words: list[str] | None = context.meta.get(_KEY)
    return words
