"""Finding and hiding secrets in text and JSON. Every pattern runs on RE2, so in linear time."""

import base64
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import re2

from pinfold_runtime.core.values import Json

HIDDEN = "[redacted]"
SHORTEST_SECRET = 4  # hiding a shorter one everywhere would spell it out

Span = tuple[int, int]

_TELLING_WORD = (
    r"(?i:pass(?:word|wd|phrase|code)|secret|token|credential|authorization|cookie"
    r"|(?:api|access|account|private|secret|signing|encryption|license|master)[-_ ]?key"
    r"|[-_](?:pass|pwd))"
)
_TELLING_KEY = (
    rf"(?:{_TELLING_WORD}(?i:[-_]?(?:value|hash|confirmation)|[0-9])?"
    r"|(?i:secrets|credentials|cookies|passwords|api[-_]?keys))"
)
_TOKEN_SHAPES = (
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abeoprs]-|xapp-|npm_|pypi-|hf_|dop_v1_|shp[a-z]{2}_"
    r"|[sr]k_(?:live|test)_|whsec_|sk-|AIza|ya29\.|GOCSPX-|lin_api_|ntn_|hvs\.|pinfold_)"
    r"[\w-]{20,}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}(?:-[\w-]*|\b)",
    r"\bSG\.[\w-]{16,}\.[\w-]{16,}",
    r"\beyJ(?:[\w-]{8,}\.[\w.-]{8,}|[\w-]{200,}$)",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-[^-])*",
)
# The secret is whichever group matched.
_SECRET_IN_TEXT = (
    *(f"({shape})" for shape in _TOKEN_SHAPES),
    r"://[^\s/:\"]*:(?:([^\s/\"]+)@|([^\s/\"]{200,})$)",
    r"hooks\.slack\.com/services/([\w/]+)",
    r"\b(?i:bearer) +([\w.~+/=-]{16,})",
    r"[?&](?i:key|sig|signature|x-amz-signature|x-goog-signature)=([^\s&\"\\]+)",
    r"(?i:authorization|cookie): *([^\r\n\"'\\]+)",
    rf"(?:(?:{_TELLING_KEY}|\"(?i:pass|pwd|auth)\")[\"']?[ \t]*[:=][ \t]*"
    rf"|--[\w-]*{_TELLING_KEY}(?: +|\", ?)|{_TELLING_KEY}\",\s*\"value\": ?)"
    r"(?:\"((?:[^\"\\]|\\.)+)|'([^']+)|\[([^\]]+)|\{([^}]+)"
    r"|([^\s\"'\\&,;=:{}\[\]][^\s\"\\&]*))",
)
# Wider than the patterns above, and blind to escapes: text without a hint holds no secret.
_HINTS = (
    rf"{_TELLING_KEY}(?:[\\\"' \tt]*[:=]|\\*\")|--[\w-]*{_TELLING_KEY} |\"(?i:pass|pwd|auth)\\*\"",
    *(shape.removeprefix(r"\b") for shape in _TOKEN_SHAPES),
    r"eyJ[\w-]{200}|:\\*/\\*/[^\s/:\"]*:(?:[^\s/\"]+@|[^\s/\"]{200})|hooks\.slack|(?i:bearer) ",
    r"[?&](?i:key|sig|signature|x-amz-signature|x-goog-signature)=",
    r"\\u00[2-7]|%[2-7][0-9A-Fa-f]",
)
_IS_TELLING = re.compile(rf"(?:{_TELLING_KEY}|^(?i:pass|pwd|auth))$")
_IS_CURSOR = re.compile(r"(?i)(?:page|next|continuation|progress|sync)[-_]?token$")
_ESCAPE = re.compile(
    rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
    rb'|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]|%[0-9a-fA-F]{2}'
)
_SHORT_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
_ESCAPE_LAYERS = 3
_TELLING_START = 96  # a longer secret is known by this many of its first bytes


