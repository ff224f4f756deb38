"""Streamable HTTP towards a server, in both generations."""

import asyncio
import contextlib

import aiohttp
import msgspec

from pinfold_runtime.core.values import Json
from pinfold_runtime.upstream.link import FAILURES, Link, as_upstream_error, status_error
from pinfold_runtime.upstream.network import NETWORK_ERRORS, read_body
from pinfold_runtime.upstream.transport import Endpoint, NeedsSignIn, NotRun, Peer, UpstreamError
from pinfold_runtime.wire import headers as names
from pinfold_runtime.wire.events import EventParser
from pinfold_runtime.wire.messages import RequestId, encode, notification
from pinfold_runtime.wire.protocol import MODERN

_EVENTS = "text/event-stream"
_POST_HEADERS = {"content-type": "application/json", "accept": f"application/json, {_EVENTS}"}
_MAY_HAVE_CHANGED = encode(notification("notifications/tools/list_changed"))

_MAX_FRUITLESS_RESUMES = 5
_LONGEST_PAUSE_SECONDS = 60.0
_COURTESY_SECONDS = 2.0  # for what is only polite: a cancellation, the end of a session
_NOTICE_SECONDS = 30.0
_LISTENER_HEAD_START_SECONDS = 0.25


class SessionLost(NotRun):
    """The server has forgotten the session. It did not run the request."""


class _Envelope(msgspec.Struct):
    id: RequestId | None = None
    method: str | None = None


class StreamableTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._link: Link | None = None
        self._session_id: str | None = None
        self._calls: dict[RequestId, asyncio.Task[None]] = {}
        self._greeting: asyncio.Task[None] | None = None
        self._farewells: set[asyncio.Task[None]] = set()

    async def open(self, peer: Peer) -> None:
        self._peer = peer
        self._link = Link(self._endpoint, peer)

    def use_key(self, key: str) -> None:
        if self._link:
            self._link.headers["authorization"] = f"Bearer {key}"

    def send(self, message: Json) -> None:
        link, method = self._link, message.get("method")
        if link is None:
            return
        if method and "id" in message:
            self._calls[message["id"]] = link.spawn(self._call(link, message))
        elif method == "notifications/initialized":
            self._greeting = link.spawn(self._greet(link, message))
        elif method == "notifications/cancelled":
            self._cancel(link, message)
        else:
            link.spawn(self._tell(link, message))

    async def close(self) -> None:
        link, self._link = self._link, None
        if link is None:
            return
        try:
            with contextlib.suppress(*FAILURES):
                async with asyncio.timeout(_COURTESY_SECONDS):
                    await asyncio.gather(*self._farewells)
                    await link.stop_tasks()
                    if self._session_id:
                        (await link.request("DELETE", self._session_headers())).close()
        finally:
            await link.close()

    async def _call(self, link: Link, message: Json) -> None:
        request_id = message["id"]
        try:
            if self._greeting and not self._greeting.done():
                await asyncio.wait([self._greeting])
            async with await self._post(link, message) as response:
                await self._read_answer(link, response, message)
        except Exception as error:  # whatever went wrong, the call must not wait for ever
            self._peer.failed(request_id, as_upstream_error(error))
            # Whatever comes back at that address is checked afresh, but open calls may finish.
            is_down = isinstance(error, (aiohttp.ClientConnectorError, NeedsSignIn))
            if is_down and len(self._calls) == 1:
                self._peer.closed(as_upstream_error(error))
            elif isinstance(error, SessionLost):  # other open requests may have run
                self._peer.closed(UpstreamError(error.message))
        finally:
            if self._calls.get(request_id) is asyncio.current_task():
                del self._calls[request_id]

    async def _post(self, link: Link, message: Json) -> aiohttp.ClientResponse:
        params = message.get("params") or {}
        headers = _POST_HEADERS | self._session_headers()
        if isinstance(version := names.declared_version(params), str):
            is_call = message["method"] == "tools/call"
            tool = self._peer.tools.get(str(params.get("name"))) if is_call else None
            headers |= {names.VERSION: version, **names.mirror(message["method"], params, tool)}
        if isinstance(meta := params.get("_meta"), dict):
            headers |= names.trace_context(meta)
        return await link.request("POST", headers, encode(message))

    def _session_headers(self) -> dict[str, str]:
        headers = {names.VERSION: self._peer.version} if self._peer.version else {}
        if self._session_id:
            headers[names.SESSION] = self._session_id
        return headers

    async def _read_answer(
        self, link: Link, response: aiohttp.ClientResponse, message: Json
    ) -> None:
        request_id = message["id"]
        if response.status >= 300:
            body = await link.refusal_body(response)
            self._check_session(response.status, body)
            link.deliver_refusal(body, request_id)
            raise status_error(response.status, "sse")
        if message["method"] == "initialize":
            self._session_id = response.headers.get(names.SESSION)
        kind = response.headers.get("content-type", "").lower()
        if kind.startswith(_EVENTS):
            await self._follow(link, response, request_id)
        elif kind.startswith("application/json"):
            body = await read_body(response, self._endpoint.max_message_bytes)
            self._peer.received(body, request_id)
            self._peer.failed(request_id, UpstreamError("the server's reply holds no answer"))
        else:
            raise UpstreamError(
                "the server's reply is neither JSON nor an event stream",
                "check that the URL is the server's MCP endpoint, and not a web or login page",
            )

    def _check_session(self, status: int, body: bytes) -> None:
        # The specification says 404, yet servers that follow the SDKs' examples say 400.
        if self._session_id and (
            status == 404 or (status == 400 and b"session id" in body.lower())
        ):
            self._session_id = None
            raise SessionLost("the server has ended the session")

    async def _follow(self, link: Link, response: aiohttp.ClientResponse, call: RequestId) -> None:
        """Read a request's stream up to its answer, resuming it where the server allows."""
        parser = EventParser(self._endpoint.max_message_bytes)
        if await self._read_events(link, response, parser, call):
            return
        fruitless = 0
        while (
            parser.last_id and self._peer.version != MODERN and fruitless < _MAX_FRUITLESS_RESUMES
        ):
            await asyncio.sleep(_pause(parser, fruitless))
            fruitless += 1
            with contextlib.suppress(*NETWORK_ERRORS):
                async with await self._get_stream(link, parser) as resumed:
                    if 400 <= resumed.status < 500:
                        break
                    if _is_stream(resumed):
                        if await self._read_events(link, resumed, parser, call):
                            return
                        fruitless = 0
        raise UpstreamError("the server ended its stream without an answer")

    async def _read_events(
        self,
        link: Link,
        response: aiohttp.ClientResponse,
        parser: EventParser,
        call: RequestId | None,
    ) -> bool:
        """Deliver events until the stream ends. True if `call` was answered."""
        parser.restart()
        answered = False
        with contextlib.suppress(*NETWORK_ERRORS):
            while not answered and (chunk := await response.content.readany()):
                for event in parser.feed(chunk):
                    link.deliver(event, call)
                    answered |= call is not None and (event.too_long or _answers(event.data, call))
            if not response.content.is_eof():  # its connection can be reused once it ends
                async with asyncio.timeout(_COURTESY_SECONDS):
                    await response.content.wait_eof()
        return answered

    async def _get_stream(self, link: Link, parser: EventParser) -> aiohttp.ClientResponse:
        headers = {"accept": _EVENTS, **self._session_headers()}
        if parser.last_id:
            headers["last-event-id"] = parser.last_id.decode(errors="replace")
        return await link.request("GET", headers)

    async def _tell(self, link: Link, message: Json) -> None:
        """Send what has no answer. If the server is gone, the next call finds out."""
        with contextlib.suppress(*FAILURES):
            async with (
                asyncio.timeout(_NOTICE_SECONDS),
                await self._post(link, message) as response,
            ):
                await link.refusal_body(response)

    def _cancel(self, link: Link, message: Json) -> None:
        call = self._calls.get(message["params"]["requestId"])
        if call is None:
            return
        if self._peer.version == MODERN:
            call.cancel()  # closing the stream is the signal
            return
        farewell = link.spawn(self._tell(link, message))
        self._farewells.add(farewell)
        farewell.add_done_callback(self._farewells.discard)
        farewell.add_done_callback(lambda _: call.cancel())

    async def _greet(self, link: Link, message: Json) -> None:
        """Later requests wait for this: on other connections they could overtake it."""
        await self._tell(link, message)
        listening = asyncio.Event()
        link.spawn(self._listen(link, listening))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(listening.wait(), _LISTENER_HEAD_START_SECONDS)

    async def _listen(self, link: Link, listening: asyncio.Event) -> None:
        """Hold the stream on which an older server says what belongs to no request."""
        parser = EventParser(self._endpoint.max_message_bytes)
        clock, failures, has_listened = asyncio.get_running_loop().time, 0, False
        while True:
            began = clock()
            with contextlib.suppress(*FAILURES):
                async with await self._get_stream(link, parser) as response:
                    listening.set()
                    if _is_stream(response):
                        if has_listened and not parser.last_id:
                            self._peer.received(_MAY_HAVE_CHANGED)
                        has_listened = True
                        await self._read_events(link, response, parser, None)
                    elif has_listened and response.status in (400, 404):
                        self._peer.closed(UpstreamError("the server has ended the session"))
                        return
                    elif response.status < 500 and response.status not in (409, 429):
                        return  # it offers none
            listening.set()
            failures = 0 if clock() - began > _LONGEST_PAUSE_SECONDS / 4 else failures + 1
            await asyncio.sleep(_pause(parser, failures))


def _is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.content_type == _EVENTS


def _pause(parser: EventParser, failures: int) -> float:
    base = 0.5 if parser.retry_seconds is None else max(parser.retry_seconds, 0.05)
    return max(base, min(base * (1 << min(failures, 12)), _LONGEST_PAUSE_SECONDS))


def _answers(frame: bytes, call: RequestId) -> bool:
    try:
        envelope = msgspec.json.decode(frame, type=_Envelope)
    except (ValueError, RecursionError):
        return False
    return envelope.method is None and envelope.id == call
