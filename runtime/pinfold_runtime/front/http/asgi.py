"""One HTTP request and its response, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pinfold_runtime.front.http.connection import Connection
from pinfold_runtime.wire import messages
from pinfold_runtime.wire.messages import RequestId, RpcError
from pinfold_runtime.wire.protocol import INVALID_REQUEST

Header = tuple[bytes, bytes]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

JSON = (b"content-type", b"application/json")
CLOSE = (b"connection", b"close")

_EVENT_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)
_BODY_SECONDS = 300


class HttpError(Exception):
    """A refusal that is sent as an HTTP status, with a JSON-RPC error for its body."""

    def __init__(
        self,
        status: int,
        error: str | RpcError,
        headers: Sequence[Header] = (),
        request_id: RequestId | None = None,
    ) -> None:
        self.status = status
        self.error = RpcError(INVALID_REQUEST, error) if isinstance(error, str) else error
        self.headers = headers
        self.request_id = request_id

    def body(self) -> bytes:
        return messages.encode(messages.response(self.request_id, self.error))


def too_many(what: str) -> HttpError:
    return HttpError(429, f"This agent has too many {what}.", [(b"retry-after", b"1"), CLOSE])


class Http:
    status = 0
    extra_headers: Sequence[Header] = ()  # for its response, whichever kind that is

    def __init__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.query: bytes = scope["query_string"]
        self.connection: Connection = scope["state"]["connection"]
        self.headers = _by_name(scope["headers"])
        self._receive, self._send = receive, send

    def origin(self) -> dict[str, str]:
        """Where it came from. Anyone can write `forwarded_for`, so it is only ever recorded."""
        origin = {"address": self.connection.client[0] if self.connection.client else "unknown"}
        if forwarded := self.headers.get("x-forwarded-for"):
            origin["forwarded_for"] = forwarded[-200:]
        return origin

    async def read_body(self, limit: int, take: Callable[[int], None]) -> bytes:
        """`take` is told of each piece of a body that comes in several, and may refuse it."""
        if int(self.headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        if "content-length" in self.headers and self.connection.has_whole_body:
            body: bytes = (await self._receive()).get("body", b"")
            return body
        pieces, size = [], 0
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while (event := await self._receive())["type"] == "http.request":
                    pieces.append(event["body"])
                    if (size := size + len(event["body"])) > limit:
                        raise _too_large(limit)
                    take(len(event["body"]))
                    if not event["more_body"]:
                        return b"".join(pieces)
        except TimeoutError:
            pass
        raise HttpError(408, "The body did not arrive.", [CLOSE])

    async def respond(self, status: int, body: bytes = b"", headers: Sequence[Header] = ()) -> None:
        self.status = status
        headers = [*headers, *self.extra_headers, (b"content-length", b"%d" % len(body))]
        self.connection.output.holds_next = self.method != "HEAD"
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})

    async def start_events(self) -> None:
        self.status = 200
        headers = [*self.extra_headers, *_EVENT_HEADERS]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    async def write(self, data: bytes, is_last: bool) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})


def _by_name(raw: list[Header]) -> dict[str, str]:
    """A repeated header is joined, as HTTP says, and so matches neither of its values."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _too_large(limit: int) -> HttpError:
    return HttpError(413, f"The message is over the limit of {limit:,} bytes.")
