"""Newline framing with a size limit: a line past it fails alone, in bounded memory."""

import asyncio
from collections.abc import Callable

import msgspec

from pinfold_runtime.wire.turns import defer, take_turn

_KEPT_OF_EACH_END = 512

_encode_lines = msgspec.json.Encoder().encode_lines


class LineReader(asyncio.Protocol):
    def __init__(
        self,
        limit: int,
        on_line: Callable[[bytes], object],
        on_too_long: Callable[[bytes], object],
        on_end: Callable[[], object],
        take_turn: Callable[[Callable[[bytes], None], bytes], None] = take_turn,
    ) -> None:
        """`on_too_long` gets only the two ends of the line."""
        self._limit = limit
        self._on_line = on_line
        self._on_too_long = on_too_long
        self._on_end = on_end
        self._take_turn = take_turn
        self._pieces: list[bytes] = []
        self._size = 0

    def data_received(self, data: bytes) -> None:
        self._take_turn(self._split, data)

    def _split(self, data: bytes) -> None:
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            if self._size or end - start > self._limit:
                self._keep(data[start:end])
                self._end_line()
            elif end > start:
                self._on_line(data[start:end])
            start = end + 1
        if start < len(data):
            self._keep(data[start:])

    def connection_lost(self, exc: Exception | None) -> None:
        if self._size:
            self._end_line()
        self._on_end()

    def _keep(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self._size > self._limit:
            kept = b"".join(self._pieces)
            if len(kept) > 2 * _KEPT_OF_EACH_END:
                kept = kept[:_KEPT_OF_EACH_END] + kept[-_KEPT_OF_EACH_END:]
            self._pieces = [kept]

    def _end_line(self) -> None:
        line, size = b"".join(self._pieces), self._size
        self._pieces, self._size = [], 0
        (self._on_too_long if size > self._limit else self._on_line)(line)


class LineWriter:
    """Waking the reader is what costs, so a turn's messages go out together."""

    def __init__(self, transport: asyncio.WriteTransport) -> None:
        self._transport = transport
        self._waiting: list[bytes] = []

    def write(self, message: object) -> None:
        self._waiting.append(_encode_lines((message,)))
        if len(self._waiting) == 1:
            defer(self.flush)

    def flush(self) -> None:
        lines, self._waiting = self._waiting, []
        if lines and not self._transport.is_closing():
            self._transport.write(b"".join(lines))
