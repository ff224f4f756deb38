"""uvicorn's connection, with the bounds that it lacks and a quick way to hear of a hang-up."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEAD_BYTES = 64 << 10
_HEAD_SECONDS = 20
_STALL_SECONDS = 60


class Output:
    """uvicorn writes a head and its body apart, which costs a packet and wakes the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.holds_next = False
        self.close, self.is_closing = transport.close, transport.is_closing
        self._transport = transport
        self._held = b""

    def write(self, data: bytes) -> None:
        if self.holds_next:
            self._held, self.holds_next = data, False
        elif self._held:
            held, self._held = self._held, b""
            self._transport.writelines((held, data))
        else:
            self._transport.write(data)


class Connection(HttpToolsProtocol):
    """The application finds it in `scope["state"]["connection"]`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.app_state = {"connection": self}
        self.counted_in: set[Connection] | None = None  # the connections of its latest caller
        self.on_lost: Callable[[], None] | None = None
        self._head_bytes: int | None = 0  # None once a request's head is complete
        self._waited = self._unsent = 0

    @property
    def has_whole_body(self) -> bool:
        """Whether the request in hand can be read without waiting."""
        return not (self.cycle.more_body or self.pipeline)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.output = Output(transport)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The request's headers are too long.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = self._waited = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()
        self.cycle.transport = cast(asyncio.Transport, self.output)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.app_state = {}
        if self.counted_in is not None:
            self.counted_in.discard(self)
        if self.on_lost:
            self.on_lost()

    def tick(self) -> None:
        """Once a second: drop a client that dawdles over its headers, or has stopped reading."""
        unsent = self.transport.get_write_buffer_size()
        is_stalled = 0 < self._unsent <= unsent
        self._unsent = unsent
        self._waited = self._waited + 1 if is_stalled or self._head_bytes is not None else 0
        if self._waited > (_STALL_SECONDS if is_stalled else _HEAD_SECONDS):
            self.transport.abort()
