"""Names from the policy folder, for shell completion. A broken policy completes nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from pinfold_runtime.core.errors import PinfoldError

if TYPE_CHECKING:
    from pinfold_compiler.source import Source


def complete_servers(ctx: typer.Context, incomplete: str) -> list[str]:
    source = _source(ctx)
    return _starting(incomplete, source.servers if source else ())


def complete_callers(ctx: typer.Context, incomplete: str) -> list[str]:
    source = _source(ctx)
    return _starting(incomplete, source.names("audiences", "agents") if source else ())


def complete_tools(ctx: typer.Context, incomplete: str) -> list[str]:
    from pinfold_compiler.servers import read_offer

    source = _source(ctx)
    server = str(ctx.params.get("server") or next(iter(ctx.args), "")).lower()
    offer = read_offer(source, server) if source and server in source.servers else None
    return _starting(incomplete, offer.tools if offer else ())


def _source(ctx: typer.Context) -> "Source | None":
    from pinfold_compiler.folder import find_policy_folder, read_folder
    from pinfold_compiler.source import Source

    given = ctx.params.get("policies")
    try:
        return Source(read_folder(find_policy_folder(Path(given) if given else None)), "")
    except PinfoldError:
        return None


def _starting(prefix: str, names: Iterable[str]) -> list[str]:
    """Servers choose their tools' names, and a shell would obey some characters in them."""
    import shlex

    return sorted(name for name in names if name.startswith(prefix) and shlex.quote(name) == name)
