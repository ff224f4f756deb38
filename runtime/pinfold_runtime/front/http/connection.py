"""uvicorn's connection, with the bounds that it lacks and a quick way to hear of a hang-up."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, cast

import httptools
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

    _again: tuple[bytes, int] | None = None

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
        while self._again:
            (head, body_start), self._again = self._again, None
            super().data_received(data := head + data[body_start:])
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
        if self.cycle:
            self.cycle.transport = cast(asyncio.Transport, self.output)

    def _should_upgrade(self) -> bool:
        return any(name == b"upgrade" for name, _ in self.headers)

    def handle_websocket_upgrade(self) -> None:
        """Read the request again without its offer to upgrade, at which the parser drops the body.

        Java's client offers HTTP/2 in this way. uvicorn calls this while it handles the parser's
        exception, which says where the body starts.
        """
        body_start = cast(Exception, sys.exception()).args[0]
        start = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        kept = b"".join(b"%b: %b\r\n" % pair for pair in self.headers if pair[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self._again = start + kept + b"\r\n", body_start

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
