"""Commands that take another program's command line after `--`."""

from typing import Any

import typer
from typer.core import TyperCommand

from pinfold_runtime.core.errors import UsageError

_KEY = "pinfold.after_separator"


class Separated(TyperCommand):
    """The parser alone would not say where `--` stood."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            ctx.meta[_KEY] = args[args.index("--") + 1 :]
            args = args[: args.index("--")]
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            # The parser's error for an option that resembles none of ours has no public name.
            if not getattr(error, "possibilities", True) and _KEY not in ctx.meta:
                raise UsageError(str(error), "put -- before the server's own command") from None
            raise


def after_separator(context: typer.Context) -> list[str] | None:
    words: list[str] | None = context.meta.get(_KEY)
    return words
