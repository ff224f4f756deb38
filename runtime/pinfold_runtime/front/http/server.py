"""Running the application on uvicorn, and stopping it without dropping calls."""

import asyncio
import contextlib
import gc
import itertools
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Iterator

import uvicorn

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.front.http.app import App
from pinfold_runtime.front.http.connection import Connection
from pinfold_runtime.front.http.running import authority, server_config
from pinfold_runtime.front.http.settings import Settings
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.webhook import announce_expiry

log = logging.getLogger("pinfold")

_DRAIN_SECONDS = 20  # under the 30 s that Kubernetes allows
_KEEP_ALIVE_SECONDS = 75  # longer than proxies keep theirs, so that they are the ones to close
_OPEN_FILES = 65_536


async def serve(host: Host, settings: Settings) -> None:
    tls = settings.tls()
    _allow_many_files()
    with settings.bind() as listener:
        enforcer = Enforcer(host, networked=True, max_message_bytes=settings.limits.message_bytes)
        try:
            server = _Server(App(enforcer, settings), host, tls)
            gc.freeze()  # what has loaded stays, so the collector need not walk it during calls
            await server.serve([listener])
        finally:
            await enforcer.close()


class _Server(uvicorn.Server):
    def __init__(self, app: App, host: Host, tls: ssl.SSLContext | None) -> None:
        config = server_config(
            app,
            tls,
            http=Connection,
            interface="asgi3",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS + 5,
        )
        super().__init__(config)
        self._app, self._host = app, host

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ticking = asyncio.create_task(self._tick())
        for listener in sockets or ():
            scheme = "https" if self.config.ssl else "http"
            url = f"{scheme}://{authority(listener)}/mcp"
            log.info("serving %s", url, extra={"url": url})

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping: open calls have %d s to end", _DRAIN_SECONDS)
        self._app.is_stopping = True
        self._app.tick()
        deadline = asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._app.close)
        await super().shutdown(sockets)
        deadline.cancel()
        self._ticking.cancel()
        self._app.close()
        await asyncio.sleep(0.01)  # for the last refusals to be written

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's would raise the signal again, before local servers are stopped."""
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                signal.signal(getattr(signal, name), self.handle_exit)
        yield

    async def _tick(self) -> None:
        for second in itertools.count():
            if second % 60 == 0:
                with contextlib.suppress(PinfoldError):
                    announce_expiry(self._host)
            await asyncio.sleep(1)
            self._app.tick()
            for connection in list(self.server_state.connections):
                if isinstance(connection, Connection):
                    connection.tick()


def _allow_many_files() -> None:
    """The usual 1,024 would serve about 200 agents."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
