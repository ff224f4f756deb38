"""Which Host and Origin headers are ours. Others may be a web page that has rebound its name."""

import re
from urllib.parse import urlsplit

from pinfold_runtime.front.http.settings import Settings
from pinfold_runtime.host.placeholders import origin_of
from pinfold_runtime.wire.addresses import is_loopback

_HOST = re.compile(r"(?:([a-z0-9_.-]+?)\.?|\[([0-9a-f:.]+)\])(?::[0-9]{1,5})?")
_MAX_REMEMBERED = 64


class Site:
    def __init__(self, settings: Settings) -> None:
        self._scheme = "https" if settings.certificate else "http"
        self._proxies = {
            urlsplit(url).hostname: url.rstrip("/").removesuffix("/mcp") for url in settings.proxies
        }
        self._origins = {origin_of(url) for url in settings.proxies}
        names = [settings.address[0], *settings.certified_names(), *filter(None, self._proxies)]
        self._names = {name.lower() for name in names} - {"0.0.0.0", "::"}
        self._accepted: set[str] = set()

    def has_host(self, host: str) -> bool:
        if host in self._accepted:
            return True
        name = host_name(host)
        is_ours = is_loopback(name) or not self._names.isdisjoint(
            (name, "*." + name.partition(".")[2])
        )
        if is_ours and len(self._accepted) < _MAX_REMEMBERED:
            self._accepted.add(host)
        return is_ours

    def has_origin(self, origin: str, host: str) -> bool:
        origin = origin.lower()
        is_direct = host_name(host) not in self._proxies
        return origin in self._origins or (
            is_direct and origin == f"{self._scheme}://{host.lower()}"
        )

    def url(self, host: str) -> str:
        """The address under which the client that sent this Host knows us."""
        if not self._proxies:
            return f"{self._scheme}://{host}"
        return self._proxies.get(host_name(host)) or next(iter(self._proxies.values()))


def host_name(host: str) -> str:
    """Without its port or brackets. Empty if the header is malformed."""
    found = _HOST.fullmatch(host.lower())
    return found[1] or found[2] if found else ""
