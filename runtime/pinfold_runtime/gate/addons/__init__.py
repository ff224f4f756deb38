"""Optional parts that wrap a caller's tool list and calls. Each loads only when it is used."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from pinfold_runtime.core.values import Json
from pinfold_runtime.wire.messages import Result

if TYPE_CHECKING:
    from pinfold_runtime.gate.catalog import Catalog
    from pinfold_runtime.gate.request import Request

Proceed = Callable[[str, Json], Awaitable[Result]]


class Addon(Protocol):
    def tools(self, listed: list[Json]) -> list[Json]:
        """The list to offer in place of this one."""

    async def call(
        self, request: "Request", proceed: Proceed, name: str, arguments: Json
    ) -> Result:
        """`proceed` is the only way to a server, and decides the call as usual."""


def addons_for(catalog: "Catalog") -> list[Addon]:
    """Innermost first. Called once for each caller, scope and bundle."""
    return []
