"""HTTP requests to one server, with its credentials, which go to its origin and nowhere else."""

import asyncio
import contextlib
import re
from collections.abc import Coroutine
from http.client import responses
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.placeholders import fill, origin_of
from pinfold_runtime.upstream.bearer import Bearer
from pinfold_runtime.upstream.network import (
    NETWORK_ERRORS,
    explain,
    new_session,
    over_the_limit,
    read_body,
)
from pinfold_runtime.upstream.transport import Endpoint, Peer, UpstreamError
from pinfold_runtime.wire.events import Event
from pinfold_runtime.wire.headers import HEADER_NAME
from pinfold_runtime.wire.messages import RequestId, id_of_unreadable

FAILURES = (PinfoldError, *NETWORK_ERRORS)

_MAX_REDIRECTS = 5
_MAX_REFUSAL_BYTES = 1 << 20
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class _Refusal(msgspec.Struct):
    jsonrpc: str
    error: dict[str, Any]


class Link:
    def __init__(self, endpoint: Endpoint, peer: Peer) -> None:
        launch = fill(endpoint.launch, endpoint.host, endpoint.agent)
        self._origin = origin_of(launch.url or "")
        self._peer = peer
        self.headers = {name.lower(): value.strip() for name, value in launch.headers.items()}
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
                raise UpstreamError(
                    f'the header "{name}" holds a character that HTTP does not allow',
                    "keep its value, and any secret in it, to one line",
                )
        try:
            self.url = URL(launch.url or "")
        except ValueError:
            raise UpstreamError("the server's URL is malformed", "correct the URL") from None
        self._bearer = Bearer(endpoint, launch)
        self._limit = endpoint.max_message_bytes
        self._tasks: set[asyncio.Task[None]] = set()
        self._session = new_session(self.url)

    async def request(
        self,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        url: URL | None = None,
    ) -> aiohttp.ClientResponse:
        """Sent again only after a refusal or a redirect, which the server has not acted on."""
        token = await self._bearer.token()
        response = await self._send(method, url or self.url, headers, body, token)
        for last_try in (False, True):
            challenge = response.headers.get("www-authenticate", "")
            lacks_scope = response.status == 403 and "insufficient_scope" in challenge
            if response.status != 401 and not lacks_scope:
                break
            response.close()
            if last_try:
                raise self._bearer.refusal()
            token = await self._bearer.replace(token, response.status, challenge)
            response = await self._send(method, url or self.url, headers, body, token)
        return response

    def within_origin(self, base: URL, reference: str) -> URL:
        """Resolve an address that the server gave."""
        try:
            url = base.join(URL(reference))
            if origin_of(str(url)) == self._origin:
                return url
        except (ValueError, PinfoldError):
            pass
        raise UpstreamError(
            "the server points to another origin, to which its credentials are not sent",
            "if the server has moved, change its `url` in the policy and pin it again",
        )

    def deliver(self, event: Event, cause: RequestId | None) -> None:
        if event.too_long:
            if (request_id := id_of_unreadable(event.data) if cause is None else cause) is not None:
                self._peer.failed(request_id, over_the_limit(self._limit))
        elif event.kind == b"message":
            self._peer.received(event.data, cause)

    async def refusal_body(self, response: aiohttp.ClientResponse) -> bytes:
        with contextlib.suppress(*FAILURES):
            async with asyncio.timeout(5):
                return await read_body(response, _MAX_REFUSAL_BYTES)
        return b""

    def deliver_refusal(self, body: bytes, request_id: RequestId) -> None:
        """Pass on a JSON-RPC error, under the request's id: servers often cannot name it."""
        with contextlib.suppress(ValueError, RecursionError):
            error = msgspec.json.decode(body, type=_Refusal).error
            answer = {"jsonrpc": "2.0", "id": request_id, "error": error}
            self._peer.received(msgspec.json.encode(answer), request_id)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def stop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def close(self) -> None:
        try:
            await self.stop_tasks()
        finally:
            await self._session.close()

    async def _send(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None, token: str | None
    ) -> aiohttp.ClientResponse:
        headers = self.headers | headers
        if token:
            headers["authorization"] = f"Bearer {token}"
        for _ in range(_MAX_REDIRECTS):
            try:
                response = await self._session.request(
                    method, url, headers=headers, data=body, allow_redirects=False
                )
            except ValueError as error:
                if isinstance(error, OSError):  # a certificate error is both
                    raise
                raise UpstreamError(
                    "HTTP cannot carry this request", "check the server's `url` and `headers`"
                ) from None
            if response.status not in (301, 302, 307, 308) or "location" not in response.headers:
                return response
            response.release()
            target = self.within_origin(url, response.headers["location"])
            if method == "POST" and response.status < 307:
                return response  # these may also follow a request that has run
            if url == self.url and target.path.rstrip("/") == url.path.rstrip("/"):
                self.url = target
            url = target
        raise UpstreamError("the server redirects in a circle", "check the server's URL")


def as_upstream_error(error: BaseException) -> UpstreamError:
    if isinstance(error, UpstreamError):
        return error
    if isinstance(error, PinfoldError):
        return UpstreamError(error.message, error.help)
    return explain(error)


def status_error(status: int, other_transport: str) -> UpstreamError:
    advice = {
        403: "check what the server's credential is allowed to do",
        404: f"check the server's URL; it may need `transport: {other_transport}`",
        405: f"check the server's URL; it may need `transport: {other_transport}`",
        429: "try again later",
    }
    default = "try again later" if status >= 500 else "check the server's URL"
    name = responses.get(status, "")
    return UpstreamError(
        f"the server answered HTTP {status} {name}".rstrip(), advice.get(status, default)
    )
