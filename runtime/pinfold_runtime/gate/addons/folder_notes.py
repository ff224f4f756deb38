"""Tells the model where each tool of `files` works, which the shared pin cannot."""

from pinfold_runtime.core.folders import FILES, HOME, main_need
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.addons import Proceed
from pinfold_runtime.gate.catalog import Catalog
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.home import account_home
from pinfold_runtime.wire.messages import Result

_MOST_NAMED = 20


class FolderNotes:
    def __init__(self, catalog: Catalog) -> None:
        self._notes = {
            shown: _note(catalog, permit.target.name)
            for shown, permit in catalog.tools.items()
            if permit.target.server == FILES
        }

    def tools(self, listed: list[Json]) -> list[Json]:
        return [
            {**tool, "description": tool["description"] + self._notes[tool["name"]]}
            if tool["name"] in self._notes
            else tool
            for tool in listed
        ]

    async def call(self, request: Request, proceed: Proceed, name: str, arguments: Json) -> Result:
        return await proceed(name, arguments)


def _note(catalog: Catalog, tool: str) -> str:
    paths = {
        path.replace(HOME, account_home())
        for folder in catalog.policy.folders.values()
        if catalog.caller.is_among(folder.to)
        for path, rights in folder.paths.items()
        if main_need(tool)[1] in rights
    }
    named = sorted(paths, key=lambda path: (path.count("/"), path))[:_MOST_NAMED]
    return f" Works in: {', '.join(named)}" + ", …" * (len(paths) > len(named))
