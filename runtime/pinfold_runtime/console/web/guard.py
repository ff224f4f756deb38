"""What every request passes first: is it meant for us, and did one of our own pages send it?"""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pinfold_runtime.console.servers import NotFound
from pinfold_runtime.console.web.door import NotSignedIn
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.front.http.site import Site
from pinfold_runtime.host.approvals.actors import NotPermitted
from pinfold_runtime.host.database import StoreError

# Browsers send a cookie to every port of a host, and on loopback another port may be an agent's.
# So a plain-HTTP session lives below a random path, to which its cookie is confined.
PRIVATE_ROOT = re.compile(r"/s/[0-9a-f]{32}(?=/)")

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class TooLarge(PinfoldError):
    """The request's body is over its limit."""


_STATUSES = {
    UsageError: 400,
    NotSignedIn: 401,
    NotPermitted: 403,
    NotFound: 404,
    TooLarge: 413,
    StoreError: 503,
}


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._refusal(scope["method"], scope["path"], Headers(scope=scope)) or self._app
        root = PRIVATE_ROOT.match(scope["path"])
        await app({**scope, "root_path": root[0] if root else ""}, receive, send_hardened)

    def _refusal(self, method: str, path: str, headers: Headers) -> ASGIApp | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._site.has_host(host):
            advice = "If this is its public name, start it with --behind-proxy https://NAME."
            return PlainTextResponse(f"The console does not answer to this name. {advice}", 421)
        if "\0" in path:
            return PlainTextResponse("No page has this address.", 404)
        # The API takes no cookie, so a program that names no origin can do no harm there.
        needs_origin = method not in ("GET", "HEAD") and not path.startswith("/api/")
        if (origin or needs_origin) and not self._site.has_origin(origin or "", host):
            return PlainTextResponse("The request did not come from the console's own page.", 403)
        return None


def status_of(error: PinfoldError) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 409)


async def read_body(request: Request, limit: int = 64 << 10) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise TooLarge(f"the request is larger than {limit:,} bytes", "send less at a time")
    return bytes(body)
