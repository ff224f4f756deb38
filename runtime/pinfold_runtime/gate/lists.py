"""The handshake and the lists that a model reads. They come from the pins, never from a server."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.backend import Backend
from pinfold_runtime.gate.catalog import Catalog
from pinfold_runtime.gate.compatibility import tool_for_legacy_client
from pinfold_runtime.gate.request import Request
from pinfold_runtime.upstream.listing import all_pages
from pinfold_runtime.upstream.transport import UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError

if TYPE_CHECKING:
    from pinfold_runtime.gate.session import Session

LIST_WAIT_SECONDS = 3.0
_LIVE_LIST_SECONDS = 10.0


async def initialize(request: Request) -> Result:
    session = request.session
    greeting = _greeting(session, is_modern=False)
    return {"protocolVersion": session.version, "serverInfo": protocol.IDENTITY, **greeting}


async def discover(request: Request) -> Result:
    return {"supportedVersions": protocol.VERSIONS, **_greeting(request.session, is_modern=True)}


async def list_tools(request: Request) -> Result:
    await _wait_for_checks(request)
    tools = request.session.watch.current("tools")
    return {"tools": tools if request.is_modern else list(map(tool_for_legacy_client, tools))}


async def list_prompts(request: Request) -> Result:
    await _wait_for_checks(request)
    return {"prompts": request.session.watch.current("prompts")}


def pinned_list(session: "Session", kind: str) -> list[Json]:
    """The "tools" or "prompts" that this session's caller may see now."""
    if (catalog := session.catalog()) is None:
        return []
    now = time.time()
    listed = []
    for shown, permit in (catalog.tools if kind == "tools" else catalog.prompts).items():
        if not permit.is_listed(now):
            continue
        if (definition := session.tenant.definition(catalog, permit.target)) is not None:
            listed.append({**definition, "name": shown})
    return listed


async def live_list(backend: Backend, method: str, key: str) -> list[Json]:
    """What is not pinned, such as resources. A server that is slow or down adds nothing."""
    with contextlib.suppress(UpstreamError, TimeoutError):
        if not backend.is_fresh:
            await backend.checked(LIST_WAIT_SECONDS)
        if backend.connection and not backend.is_quarantined:
            return await asyncio.wait_for(
                all_pages(backend.connection, method, key), _LIVE_LIST_SECONDS
            )
    return []


def refuse_cursor(request: Request) -> None:
    if request.params.get("cursor"):
        raise RpcError(protocol.INVALID_PARAMS, "Unknown cursor: every list comes in one page.")


async def _wait_for_checks(request: Request) -> None:
    refuse_cursor(request)
    session = request.session
    if catalog := session.catalog():
        backends = [session.tenant.backend(catalog, server) for server in catalog.servers]
        waits = [b.checked(LIST_WAIT_SECONDS) for b in backends if not b.is_fresh]
        await asyncio.gather(*waits, return_exceptions=True)


def _greeting(session: "Session", is_modern: bool) -> Json:
    # A later bundle may grant a prompt or resource, and a client asks for capabilities only once.
    capabilities: Json = {"tools": {"listChanged": True}}
    try:
        catalog = session.tenant.catalog(session.scope)
    except PinfoldError as error:
        said = f"Pinfold allows nothing here, because {error.message}. Next step: {error.help}"
        return {"capabilities": capabilities, "instructions": said}
    if catalog.offers("prompts"):
        capabilities["prompts"] = {"listChanged": True}
    if catalog.offers("resources"):
        capabilities["resources"] = {"listChanged": True, "subscribe": True}
    capabilities |= {name: {} for name in ("logging", "completions") if catalog.offers(name)}
    launches = (catalog.policy.servers[server].launch for server in catalog.servers)
    if is_modern and any("tasks" in launch.client_features for launch in launches):
        capabilities["extensions"] = {protocol.TASKS_EXTENSION: {}}
    elif not is_modern and catalog.offers("tasks"):
        capabilities["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
    instructions = _instructions(catalog)
    return {"capabilities": capabilities} | ({"instructions": instructions} if instructions else {})


def _instructions(catalog: Catalog) -> str:
    texts = {s: catalog.evaluator.pin(s).listing.instructions for s in catalog.servers}
    return "\n\n".join(
        text if catalog.scope.server else f"## Server {server} (tools named {server}__*)\n\n{text}"
        for server, text in texts.items()
        if text
    )
