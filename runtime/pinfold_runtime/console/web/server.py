"""`pinfold console --web`."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.web.api import api_routes
from pinfold_runtime.console.web.browser import Pages
from pinfold_runtime.console.web.door import Door
from pinfold_runtime.console.web.guard import Guard
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.front.http.running import authority, server_config
from pinfold_runtime.front.http.settings import Settings
from pinfold_runtime.front.http.site import Site
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.webhook import announce_expiry
from pinfold_runtime.wire.addresses import is_loopback

_UPKEEP_SECONDS = 5


async def serve(host: Host, settings: Settings, say: Callable[[str], None]) -> None:
    """`say` is given the address and each one-time link, which belong in no log."""
    desk, tls = Desk(host), settings.tls()
    is_local = is_loopback(settings.address[0]) and not settings.proxies
    if not is_local and not desk.policy.admins:
        raise UsageError(
            "the policy names no admins, so the console listens on loopback only",
            "run `pinfold admin key NAME` in the policy repository, and deploy",
        )
    with settings.bind() as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each page takes 40 ms
        url = Site(settings).url(authority(listener))

        def show_link(token: str) -> None:
            say(f"Open this link, which works once: {url}/enter?token={token}")

        door = Door(desk, show_link if is_local else None)
        with closing(desk):
            say(f"The console is at {url}")
            config = server_config(
                _application(desk, door, settings), tls, timeout_graceful_shutdown=5
            )
            upkeep = asyncio.create_task(_keep_up(host, door))
            try:
                await uvicorn.Server(config).serve([listener])
            finally:
                upkeep.cancel()


def _application(desk: Desk, door: Door, settings: Settings) -> Guard:
    is_https = bool(settings.certificate) or any(
        url.lower().startswith("https:") for url in settings.proxies
    )
    routes = [
        Route("/healthz", lambda _: PlainTextResponse("ok")),
        Mount("/static", StaticFiles(packages=[("pinfold_runtime.console", "static")])),
        *api_routes(desk, door),
        *Pages(desk, door, is_https).routes(),
    ]
    handlers = {ClientDisconnect: lambda *_: PlainTextResponse("", 400)}
    return Guard(Starlette(routes=routes, exception_handlers=handlers), Site(settings))


async def _keep_up(host: Host, door: Door) -> None:
    while True:
        with suppress(PinfoldError):  # every page says so while the store is away
            await run_in_threadpool(door.offer_link)
            await run_in_threadpool(announce_expiry, host)
        await asyncio.sleep(_UPKEEP_SECONDS)