class Redactor:
    """Hides known values, and whatever looks like a secret."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        forms = sorted({form for value in known for form in _forms(value)}, key=len)
        self._lengths = {form[:_TELLING_START]: len(form) for form in forms}
        # How far past a cut to look, so that a secret which straddles it is recognized.
        self.reach = 256 + 8 * max(map(len, self._lengths), default=0)
        hints = re2.Set.SearchSet(_options())
        runs = {_longest_plain_run(start) for start in self._lengths}
        hints.Add(b"|".join([*(hint.encode() for hint in _HINTS), *runs]))
        hints.Compile()
        self.suspects = hints.Match

    def start(self, data: bytes, size: int) -> tuple[str, bool]:
        """The first `size` bytes of UTF-8 text without their secrets, and whether it had any."""
        window = data[: size + self.reach]
        pieces, done = [], 0
        for begin, end in sorted(self._spans(window)) if self.suspects(window) else ():
            if begin >= size:
                break
            if begin >= done:
                pieces += [window[done:begin], HIDDEN.encode()]
            done = max(done, end)
        return b"".join([*pieces, window[done:size]]).decode(errors="ignore"), bool(pieces)

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        return self.start(data, len(data))[0]

    def value(self, value: Any, key: str = "") -> Any:
        """A copy of a JSON value, found under `key`, without its secrets."""
        if value is None or isinstance(value, bool) or value == "":
            return value
        if self.is_telling(key):
            return HIDDEN
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(k): self.value(v, label(value, k)) for k, v in value.items()}
        if isinstance(value, list):
            flags = (v if isinstance(v, str) and v[:2] == "--" else "" for v in ("", *value))
            return list(map(self.value, value, flags))
        return value if self.text(str(value)) == str(value) else HIDDEN

    def is_telling(self, key: str) -> bool:
        end = key[-40:]
        return bool(_IS_TELLING.search(end) and not _IS_CURSOR.search(end))

    def _spans(self, data: bytes, layers: int = _ESCAPE_LAYERS) -> Iterator[Span]:
        for start, length in self._lengths.items():
            at = data.find(start)
            while at >= 0:
                yield at, at + length
                at = data.find(start, at + len(start))
        for found in _secret_in_text().finditer(data):
            yield found.span(found.lastindex)
        if layers and _ESCAPE.search(data):
            unescaped = _Unescaped(data)
            for begin, end in self._spans(unescaped.data, layers - 1):
                yield unescaped.source(begin), unescaped.source(end)


def label(members: Json, key: str) -> str:
    """What a member is called: its key or, in {"name": "TOKEN", "value": …}, that name."""
    name = members.get("name") or members.get("key") if key == "value" else None
    return name if isinstance(name, str) else key


class _Unescaped:
    """Text with one layer of JSON and URL escapes undone, and the way back to its source."""

    def __init__(self, source: bytes) -> None:
        self._places, self._shifts = [0], [0]
        self.data = _ESCAPE.sub(self._undo, source)

    def source(self, place: int) -> int:
        return place + self._shifts[bisect_right(self._places, place) - 1]

    def _undo(self, found: re.Match[bytes]) -> bytes:
        escape = found[0]
        if len(escape) == 2:
            plain = bytes([_SHORT_ESCAPES[escape[1]]])
        elif len(escape) == 3:
            plain = bytes.fromhex(escape[1:].decode())
        else:
            units = bytes.fromhex(escape.replace(b"\\u", b"").decode())
            plain = units.decode("utf-16-be", "replace").encode()
        self._shifts.append(self._shifts[-1] + len(escape) - len(plain))
        self._places.append(found.end() - self._shifts[-1])
        return plain


def _forms(value: str) -> set[bytes]:
    """A value as it is, as a form encodes it, in base64, and line by line."""
    data = value.strip().encode(errors="replace")
    if len(data) < SHORTEST_SECRET:
        return set()
    lines = (line.strip() for line in data.splitlines())
    forms = {data, data.replace(b" ", b"+"), *(line for line in lines if len(line) >= 16)}
    if len(data) >= 8:
        # Inside longer base64 a value may begin at any of three offsets.
        for offset in range(3):
            encoded = base64.b64encode(bytes(offset) + data)
            forms.add(encoded[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3])
    return forms


def _longest_plain_run(form: bytes) -> bytes:
    """A pattern for a part that escaping either leaves alone, or turns into a hint of its own."""
    run = max(re.findall(rb'[^\x00-\x1f\x7f-\xff"\\/]{1,16}', form), key=len, default=b"")
    return bytes(re2.escape(run))


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # bytes, which a cut may leave invalid
    options.max_mem = 64 << 20
    return options


@cache
def _secret_in_text() -> Any:
    return re2.compile("|".join(_SECRET_IN_TEXT).encode(), _options())
