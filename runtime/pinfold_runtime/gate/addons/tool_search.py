"""`tool_search`: a large toolset is offered as a tool that searches it and one that calls."""

import asyncio
from typing import TYPE_CHECKING

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.addons import Addon, Proceed
from pinfold_runtime.gate.addons.own_tool import OwnTool, note
from pinfold_runtime.gate.catalog import Catalog
from pinfold_runtime.gate.lists import pinned_list
from pinfold_runtime.gate.request import Request
from pinfold_runtime.wire.messages import Result, encode, text_result

if TYPE_CHECKING:
    from pinfold_runtime.gate.addons.tool_index import ToolIndex

SEARCH = OwnTool(
    "pinfold_search_tools",
    "read",
    "Find the tools for a task, with their input schemas. Call them with pinfold_call_tool.",
    {"query": {"type": "string", "maxLength": 1000, "description": "Keywords, or a tool's name."}},
    {
        "server": {"type": "string", "description": "Only its tools. An empty query lists them."},
        "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 5},
        "offset": {"type": "integer", "minimum": 0, "default": 0},
    },
)
CALL = OwnTool(
    "pinfold_call_tool",
    "destructive",
    "Call a tool that pinfold_search_tools found.",
    {"name": {"type": "string", "description": "The tool's name."}},
    {"arguments": {"type": "object", "description": "They must fit its input schema."}},
)
_SHOWN_FIELDS = ("name", "description", "inputSchema", "annotations")
_MOST_NAMES_AS_HINT = 6


class SearchTools:
    def __init__(self, catalog: Catalog, above: int, inner: list[Addon]) -> None:
        self._catalog = catalog
        self._above = above
        self._inner = inner
        self._indexed: list[Json] = []
        self._index: asyncio.Future[ToolIndex] | None = None

    def tools(self, listed: list[Json]) -> list[Json]:
        if len(listed) <= self._above:
            return listed
        description = f"{SEARCH.definition['description']} Servers:\n{self._overview(listed)}"
        return [{**SEARCH.definition, "description": description}, CALL.definition]

    async def call(self, request: Request, proceed: Proceed, name: str, arguments: Json) -> Result:
        # These two also work at or below the threshold, for a client with an older list.
        if name == CALL.name:
            await CALL.admit(request, arguments)
            return await proceed(arguments["name"], arguments.get("arguments", {}))
        if name == SEARCH.name:
            await SEARCH.admit(request, arguments)
            return await self._search(request, arguments)
        return await proceed(name, arguments)

    async def _search(self, request: Request, arguments: Json) -> Result:
        listed = pinned_list(request.session, "tools")
        for addon in self._inner:
            listed = addon.tools(listed)
        # A new bundle may have come since the call did. What it adds is for the next search.
        by_name = {tool["name"]: tool for tool in listed if tool["name"] in self._catalog.tools}
        names = list(by_name)
        if query := arguments["query"].strip():
            names = await asyncio.to_thread((await self._index_of(by_name)).ranked, query)
        if server := arguments.get("server", "").lower():
            names = [name for name in names if self._server_of(name) == server]
        rest = names[int(arguments.get("offset", 0)) :]
        shown = rest[: int(arguments.get("limit", 5))]
        note(
            request, "search", "ok", name=SEARCH.name, arguments=arguments, detail={"found": shown}
        )
        tools = [
            {k: by_name[name][k] for k in _SHOWN_FIELDS if k in by_name[name]} for name in shown
        ]
        answer: Json = {"tools": tools, "more": len(rest) - len(shown)}
        if not names:
            answer["hint"] = "Try other words, or a `server` with an empty `query`."
        return text_result(encode(answer).decode())

    def _index_of(self, by_name: dict[str, Json]) -> "asyncio.Future[ToolIndex]":
        """Only what the caller may see is indexed, so nothing else can sway a ranking."""
        from pinfold_runtime.gate.addons.tool_index import ToolIndex

        tools = list(by_name.values())
        if self._index is None or tools != self._indexed:
            servers = self._catalog.policy.servers
            owners = (self._server_of(name) for name in by_name)
            about = [f"{server} {servers[server].description}" for server in owners]
            building = asyncio.to_thread(ToolIndex, list(zip(tools, about, strict=True)))
            self._indexed, self._index = tools, asyncio.ensure_future(building)
        return asyncio.shield(self._index)

    def _overview(self, listed: list[Json]) -> str:
        """Where the policy does not describe a server, some of its tools' names stand in."""
        targets = [self._catalog.tools[tool["name"]].target for tool in listed]
        names: dict[str, list[str]] = {}
        for target in targets:
            names.setdefault(target.server, []).append(target.name)
        lines = []
        for server, own in names.items():
            sample = own[:: -(-len(own) // _MOST_NAMES_AS_HINT)]
            hint = ", ".join(sample) + ", …" * (len(sample) < len(own))
            about = self._catalog.policy.servers[server].description.strip() or hint
            lines.append(f"- {server} ({len(own)} tool{'s' * (len(own) > 1)}): {about}")
        return "\n".join(lines)

    def _server_of(self, name: str) -> str:
        return self._catalog.tools[name].target.server
