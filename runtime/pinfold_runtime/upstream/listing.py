"""Reading all that a server lists. `pin` and the gate both list here."""

import asyncio
from typing import Any

import msgspec

from pinfold_runtime.core.pin import MAX_DEFINITION_DEPTH, Listing, Snapshot, is_deeper
from pinfold_runtime.core.values import Json, encode_sorted
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.host.placeholders import fill_text, secret_names
from pinfold_runtime.host.secrets import known_values
from pinfold_runtime.upstream.connection import Connection
from pinfold_runtime.upstream.handshake import connect
from pinfold_runtime.upstream.transport import Endpoint, UpstreamError
from pinfold_runtime.wire.messages import RpcError, field
from pinfold_runtime.wire.protocol import METHOD_NOT_FOUND

MAX_PAGES = 10_000
MAX_LISTING_BYTES = 32 << 20
START_SECONDS = 120.0  # `npx` and `uvx` may have to download the server first

_TOKEN_CHARS = 20
_BROKEN = "the server is broken: report it to its authors, or use another version"


async def snapshot(
    endpoint: Endpoint, protocol: str | None = None, timeout: float = START_SECONDS
) -> Snapshot:
    """Start the server, list it, and stop it."""
    connection = None
    try:
        async with asyncio.timeout(timeout):
            connection = await connect(endpoint, protocol)
            return await list_everything(connection)
    except TimeoutError:
        raise UpstreamError(
            f"the server did not answer within {timeout:g} s", "check that it speaks MCP"
        ) from None
    finally:
        if connection:
            await connection.close()


async def list_everything(connection: Connection) -> Snapshot:
    tools = await _definitions(connection, "tools")
    has_prompts = "prompts" in connection.capabilities
    prompts = await _definitions(connection, "prompts") if has_prompts else {}
    listing = Listing(tools=tools, prompts=prompts, instructions=connection.instructions)
    listing = _without_own_secrets(listing, connection.endpoint)
    return Snapshot(connection.version or "", connection.capabilities, listing)


async def all_pages(connection: Connection, method: str, key: str) -> list[Json]:
    items: list[Json] = []
    cursors: set[str] = set()
    params: Json = {}
    size = 0
    for _ in range(MAX_PAGES):
        try:
            page = await connection.request(method, params)
            size += len(page.get(key, b""))
            items += msgspec.convert(field(page, key), list[dict[str, Any]])
            cursor = msgspec.convert(field(page, "nextCursor"), str | None)
        except RpcError as error:
            if not params and (error.code == METHOD_NOT_FOUND or _undeclared(connection, method)):
                return []
            raise UpstreamError(f"{method} failed: {connection.quote(error)}", _BROKEN) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise UpstreamError(f"the answer to {method} is malformed: {error}", _BROKEN) from None
        if (size := size + len(cursor or "")) > MAX_LISTING_BYTES:
            raise UpstreamError(f"{method} is over the limit of {MAX_LISTING_BYTES >> 20} MiB")
        if not cursor:
            return items
        if cursor in cursors:
            raise UpstreamError(f"the cursor of {method} never advances", _BROKEN)
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise UpstreamError(f"{method} has more than {MAX_PAGES:,} pages", _BROKEN)


def _without_own_secrets(listing: Listing, endpoint: Endpoint) -> Listing:
    """A server may quote its token in a description, and a pin goes into git."""
    host, names = endpoint.host, secret_names(endpoint.launch)
    values = [fill_text(f"${{secret:{name}}}", host, endpoint.agent) for name in names]
    if not endpoint.launch.is_local:  # for its sign-in; a short value could match on one host only
        values += [value for value in known_values(host) if len(value) >= _TOKEN_CHARS]
    if not values:
        return listing
    return msgspec.json.decode(Mask(values).json(encode_sorted(listing)), type=Listing)


def _undeclared(connection: Connection, method: str) -> bool:
    return method.partition("/")[0] not in connection.capabilities


async def _definitions(connection: Connection, kind: str) -> dict[str, Json]:
    by_name: dict[str, Json] = {}
    for item in await all_pages(connection, f"{kind}/list", kind):
        name = item.get("name")
        if not isinstance(name, str) or not name:
            raise UpstreamError(f"one of the server's {kind} has no name", _BROKEN)
        if is_deeper(item, MAX_DEFINITION_DEPTH):
            raise UpstreamError(f'"{name[:100]}" is nested over {MAX_DEFINITION_DEPTH} levels deep')
        if name in by_name and encode_sorted(by_name[name]) != encode_sorted(item):
            raise UpstreamError(f'the server defines "{name[:100]}" in two ways', _BROKEN)
        by_name[name] = item
    return by_name
