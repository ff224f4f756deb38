"""An HTTPS address, and the one bounded request that the registry channel uses too."""

import asyncio
import base64
import ssl
import time
from collections.abc import Mapping
from email.utils import parsedate
from functools import cache
from urllib.parse import urljoin, urlsplit

import httpx
from msgspec import Struct

from pinfold_runtime import __version__
from pinfold_runtime.core.bundle import MAX_BUNDLE_SIZE
from pinfold_runtime.host.channels.base import (
    BUNDLE_FILE,
    ChangedMeanwhile,
    ChannelError,
    NothingPublished,
    ReadCredential,
)
from pinfold_runtime.host.placeholders import origin_of
from pinfold_runtime.wire.addresses import is_loopback, is_private_in_transit

_MAX_REDIRECTS = 5
# Many servers make their validators from a time in whole seconds, and so can miss a change.
_TRUST_VALIDATORS_FOR = 600


class Answer(Struct, frozen=True):
    status: int
    headers: httpx.Headers
    body: bytes


class WebChannel:
    def __init__(self, url: str, credential: ReadCredential, time_limit: float) -> None:
        parts = urlsplit(url)
        if not parts.path or parts.path.endswith("/"):
            parts = parts._replace(path=(parts.path or "/") + BUNDLE_FILE)
        self._url = parts.geturl()
        self.name = origin_of(url) + parts.path  # a signed query is a credential
        self._credential = credential
        self._time_limit = time_limit
        self._found: Answer | None = None
        self._downloaded = 0.0

    def fetch(self) -> bytes:
        conditions = self._unless_unchanged()
        answer = self._request("GET", conditions)
        if answer.status == 304 and self._found and conditions:
            return self._found.body
        self._found = None
        if answer.status in (404, 410):
            raise NothingPublished(self.name)
        if answer.status != 200:
            raise unexpected(self.name, answer.status)
        if answer.body.lstrip().startswith(b"<"):
            raise ChannelError(
                f"{self.name} answered with a web page, not a bundle",
                "if it is a login page, sign in to the network, or pass --credential",
            )
        self._found, self._downloaded = answer, time.monotonic()
        return answer.body

    def store(self, data: bytes) -> None:
        headers = {"Content-Type": "application/zip"}
        if self._found is None:
            headers["If-None-Match"] = "*"
        elif (etag := self._found.headers.get("ETag", "")).startswith('"'):
            headers["If-Match"] = etag
        status = self._request("PUT", headers, data).status
        if status == 412:
            raise ChangedMeanwhile(self.name)
        if status not in (200, 201, 204):
            raise unexpected(self.name, status)

    def _unless_unchanged(self) -> dict[str, str]:
        if self._found is None or time.monotonic() - self._downloaded > _TRUST_VALIDATORS_FOR:
            return {}
        headers = self._found.headers
        modified = headers.get("Last-Modified")
        if modified and parsedate(modified) == parsedate(headers.get("Date")):
            return {}  # it may have changed again within that second
        if etag := headers.get("ETag"):
            return {"If-None-Match": etag}
        return {"If-Modified-Since": modified} if modified else {}

    def _request(self, method: str, headers: dict[str, str], body: bytes | None = None) -> Answer:
        if credential := self._credential():
            headers = {**headers, "Authorization": authorization(credential)}
        return request(method, self._url, headers, body, time.monotonic() + self._time_limit)


def authorization(credential: str) -> str:
    if ":" in credential:
        return "Basic " + base64.b64encode(credential.encode()).decode()
    if not (credential.isascii() and credential.isprintable()):
        raise ChannelError("the credential is not one line of ASCII", "set the token anew")
    return f"Bearer {credential}"


def unexpected(name: str, status: int) -> ChannelError:
    if status in (401, 403):
        help = "store `user:password` or a token with `pinfold secret set NAME`; pass --credential"
        return ChannelError(f"{name} refused access (HTTP {status})", help)
    return ChannelError(f"{name} answered HTTP {status}", "check the address and its server")


def is_local(url: str) -> bool:
    return is_loopback(urlsplit(origin_of(url)).hostname or "")


def check_private(url: str) -> None:
    if not is_private_in_transit(origin_of(url)):
        raise ChannelError(f"{origin_of(url)} is plain HTTP, and not on loopback", "use https://")


def check_not_inward(url: str, target: str) -> None:
    """A remote server may not send us to this machine's own services."""
    if is_local(target) and not is_local(url):
        raise ChannelError(f"{origin_of(url)} points to this machine", "check the address")


def request(
    method: str, url: str, headers: Mapping[str, str], body: bytes | None, deadline: float
) -> Answer:
    """Follows the redirects of a download. It ends by `deadline`, however slowly bytes arrive."""
    sent = httpx.Headers({**headers}, encoding="utf-8")
    sent.update({"Accept-Encoding": "identity", "User-Agent": f"pinfold/{__version__}"})
    for _ in range(_MAX_REDIRECTS + 1):
        check_private(url)
        answer = _send(method, url, sent, body, deadline)
        location = answer.headers.get("Location")
        if answer.status // 100 != 3 or not location or method not in ("GET", "HEAD"):
            return answer
        url = _redirected(url, location, sent)
    raise ChannelError(f"{origin_of(url)} redirects without end", "check the address")


def _redirected(url: str, location: str, headers: httpx.Headers) -> str:
    try:
        target = urljoin(url, location)
    except ValueError:
        target = ""
    check_not_inward(url, target)
    if origin_of(target) != origin_of(url):
        headers.pop("Authorization", None)
    return target


def _send(
    method: str, url: str, headers: httpx.Headers, body: bytes | None, deadline: float
) -> Answer:
    async def exchange() -> Answer:
        async with (
            asyncio.timeout(deadline - time.monotonic()),
            httpx.AsyncClient(verify=_tls(), timeout=None, trust_env=not is_local(url)) as http,
            http.stream(method, url, headers=headers, content=body) as response,
        ):
            return Answer(response.status_code, response.headers, await _read(response))

    unreachable = "check the network and the address"
    try:
        return asyncio.run(exchange())
    except TimeoutError:
        raise ChannelError(f"{origin_of(url)} did not finish in time", unreachable) from None
    except httpx.RemoteProtocolError as error:
        raise ChannelError(f"{origin_of(url)} cut its answer short: {error}", "try again") from None
    except (ValueError, ImportError):  # the text of these would show the proxy's password
        raise ChannelError(
            f"cannot make a request to {origin_of(url)}",
            "check the address, and that HTTPS_PROXY and ALL_PROXY name an HTTP proxy",
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        cause = str(error) or type(error).__name__
        raise ChannelError(f"cannot reach {origin_of(url)}: {cause}", unreachable) from None


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_BUNDLE_SIZE:
            raise ChannelError(
                f"the download is larger than {MAX_BUNDLE_SIZE >> 20} MiB", "check the address"
            )
    return bytes(body)


@cache
def _tls() -> ssl.SSLContext:
    """The system's certificates, so that a company's own authority counts."""
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
