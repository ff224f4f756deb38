"""JSON-RPC with one server: ids, open requests, progress and cancellation."""

import asyncio
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Raw

from pinfold_runtime.core.policy import Launch
from pinfold_runtime.core.values import Json, visible
from pinfold_runtime.host.placeholders import fill_text
from pinfold_runtime.upstream.transport import Endpoint, NotRun, Transport, UpstreamError
from pinfold_runtime.wire import messages, protocol
from pinfold_runtime.wire.allocator import LARGE_BYTES, keep_freed_memory
from pinfold_runtime.wire.messages import (
    Message,
    RequestId,
    Result,
    RpcError,
    without_half_characters,
)

log = logging.getLogger("pinfold")

_MAX_SERVER_REQUESTS = 64
_MAX_STRAY_REPORTS = 20
_ANSWER_START = rb'\s*\{\s*(?:"(?:jsonrpc|id)"\s*:[^,]*,\s*)*"(?:result|error)"'


class Observer(Protocol):
    """Whoever is waiting on a request, and so should hear what the server says meanwhile."""

    def notified(self, method: str, params: Json) -> None: ...

    async def asked(self, method: str, params: Json) -> Json: ...


class Connection:
    def __init__(self, endpoint: Endpoint, transport: Transport) -> None:
        self.endpoint = endpoint
        self.transport = transport
        self.version: str | None = None
        self.tools: dict[str, Json] = {}
        self.capabilities: Json = {}
        self.instructions: str | None = None
        self.on_notification: Callable[[str, Json], None] = lambda method, params: None
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[UpstreamError] = self._loop.create_future()
        self._open: dict[
            RequestId, tuple[Callable[[Result | Exception], None], Observer | None]
        ] = {}
        self._answering: dict[RequestId, asyncio.Task[None]] = {}
        self._last_id = 0
        self._strays = 0
        self._log_level: str | None = None
        self.acknowledged = asyncio.Event()  # of the last `subscriptions/listen`
        self._modern_meta = {
            protocol.META_VERSION: protocol.MODERN,
            protocol.META_CLIENT: protocol.IDENTITY,
            protocol.META_CAPABILITIES: client_capabilities(endpoint.launch, modern=True),
        }

    @property
    def is_modern(self) -> bool:
        return self.version == protocol.MODERN

    def send(
        self,
        method: str,
        params: Json,
        on_answer: Callable[[Result | Exception], None],
        observer: Observer | None = None,
        meta: Json | None = None,
    ) -> int:
        """`on_answer` gets the result, an RpcError or an UpstreamError, unless it is abandoned."""
        request_id = self._last_id = self._last_id + 1
        if meta and "progressToken" in meta:
            meta = {**meta, "progressToken": request_id}
        if self.version == protocol.MODERN and method != "initialize":
            meta = {**meta, **self._modern_meta} if meta else self._modern_meta
        self._open[request_id] = (on_answer, observer)
        sent = {**params, "_meta": meta} if meta else params
        self.transport.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": sent})
        return request_id

    def abandon(self, request_id: int) -> None:
        if self._open.pop(request_id, None):
            self.notify("notifications/cancelled", {"requestId": request_id})

    async def request(
        self, method: str, params: Json, observer: Observer | None = None, meta: Json | None = None
    ) -> Result:
        """Raises RpcError or UpstreamError. Cancelling the task cancels the request."""
        if self.ended.done():
            raise NotRun(self.ended.result().message, self.ended.result().help)
        answer: asyncio.Future[Result] = self._loop.create_future()
        request_id = self.send(method, params, partial(settle, answer), observer, meta)
        try:
            return await answer
        finally:
            if method != "initialize":  # which may not be cancelled
                self.abandon(request_id)

    def notify(self, method: str, params: Json | None = None) -> None:
        if not self.ended.done():
            self.transport.send(messages.notification(method, params))

    def request_and_forget(self, method: str, params: Json) -> None:
        if not self.ended.done():
            self.send(method, params, lambda _: None)

    def want_logs(self, level: str) -> None:
        """A legacy server has one level for all its calls."""
        if level != self._log_level:
            self._log_level = level
            self.request_and_forget("logging/setLevel", {"level": level})

    def roots(self) -> Json:
        """From the policy, whoever is connected: a client's roots could widen what it serves."""
        endpoint = self.endpoint
        roots = [fill_text(root, endpoint.host, endpoint.agent) for root in endpoint.launch.roots]
        return {"roots": [{"uri": r if "://" in r else Path(r).absolute().as_uri()} for r in roots]}

    def quote(self, error: RpcError) -> str:
        """The server's words, fit to be stored and shown."""
        return self.endpoint.mask().text(error.message)[:300]

    async def close(self) -> None:
        self.closed(UpstreamError("the connection to the server was closed"))
        await self.transport.close()

    def received(self, frame: bytes, cause: RequestId | None = None) -> None:
        if len(frame) > LARGE_BYTES:
            keep_freed_memory()
        # Results pass through unparsed, so they must hold no line break and no broken UTF-8.
        if b"\r" in frame or b"\n" in frame:
            frame = frame.replace(b"\r", b" ").replace(b"\n", b" ")
        if not frame.isascii():
            frame = frame.decode("utf-8-sig", "replace").encode()
        self._parse(frame, cause)

    def failed(self, request_id: RequestId, error: UpstreamError) -> None:
        self._settle(request_id, error)

    def closed(self, error: UpstreamError) -> None:
        if not self.ended.done():
            self.ended.set_result(error)
            for request_id in list(self._open):
                self._settle(request_id, error)
            for task in self._answering.values():
                task.cancel()

    def _parse(self, frame: bytes | Raw, cause: RequestId | None) -> None:
        try:
            message = messages.decode(frame)
        except RpcError as error:
            if (mended := without_half_characters(bytes(frame))) != bytes(frame):
                self._parse(mended, cause)
            else:
                self._unreadable(mended, error)
            return
        if isinstance(message, list):
            for item in () if isinstance(frame, Raw) else message:
                self._parse(item, cause)
        elif message.jsonrpc or message.result is not None or message.error is not None:
            self._dispatch(message, cause)
        else:  # a log line in JSON, which may have an `id` or a `method` of its own
            self._ignore(bytes(frame))

    def _dispatch(self, message: Message, cause: RequestId | None) -> None:
        if message.method is None:
            if message.error is not None:
                answered = cause if message.id is None else message.id
                self._settle(answered, RpcError.from_json(message.error))
            elif message.result is not None:
                self._settle(message.id, message.result)
            else:
                self._settle(message.id, UpstreamError("its answer has no result and no error"))
        elif message.id is None:
            self._notified(message.method, message.params or {}, cause)
        elif len(self._answering) < _MAX_SERVER_REQUESTS and message.id not in self._answering:
            answering = self._answer(message.id, message, self._observer(cause))
            self._answering[message.id] = self._loop.create_task(answering)

    def _settle(self, request_id: RequestId | None, answer: Result | Exception) -> None:
        if request_id is not None and (waiting := self._open.pop(request_id, None)):
            waiting[0](answer)

    def _unreadable(self, frame: bytes, error: RpcError) -> None:
        if b'"method"' not in frame[:100] or re.match(_ANSWER_START, frame[:100]):
            problem = UpstreamError(f"its answer cannot be read. {error.message}")
            self._settle(messages.id_of_unreadable(frame), problem)
        self._ignore(frame)

    def _ignore(self, frame: bytes) -> None:
        self._strays += 1
        if self._strays <= _MAX_STRAY_REPORTS and frame.strip():
            shown = visible(self.endpoint.mask().text(frame.decode(errors="replace"))[:300])
            log.warning("%s: ignored output that is not MCP: %s", self.endpoint.name, shown)

    def _observer(self, cause: RequestId | None) -> Observer | None:
        """A server with one stream does not say which call it means, so only one may be open."""
        if cause is not None:
            return self._open[cause][1] if cause in self._open else None
        waiting = (observer for _, observer in self._open.values() if observer)
        first = next(waiting, None)
        return first if next(waiting, None) is None else None

    def _notified(self, method: str, params: Json, cause: RequestId | None) -> None:
        if method == "notifications/progress":
            token = params.get("progressToken")
            if isinstance(token, int) and (observer := self._observer(token)):
                observer.notified(method, params)
        elif method == "notifications/subscriptions/acknowledged":
            self.acknowledged.set()
        elif method == "notifications/cancelled":
            request_id = params.get("requestId")
            if isinstance(request_id, (int, str)) and request_id in self._answering:
                self._answering[request_id].cancel()
        elif method == "notifications/message" and (observer := self._observer(cause)):
            observer.notified(method, params)
        else:
            self.on_notification(method, params)

    async def _answer(self, asked: RequestId, message: Message, observer: Observer | None) -> None:
        answer: Result | RpcError
        try:
            if message.method == "ping":
                answer = {}
            elif message.method == "roots/list" and offers_roots(self.endpoint.launch):
                answer = self.roots()
            elif observer and message.method:
                answer = await observer.asked(message.method, message.params or {})
            else:
                answer = RpcError(protocol.METHOD_NOT_FOUND, "Method not found")
        except RpcError as error:
            answer = error
        finally:
            del self._answering[asked]
        if not self.ended.done():
            self.transport.send(messages.response(asked, answer))


def settle(future: asyncio.Future[Result], ending: Result | BaseException | None) -> None:
    if future.done():
        return
    if ending is None:
        future.cancel()
    elif isinstance(ending, BaseException):
        future.set_exception(ending)
    else:
        future.set_result(ending)


def offers_roots(launch: Launch) -> bool:
    return bool(launch.roots) or "roots" in launch.client_features


def client_capabilities(launch: Launch, modern: bool) -> Json:
    """The same for every caller, because some servers list other tools to other clients."""
    features = launch.client_features
    capabilities: Json = {name: {} for name in ("elicitation", "sampling") if name in features}
    if offers_roots(launch):
        capabilities["roots"] = {}
    if modern and "tasks" in features:
        capabilities["extensions"] = {protocol.TASKS_EXTENSION: {}}
    return capabilities
