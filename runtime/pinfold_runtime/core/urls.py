"""`url.host()` and resource URIs. Raises ValueError wherever parsers disagree."""

import re
import string
from functools import lru_cache

_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:[a-z0-9._~%!$&'()*+,;=:-]*@)?"
    r"(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*\.?|\[[0-9a-f:.]+\])(?::[0-9]{0,5})?(?:[/?#]|\Z)",
    re.IGNORECASE | re.ASCII,
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NUMERIC_LABEL = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)\Z")
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(?://([^/?#]*))?([^?#]*)(.*)")
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_AMBIGUOUS_IN_PATH = re.compile(r"\\|%(?:2F|5C|00|25[0-9A-Fa-f]{2})")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")  # unescaping could complete it to an escape
_ESCAPED_PUNCTUATION = re.compile(r"%(2[1246-9A-C]|3[A-E]|40|5[BDE]|60|7[B-D])")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def url_host(url: str) -> str:
    """The lower-case host, without a trailing dot or brackets."""
    found = _URL.match(url)
    if not found or _CONTROL.search(url):
        raise ValueError("the URL has no host that every parser reads alike")
    host = found["host"].lower().removesuffix(".")
    if host.startswith("[") or _NUMERIC_LABEL.search(host):
        return _address(host.strip("[]"))
    return host


def _address(host: str) -> str:
    """Refuse `0x7f.1`, `2130706433` and their like: other spellings of one address."""
    import ipaddress

    address = ipaddress.ip_address(host)
    if getattr(address, "ipv4_mapped", None):
        raise ValueError("the URL writes an IPv4 address as IPv6")
    return str(address)


def normalise_uri(uri: str) -> str:
    """RFC 3986 normal form: the one spelling that rules match and that the server is sent."""
    found = _URI.fullmatch(uri)
    if not found or _CONTROL.search(uri) or uri != uri.strip():
        raise ValueError("the URI is not absolute, or holds control characters")
    scheme = found[1].lower()
    authority, path, rest = found[2], _normalise_escapes(found[3]), _normalise_escapes(found[4])
    if _STRAY_PERCENT.search(uri) or _AMBIGUOUS_IN_PATH.search((authority or "") + path):
        raise ValueError("the URI holds a backslash, or an escape that servers read differently")
    if scheme == "file":
        if (authority or "localhost").lower() != "localhost" or rest or path[:1] != "/":
            raise ValueError("a file URI takes an absolute path, and no host, query or fragment")
        authority, path = "", re.sub("//+", "/", path)
    elif scheme in _DEFAULT_PORTS:
        authority = url_host(uri) + _port(authority).removesuffix(_DEFAULT_PORTS[scheme])
        path = path or "/"
    path = _remove_dot_segments(path)
    if authority is None and path.startswith("//"):
        raise ValueError("the URI's path would be read as a host")
    return (f"{scheme}:" if authority is None else f"{scheme}://{authority}") + path + rest


def _port(authority: str) -> str:
    if "@" in authority or "[" in authority:
        raise ValueError("the URI holds a user name or an IPv6 address")
    port = authority.partition(":")[2]
    return f":{int(port)}" if port else ""


def _normalise_escapes(text: str) -> str:
    """Unescape what needs no escape, and escape spaces and all beyond ASCII."""

    def settle(found: re.Match[str]) -> str:
        char = chr(int(found[0][1:], 16))
        return char if char in _UNRESERVED else found[0].upper()

    escaped = "".join(chr(b) if 0x20 < b < 0x7F else f"%{b:02X}" for b in text.encode())
    return _ESCAPE.sub(settle, escaped)


def _remove_dot_segments(path: str) -> str:
    first, *segments = path.split("/")
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            if not kept:
                raise ValueError("the URI climbs above its root")
            kept.pop()
        elif segment != ".":
            kept.append(segment)
    if segments and segments[-1] in (".", ".."):
        kept.append("")
    return "/".join([first, *kept])


def uri_matches(uri: str, glob: str) -> bool:
    """`*` stands for any run of characters, slashes too. Nothing else is special."""
    uri = _unescape_punctuation(uri)
    first, *middle = _pieces(glob)
    if not middle:
        return uri == first
    last = middle.pop()
    position, end = len(first), len(uri) - len(last)
    if position > end or not uri.startswith(first) or not uri.endswith(last):
        return False
    for piece in middle:
        position = uri.find(piece, position, end)
        if position < 0:
            return False
        position += len(piece)
    return True


@lru_cache(maxsize=1024)
def _pieces(glob: str) -> tuple[str, ...]:
    return tuple(map(_unescape_punctuation, _normalise_escapes(glob).split("*")))


def _unescape_punctuation(text: str) -> str:
    """Servers read `a%2Bb` as `a+b`, so a rule on one spelling must meet the other."""
    return _ESCAPED_PUNCTUATION.sub(lambda found: chr(int(found[1], 16)), text)
