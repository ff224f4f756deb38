"""Signing in to a server, and out again."""

import asyncio
import contextlib
import os
import select
import socket
import sys
from collections.abc import AsyncIterator
from typing import Protocol
from urllib.parse import parse_qs

from aiohttp import web
from mcp.client import oauth
from mcp.client.oauth import StoreKey

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.host import credentials
from pinfold_runtime.host.placeholders import fill, origin_of
from pinfold_runtime.host.sign_ins import Slot, uses_client_credentials
from pinfold_runtime.upstream.oauth import OAuthClient, SlotStore, summarise
from pinfold_runtime.upstream.transport import Endpoint
from pinfold_runtime.wire.addresses import is_private_in_transit

_WAIT_SECONDS = 600
_MAX_PASTED_BYTES = 16 << 10
_SESSION = "terminal"


class Person(Protocol):
    def visit(self, url: str, server_origin: str, callback: str) -> None:
        """Send them to the sign-in page. They may paste the address that it leads to."""

    def pasted_something_else(self) -> None: ...


async def sign_in(endpoint: Endpoint, person: Person) -> oauth.Tokens:
    """Replaces the stored sign-in only on success."""
    filled, slot = _prepare(endpoint)
    client = OAuthClient(endpoint, filled, slot)
    with client.plain_errors():
        issuer = await client.discover_issuer()
        if uses_client_credentials(filled):
            return await client.user_auth(issuer, SlotStore(slot)).refresh()
        draft = _Draft(slot)
        with _listen(client.callback_port, is_fixed=_port_is_fixed(filled)) as listener:
            client.callback_port = listener.getsockname()[1]
            auth = client.user_auth(issuer, draft)
            request = await auth.start_authorization(session_id=_SESSION)
            async with _callback(listener, request.state, person) as arrival:
                callback = f"http://127.0.0.1:{client.callback_port}"
                person.visit(request.url, origin_of(filled.url or ""), callback)
                url = await _within_time(arrival)
        await auth.finish_authorization(url, session_id=_SESSION)
        tokens = await auth.get_tokens()
    assert tokens and draft.record
    slot.store(summarise(slot, draft.record))
    return tokens


async def sign_out(endpoint: Endpoint) -> bool:
    """Forget the tokens. True if their issuer has revoked them too."""
    host, name = endpoint.host, endpoint.name
    row = credentials.find(host, "sign-in", name, endpoint.agent)
    if row is None or row.agent != (endpoint.agent or ""):
        raise PinfoldError(f'there is no such sign-in for "{name}"', "`pinfold auth` lists them")
    try:
        filled, slot = _prepare(endpoint)
        stored = slot.read()
        if stored and stored.issuer:
            client = OAuthClient(endpoint, filled, slot)
            with client.plain_errors():
                return await client.user_auth(stored.issuer, _Draft(slot)).delete_tokens()
    except PinfoldError:
        pass  # revoking is a courtesy that must not keep tokens on the host
    finally:
        credentials.remove(host, "sign-in", name, endpoint.agent)
    return False


async def offers_sign_in(endpoint: Endpoint) -> bool:
    """Whether the server publishes an authorization server, and so wants no fixed key."""
    try:
        url = _prepare(endpoint)[0].url or ""
        found = await oauth.OAuthSteps().discover(oauth.StepContext(server_url=url))
    except (PinfoldError, oauth.OAuthError, ValueError):
        return False
    # Published metadata has fields that the library's guess at an older server lacks.
    return bool(found.authorization_server.model_extra)


def _prepare(endpoint: Endpoint) -> tuple[Launch, Slot]:
    name, launch = endpoint.name, endpoint.launch
    if launch.is_local:
        raise PinfoldError(
            f'"{name}" is a local server, which has no sign-in',
            "give it a credential in its `env`, as ${secret:NAME}",
        )
    if any(header.lower() == "authorization" for header in launch.headers):
        raise PinfoldError(
            f'"{name}" has an Authorization header, so it does not use OAuth',
            "store its token with `pinfold secret set`, or remove the header",
        )
    filled = fill(launch, endpoint.host, endpoint.agent)
    origin_of(filled.url or "")  # refuses a malformed one
    if not is_private_in_transit(filled.url or ""):
        raise PinfoldError(f'a token for "{name}" would travel unencrypted', "use an https URL")
    return filled, Slot.of(endpoint.host, name, launch, filled, endpoint.agent)


