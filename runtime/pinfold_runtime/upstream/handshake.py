"""Opening a connection in whichever generation of the protocol the server speaks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from pinfold_runtime.core.policy import Launch
from pinfold_runtime.core.values import Json
from pinfold_runtime.upstream.connection import Connection, client_capabilities
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, Transport, UpstreamError
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, RpcError, encode

TransportMaker = Callable[[Endpoint], Transport]
# By name, since these are optional parts that load only when a policy uses them.
BUILTIN_SERVERS = {"files": "pinfold_runtime.files.transport:FilesTransport"}

_SILENCE_SECONDS = 1.0
_LONG_SILENCE_SECONDS = 7.0


class _Greeting(msgspec.Struct, rename="camel"):
    capabilities: Json | None = None
    instructions: str | None = None
    protocol_version: str | None = None
    supported_versions: list[str] = []


async def connect(endpoint: Endpoint, known_version: str | None = None) -> Connection:
    """Try the version that the pin records, and the other generation only if that fails."""
    failures = {}
    for version in _versions_to_try(endpoint.launch, known_version):
        connection = Connection(endpoint, _transport(endpoint))
        try:
            await connection.transport.open(connection)
            try:
                await (
                    _probe(connection)
                    if version == protocol.MODERN
                    else _initialize(connection, version)
                )
                return connection
            except NeedsSignIn:
                raise
            except (UpstreamError, RpcError) as error:
                failures[version] = error
        except BaseException:
            await connection.close()
            raise
        # Older servers exit or wedge after a method that they do not know, so start afresh.
        await connection.close()
    failure = failures[endpoint.launch.protocol or known_version or protocol.LEGACY_VERSIONS[0]]
    if isinstance(failure, RpcError):
        raise UpstreamError(f"the server refused the handshake: {connection.quote(failure)}")
    raise failure


def _versions_to_try(launch: Launch, known_version: str | None) -> list[str]:
    if launch.protocol:
        return [launch.protocol]
    legacy = protocol.LEGACY_VERSIONS[0]
    first = known_version or (legacy if launch.transport == "sse" else protocol.MODERN)
    return [first, legacy if first == protocol.MODERN else protocol.MODERN]


async def discover(connection: Connection) -> None:
    greeting = _adopt(connection, await connection.request("server/discover", {}))
    if protocol.MODERN not in greeting.supported_versions:
        raise UpstreamError(f"the server does not speak {protocol.MODERN}")


async def _probe(connection: Connection) -> None:
    """Tell a server that ignores `server/discover` from one that is still starting.

    One that answers a later request has ignored it. `ping` is tried first, being harmless.
    """
    connection.version = protocol.MODERN
    discovery = asyncio.create_task(discover(connection))
    tasks: list[asyncio.Task[Any]] = [discovery]
    try:
        await asyncio.wait(tasks, timeout=_SILENCE_SECONDS)
        if not discovery.done():
            tasks.append(asyncio.create_task(_succeeds(connection.request("ping", {}))))
            await asyncio.wait(tasks, timeout=_LONG_SILENCE_SECONDS, return_when="FIRST_COMPLETED")
        if not any(task.done() for task in tasks):
            hello = _hello(connection, protocol.LEGACY_VERSIONS[0])
            if await _succeeds(connection.request("initialize", hello)):
                raise UpstreamError("the server took the handshake of an older version")
        await asyncio.wait([discovery], timeout=_SILENCE_SECONDS)
        if not discovery.done():
            raise UpstreamError("the server ignores server/discover")
        discovery.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _succeeds(request: Awaitable[Result]) -> bool:
    try:
        await request
    except (RpcError, UpstreamError):
        return False
    return True


def _hello(connection: Connection, version: str) -> Json:
    return {
        "protocolVersion": version,
        "capabilities": client_capabilities(connection.endpoint.launch, modern=False),
        "clientInfo": protocol.IDENTITY,
    }


async def _initialize(connection: Connection, version: str) -> None:
    params = _hello(connection, version)
    chosen = _adopt(connection, await connection.request("initialize", params)).protocol_version
    if chosen not in protocol.LEGACY_VERSIONS:
        raise UpstreamError(
            f"the server speaks protocol version {str(chosen)[:40]}",
            f"Pinfold speaks {', '.join(protocol.VERSIONS)}",
        )
    connection.version = chosen
    connection.notify("notifications/initialized")


def _adopt(connection: Connection, result: Result) -> _Greeting:
    try:
        greeting = msgspec.json.decode(encode(result), type=_Greeting)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UpstreamError(f"the server's handshake is malformed: {error}") from None
    connection.capabilities = greeting.capabilities or {}
    connection.instructions = greeting.instructions or None
    return greeting


def _transport(endpoint: Endpoint) -> Transport:
    if endpoint.launch.builtin:
        from pkgutil import resolve_name

        make: TransportMaker = resolve_name(BUILTIN_SERVERS[endpoint.launch.builtin])
        return make(endpoint)
    if endpoint.launch.url:
        from pinfold_runtime.upstream.remote import remote_transport

        return remote_transport(endpoint)
    from pinfold_runtime.upstream.stdio import StdioTransport

    return StdioTransport(endpoint)
