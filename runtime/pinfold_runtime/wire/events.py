"""Server-sent events, with a size limit: an event past it fails alone, in bounded memory."""

from collections.abc import Iterator

from msgspec import Struct

KEEP_ALIVE = b":\n\n"

_KEPT_OF_EACH_END = 512
_BOM = b"\xef\xbb\xbf"


class Event(Struct):
    kind: bytes
    data: bytes
    too_long: bool = False  # then `data` holds only its two ends


def encode_event(message: bytes) -> bytes:
    """`message` is JSON without line breaks."""
    return b"event: message\ndata: %b\n\n" % message


class EventParser:
    def __init__(self, limit: int) -> None:
        self.last_id = b""
        self.retry_seconds: float | None = None
        self._limit = limit
        self.restart()

    def restart(self) -> None:
        """Forget a half-read event, but not where to resume."""
        self._id, self._kind = self.last_id, b""
        self._data: list[bytes] = []
        self._pieces: list[bytes] = []
        self._size = 0
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._keep(chunk[start:end])
            start = end + 1
            line, self._pieces = b"".join(self._pieces), []
            if line:
                self._read_field(line)
            elif event := self._end_event():
                yield event
        if start < len(chunk):
            self._keep(chunk[start:])

    def _keep(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self._size > self._limit:
            self._pieces = [_ends(b"".join(self._pieces))]

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(_BOM).partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
            self._size += 64  # so that endless empty lines reach the limit too
            if self._size > self._limit:
                self._data = [_ends(b"\n".join(self._data))]
        elif name == b"event":
            self._kind = value
        elif name == b"id" and b"\0" not in value:
            self._id = value
        elif name == b"retry" and value.isdigit() and len(value) < 10:
            self.retry_seconds = int(value) / 1000
        elif not self._data:
            self._size = 0  # comments alone never add up to an event

    def _end_event(self) -> Event | None:
        event = Event(self._kind or b"message", b"\n".join(self._data), self._size > self._limit)
        self.last_id, self._kind, self._data, self._size = self._id, b"", [], 0
        return event if event.data else None


def _ends(data: bytes) -> bytes:
    if len(data) <= 2 * _KEPT_OF_EACH_END:
        return data
    return data[:_KEPT_OF_EACH_END] + data[-_KEPT_OF_EACH_END:]