def _port_is_fixed(launch: Launch) -> bool:
    return bool(launch.oauth and (launch.oauth.client_id or launch.oauth.callback_port))


class _Draft(oauth.InMemoryOAuthStore):
    """Starts from the stored record, so that its registered client is used again."""

    def __init__(self, slot: Slot) -> None:
        super().__init__()
        self.record: str | None = None
        with contextlib.suppress(PinfoldError):  # signing in again mends an unreadable one
            if (stored := slot.read()) and (row := slot.row()) and row.agent == (slot.agent or ""):
                self.record = stored.record

    async def get(self, key: StoreKey) -> str | None:
        return self.record if key.kind == "tokens" else await super().get(key)

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        if key.kind != "tokens":
            return await super().compare_and_set(key, expected, value, ttl)
        self.record = value
        return True


def _listen(port: int, is_fixed: bool) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if not is_fixed:  # a client that registers itself can name any port
            return socket.create_server(("127.0.0.1", 0))
        raise PinfoldError(
            f"cannot listen for the sign-in on port {port}: {os.strerror(error.errno or 0)}",
            "stop what uses the port, or change the server's `oauth.callback_port`",
        ) from None


@contextlib.asynccontextmanager
async def _callback(
    listener: socket.socket, state: str, person: Person
) -> AsyncIterator[asyncio.Future[str]]:
    """The redirect's URL, from the browser or pasted, whichever comes first."""
    loop = asyncio.get_running_loop()
    arrival: asyncio.Future[str] = loop.create_future()
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"

    def offer(url: str) -> bool:
        is_ours = parse_qs(url.partition("?")[2].partition("#")[0]).get("state") == [state]
        if is_ours and not arrival.done():
            arrival.set_result(url)
        return is_ours

    async def answer(request: web.BaseRequest) -> web.Response:
        if not offer(origin + request.raw_path):
            return web.Response(status=404, text="This is not the sign-in that Pinfold started.")
        return web.Response(text="You can close this tab and go back to the terminal.")

    async def read_pasted() -> None:
        async for line in _typed_lines():
            if offer(line if "://" in line[:8] else f"http://{line}"):
                return
            person.pasted_something_else()

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    reading = asyncio.create_task(read_pasted())
    try:
        await web.SockSite(runner, listener).start()
        yield arrival
    finally:
        reading.cancel()
        await runner.cleanup()


async def _typed_lines() -> AsyncIterator[str]:
    """Never blocks in a read, which would take the answer to the command's next question."""
    line = b""
    with contextlib.suppress(OSError, ValueError):
        while (key := _next_key()) != b"":
            await asyncio.sleep(0.05 if key is None else 0)
            if key not in (b"\r", b"\n"):
                line = line[-_MAX_PASTED_BYTES:] + (key or b"")
            elif line.strip():
                yield line.decode("utf-8-sig", "replace").strip()
                line = b""
    if line.strip():
        yield line.decode("utf-8-sig", "replace").strip()


def _next_key() -> bytes | None:
    """None while nothing is typed, and empty at the end of the input."""
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.getche() if msvcrt.kbhit() else None
    return os.read(0, 1) if select.select([0], [], [], 0)[0] else None


async def _within_time(arrival: asyncio.Future[str]) -> str:
    try:
        return await asyncio.wait_for(arrival, _WAIT_SECONDS)
    except TimeoutError:
        raise PinfoldError(
            f"nobody signed in within {_WAIT_SECONDS // 60} minutes", "run `pinfold auth` again"
        ) from None
