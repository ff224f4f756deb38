"""What the gate sends for one HTTP request: one JSON body, or events as they come."""

import asyncio
from collections.abc import Sequence

from msgspec import Raw

from pinfold_runtime.core.values import Json
from pinfold_runtime.front.http.asgi import JSON, Http, HttpError
from pinfold_runtime.front.http.identity import Identity
from pinfold_runtime.gate.request import Request
from pinfold_runtime.gate.session import Session
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.events import KEEP_ALIVE, encode_event
from pinfold_runtime.wire.messages import Message, encode

_KEEP_ALIVE_SECONDS = 15
_BACKLOG_BYTES = 4 << 20
_MODERN_STATUS = {
    protocol.METHOD_NOT_FOUND: 404,
    protocol.HEADER_MISMATCH: 400,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
}


class Reply:
    """It stays among `open_replies` until its requests end, even if its client has hung up."""

    requests: Sequence[Request] = ()
    is_standing = False  # a stream of notifications, which no answer will end
    is_modern = False
    status = 200
    _is_over = _is_abandoned = _has_events = False
    _last: bytes | None = None
    _refusal: HttpError | None = None
    _waiter: asyncio.Future[None] | None = None
    _backlog = _quiet_seconds = 0

    def __init__(
        self, http: Http, identity: Identity, open_replies: set["Reply"], calls: int = 0
    ) -> None:
        self.identity = identity
        self.calls = calls  # towards its caller's limit
        self._http = http
        self._events: list[bytes] = []
        self._open_replies = open_replies
        open_replies.add(self)
        http.connection.on_lost = self._client_left

    @property
    def is_heard(self) -> bool:
        return not (self._is_over or self._is_abandoned)

    def start(self, session: Session, message: Message | list[Raw]) -> None:
        if not self._is_over:
            self.requests = session.receive(message, self.push)
            if self.is_modern and not self.requests and self.status == 200:
                self.status = 400  # refused for its form, before any handler

    def push(self, message: Json | None) -> None:
        """The gate's `Stream`. The last message of a batch is a list."""
        if self._is_over:
            return
        if message is None or "method" not in message:
            self._end(message)
        elif self._is_abandoned or not self._takes_events():
            if "id" in message:  # a question that nobody will see
                asyncio.get_running_loop().call_soon(self.cut)
        elif self._backlog < _BACKLOG_BYTES or "id" in message or is_list_change(message):
            self._add(encode_event(encode(message)))

    def cut(self, refusal: HttpError | None = None) -> None:
        """Cancel its requests, and send nothing more of theirs."""
        if not self._is_over:
            self._events, self._refusal = [], refusal
            if refusal and len(self.requests) == 1:
                refusal.request_id = self.requests[0].id
            self._end(None)
            for request in self.requests:
                request.cancel()

    def tick(self) -> None:
        """Once a second."""
        self._quiet_seconds += 1
        if self._is_abandoned:
            self._cancel_if_held()
        elif self._quiet_seconds >= _KEEP_ALIVE_SECONDS and self._takes_events():
            self._add(KEEP_ALIVE)  # or proxies would cut a long call

    def open_stream(self) -> None:
        self.is_standing = True
        self._add(KEEP_ALIVE)

    async def deliver(self) -> None:
        http = self._http
        if http.connection.transport.is_closing():
            self._client_left()
        try:
            if not (self._is_over or self._has_events or self._is_abandoned):
                await self._news()
            if self._refusal:
                raise self._refusal
            if self._last is not None and not self._has_events:
                await http.respond(self.status, self._last, (JSON,))
            elif not (self.requests or self._has_events):
                await http.respond(202)
            else:
                await self._stream()
        finally:
            if http.connection.on_lost == self._client_left:
                http.connection.on_lost = None
            if self._is_over:
                self.requests = ()  # so that no cycle keeps a large result from being freed

    async def _stream(self) -> None:
        await self._http.start_events()
        while self.is_heard:
            if self._events:
                await self._http.write(self._take_events(), is_last=False)
            else:
                await self._news()
        last = self._refusal.body() if self._refusal and self.requests else self._last
        await self._http.write(self._take_events() + (encode_event(last) if last else b""), True)

    def _takes_events(self) -> bool:
        accepted = self._http.headers.get("accept", "*/*")
        return "text/event-stream" in accepted or "/*" in accepted

    def _add(self, event: bytes) -> None:
        self._events.append(event)
        self._backlog += len(event)
        self._has_events, self._quiet_seconds = True, 0
        self._wake()

    def _take_events(self) -> bytes:
        events, self._events, self._backlog = self._events, [], 0
        return b"".join(events)

    def _end(self, last: Json | None) -> None:
        if last is not None:
            self._last = encode(last)
            if "error" in last and last["id"] is None:
                self.status = 400
            elif "error" in last and self.is_modern:
                self.status = _MODERN_STATUS.get(last["error"]["code"], 200)
        self._is_over = True
        self._open_replies.discard(self)
        self._wake()

    def _client_left(self) -> None:
        """It cancels a modern request. An older one goes on, unless it waits for a person."""
        self._is_abandoned = True
        if self.is_modern or self.is_standing:
            self.cut()
        else:
            self._cancel_if_held()
            self._wake()

    def _cancel_if_held(self) -> None:
        if any(request.is_held for request in self.requests):
            self.cut()

    def _news(self) -> asyncio.Future[None]:
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


def is_list_change(message: Json) -> bool:
    return bool(message["method"].endswith("/list_changed"))
