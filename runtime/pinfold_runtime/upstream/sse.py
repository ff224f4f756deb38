"""The older HTTP+SSE transport: one stream from the server, and a POST for each message to it."""

import asyncio

from yarl import URL

from pinfold_runtime.core.values import Json
from pinfold_runtime.upstream.link import Link, as_upstream_error, status_error
from pinfold_runtime.upstream.transport import Endpoint, NotRun, Peer, UpstreamError
from pinfold_runtime.wire.events import EventParser
from pinfold_runtime.wire.messages import encode

_ENDPOINT_SECONDS = 30
_OTHER_TRANSPORT = "check the server's URL; it may need `transport: http`"


class SseTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._link: Link | None = None
        self._greeting: asyncio.Task[None] | None = None

    async def open(self, peer: Peer) -> None:
        self._peer = peer
        self._link = Link(self._endpoint, peer)
        self._inbox: asyncio.Future[URL] = asyncio.get_running_loop().create_future()
        self._link.spawn(self._listen(self._link))
        try:
            await asyncio.wait_for(self._inbox, _ENDPOINT_SECONDS)
        except TimeoutError:
            raise UpstreamError("the server names no endpoint", _OTHER_TRANSPORT) from None

    def send(self, message: Json) -> None:
        if self._link:
            posting = self._link.spawn(self._post(self._link, message, self._greeting))
            if message.get("method") == "notifications/initialized":
                self._greeting = posting

    async def close(self) -> None:
        link, self._link = self._link, None
        if link:
            await link.close()

    async def _listen(self, link: Link) -> None:
        try:
            await self._read_stream(link)
            ended = UpstreamError("the server closed its event stream")
        except Exception as error:  # whatever went wrong, no call may wait for ever
            ended = as_upstream_error(error)
        if self._inbox.done():
            self._peer.closed(ended)
        else:
            self._inbox.set_exception(ended)

    async def _read_stream(self, link: Link) -> None:
        async with await link.request("GET", {"accept": "text/event-stream"}) as response:
            if response.status != 200:
                raise status_error(response.status, "http")
            if response.content_type != "text/event-stream":
                raise UpstreamError("the server's reply is no event stream", _OTHER_TRANSPORT)
            parser = EventParser(self._endpoint.max_message_bytes)
            while chunk := await response.content.readany():
                for event in parser.feed(chunk):
                    if event.kind == b"endpoint" and not self._inbox.done():
                        address = event.data.decode(errors="replace")
                        self._inbox.set_result(link.within_origin(response.url, address))
                    else:
                        link.deliver(event, None)

    async def _post(self, link: Link, message: Json, after: asyncio.Task[None] | None) -> None:
        request_id = message.get("id") if "method" in message else None
        try:
            if after and not after.done():
                await asyncio.wait([after])
            headers, url = {"content-type": "application/json"}, self._inbox.result()
            async with await link.request("POST", headers, encode(message), url) as response:
                body = await link.refusal_body(response)
            if response.status in (404, 410):
                if request_id is not None:
                    self._peer.failed(request_id, NotRun("the server has ended the session"))
                self._peer.closed(UpstreamError("the server has ended the session"))
            elif response.status >= 300 and request_id is not None:
                link.deliver_refusal(body, request_id)
                raise status_error(response.status, "http")
        except Exception as error:  # whatever went wrong, no call may wait for ever
            if request_id is not None:
                self._peer.failed(request_id, as_upstream_error(error))
