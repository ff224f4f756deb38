"""An HTTP client with the host's proxy and CA settings, and its failures in plain words."""

import os
import socket
import ssl
import urllib.request
from functools import lru_cache
from typing import Any

import aiohttp
from yarl import URL

from pinfold_runtime import __version__
from pinfold_runtime.upstream.transport import NotRun, UpstreamError

NETWORK_ERRORS = (aiohttp.ClientError, OSError)

_CONNECT_SECONDS = 15
# A call on a connection that the server is just closing is lost, so idle ones are dropped before
# the usual limits: 5 s for a bare server, 60 s for the load balancer in front of most TLS ones.
_IDLE_SECONDS = {"http": 4, "https": 50}


def new_session(url: URL) -> aiohttp.ClientSession:
    """For requests to the origin of `url`."""
    # aiohttp's `trust_env` looks the proxy up for each request, and sends passwords from .netrc.
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if proxy and urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        proxy = None
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise UpstreamError("the proxy is not an HTTP proxy", "name one in HTTPS_PROXY")
    trust = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    connector = aiohttp.TCPConnector(
        limit=0,
        ssl=_tls_context(*trust) if url.scheme == "https" else True,
        keepalive_timeout=_IDLE_SECONDS[url.scheme],
        socket_factory=_probing_socket,
    )
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        headers={"user-agent": f"pinfold/{__version__}"},
        read_bufsize=1 << 20,
    )


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    pieces, size = [], 0
    while not response.content.at_eof():
        pieces.append(piece := await response.content.readany())
        if (size := size + len(piece)) > limit:
            raise over_the_limit(limit)
    return b"".join(pieces)


def over_the_limit(limit: int) -> UpstreamError:
    return UpstreamError(
        f"its answer is over the limit of {limit:,} bytes", "ask for less at a time"
    )


def explain(error: BaseException) -> UpstreamError:
    """Never quotes the error, whose text holds the URL, which may hold a secret."""
    check = "check the server's URL, and that it is running"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", "").partition(",")[0]
        return NotRun(
            f"the server's TLS certificate is not trusted: {cause}",
            "for a private CA, name its certificate in SSL_CERT_FILE",
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return NotRun("the TLS handshake failed", "check that the server speaks https")
    if isinstance(error, (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError)):
        return NotRun("the proxy did not connect", "check HTTPS_PROXY and NO_PROXY")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return NotRun("the server's host name does not resolve", check)
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno) if error.errno else "no address answers"
        return NotRun(f"cannot connect to the server: {cause}", check)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return NotRun(f"cannot connect to the server within {_CONNECT_SECONDS} s", check)
    if isinstance(error, aiohttp.ClientResponseError):
        return UpstreamError("the server's answer is not valid HTTP", check)
    return UpstreamError("the connection to the server broke before it answered")


@lru_cache(maxsize=4)
def _tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    """The OAuth library's trust: the CAs that these two variables name, else the system's."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise UpstreamError(
            f"cannot read the CA certificates in {file or folder}: {error.strerror}",
            "check SSL_CERT_FILE and SSL_CERT_DIR",
        ) from None


def _probing_socket(address: tuple[Any, ...]) -> socket.socket:
    """A call may be silent for hours: probes keep its route open, and notice a dead server."""
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, option):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), 45)
    return opened
