"""Optional parts that wrap a caller's tool list and calls. Each loads only when it is used."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from pinfold_runtime.core.folders import FILES
from pinfold_runtime.core.settings import settings_of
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
    settings = settings_of(catalog.policy, catalog.caller)
    addons: list[Addon] = []
    if catalog.scope.workflow is not None:
        from pinfold_runtime.gate.addons.preflight import Preflight

        addons.append(Preflight(catalog.scope.workflow))
    if catalog.policy.folders and FILES in catalog.servers:
        from pinfold_runtime.gate.addons.folder_notes import FolderNotes

        addons.append(FolderNotes(catalog))
    if settings.tool_search:
        from pinfold_runtime.gate.addons.tool_search import SearchTools

        addons.append(SearchTools(catalog, settings.tool_search.above, inner=list(addons)))
    if settings.results:
        from pinfold_runtime.gate.addons.results import BigResults

        addons.append(BigResults(settings.results))
    if settings.may_request and not catalog.scope.dry_run:
        from pinfold_runtime.gate.addons.access_requests import AskForAccess

        addons.append(AskForAccess())
    return addons
