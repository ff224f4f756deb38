"""Asking one server, in either generation, to tell of changes to its lists and resources."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable

from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.upstream.connection import Connection
from pinfold_runtime.upstream.transport import UpstreamError
from pinfold_runtime.wire.messages import RpcError

_ACKNOWLEDGE_SECONDS = 1.0
_REOPEN_SECONDS = 5.0


class Subscription:
    def __init__(self, enforcer: Enforcer) -> None:
        self._enforcer = enforcer
        self._uris: Counter[str] = Counter()
        self._connection: Connection | None = None
        self._stream: asyncio.Task[None] | None = None

    async def attach(self, connection: Connection, on_gap: Callable[[], None]) -> None:
        """`on_gap` is called when a change may have gone unheard."""
        self._connection, self._on_gap = connection, on_gap
        if connection.is_modern:
            await self._listen(connection)
            return
        for uri in list(self._uris):
            await self._tell(connection, "resources/subscribe", uri)

    def inherit(self, predecessor: "Subscription") -> None:
        self._uris = predecessor._uris

    def detach(self) -> None:
        if self._stream:
            self._stream.cancel()
        self._connection = self._stream = None

    async def add(self, uri: str) -> None:
        self._uris[uri] += 1
        if self._uris[uri] == 1:
            await self._update("resources/subscribe", uri)

    def remove(self, uri: str) -> None:
        self._uris[uri] -= 1
        if self._uris[uri] <= 0:
            del self._uris[uri]
            self._enforcer.spawn(self._update("resources/unsubscribe", uri))

    async def _update(self, method: str, uri: str) -> None:
        if connection := self._connection:
            await (
                self._listen(connection)
                if connection.is_modern
                else self._tell(connection, method, uri)
            )

    async def _tell(self, connection: Connection, method: str, uri: str) -> None:
        with contextlib.suppress(RpcError, UpstreamError):
            await connection.request(method, {"uri": uri})

    async def _listen(self, connection: Connection) -> None:
        """The new stream is open before the old one closes, so that nothing falls between."""
        wanted: Json = {
            f"{kind}ListChanged": True
            for kind in ("tools", "prompts", "resources")
            if kind in connection.capabilities
        }
        if self._uris:
            wanted["resourceSubscriptions"] = sorted(self._uris)
        connection.acknowledged.clear()
        old, self._stream = self._stream, self._enforcer.spawn(self._keep_open(connection, wanted))
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(connection.acknowledged.wait(), _ACKNOWLEDGE_SECONDS)
        finally:
            if old:
                old.cancel()

    async def _keep_open(self, connection: Connection, wanted: Json) -> None:
        while not connection.ended.done():
            try:
                await connection.request("subscriptions/listen", {"notifications": wanted})
            except RpcError:  # it has nothing to tell; `recheck` still catches a change
                connection.acknowledged.set()
                return
            except UpstreamError:
                pass
            connection.acknowledged.set()
            await asyncio.sleep(_REOPEN_SECONDS)
            self._enforcer.loop.call_later(_ACKNOWLEDGE_SECONDS, self._on_gap)
