"""Taking secret values out of a server's entry, and leaving references in their place."""

import copy
import os
import re
from collections.abc import Callable
from typing import Any

import msgspec

from pinfold_compiler.document import Route
from pinfold_compiler.launches import holds_secret, launch_texts
from pinfold_compiler.model import ServerEntry
from pinfold_compiler.packages import launched_packages
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.masking import AUTH_SCHEME
from pinfold_runtime.host.placeholders import PLACEHOLDER
from pinfold_runtime.host.redaction import HIDDEN, Redactor, Span

Namer = Callable[[str, str], str]  # from a label and a secret to what stands in its place

_CREDENTIAL = re.compile(r"(?i)^(?:bearer|basic) +\S+$")
_ASSIGNMENT = re.compile(r"(--?[\w-]+|[A-Z][A-Z0-9_]*)=")
# Lint flags what surely is a secret. Here a doubt is enough, since git never forgets.
_KEY_LIKE = re.compile(r"(?i)(?:^|[-_])(?:key|pat|auth|pw|dsn)$|bearer$")
_SECRET_ANYWAY = re.compile(r"(?i)(?:mnemonic|seed[-_]?phrase|session[-_]?id)$")
_SWITCH = re.compile(r"(?i)|true|false|none|\$[A-Z_]+|\$\{.*\}")
_FILE_NAME = re.compile(r".*[/\\].*\.\w+|~/.*|\.+/.*|/(?:run|etc|var|home|Users)/.*")
_PASSWORD = re.compile(r"://[^\s/:@]*:(?!\d+[/?#])(\S+)@|(?i:;\s*pwd)=([^;]+)")
_NOT_SECRET = re.compile(r"(?i)(?:id|ref|sha|commit|version|model|region|path|dir|file)s?$")
_RANDOM = re.compile(r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{24}")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*[a-z])(?=.*[0-9])(?=.*[^\W_]{14})[\w+/-]{32,}={0,2}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_URL_PART = re.compile(r"(?<=[/=])[\w.~%+-]{24,}={0,2}")
_PATH = re.compile(r"(?:~|\.*|[A-Za-z]:)[/\\].*")
_FILL_ME_IN = re.compile(r"(?i)<[^<>]*>|your[-_ ].*|.*[-_ ]here|x{3,}|\.{3}")


def without_secrets(entry: Json, stand_in: Namer) -> Json:
    entry, redactor = copy.deepcopy(entry), Redactor()
    typed = msgspec.convert(entry, ServerEntry)
    packages = {("args", p.index) for p in launched_packages(typed.command or "", typed.args)}
    for route, label, text in launch_texts(typed):
        is_doubtful = route[0] not in ("command", "cwd") and route not in packages
        spans = _secret_spans(redactor, label, text, is_doubtful)
        label = label or (found[1] if (found := _ASSIGNMENT.match(text)) else str(route[0]))
        for start, end in reversed(spans):
            text = text[:start] + stand_in(label, text[start:end]) + text[end:]
        _put(entry, route, text)
    return entry


def is_blank_to_fill(value: str) -> bool:
    """As a README writes it: <YOUR_TOKEN>."""
    return bool(_FILL_ME_IN.fullmatch(value))


def _secret_spans(redactor: Redactor, label: str, text: str, is_doubtful: bool) -> list[Span]:
    start = 0
    if not label and (assignment := _ASSIGNMENT.match(text)):
        label, start = assignment[1], assignment.end()
    if scheme := AUTH_SCHEME.match(text, start):
        start = scheme.end()
    value, is_sure = text[start:], holds_secret(redactor, label, text)
    is_named = redactor.is_telling(label) or _SECRET_ANYWAY.search(label)
    is_whole = (is_named or _CREDENTIAL.search(text)) and not PLACEHOLDER.search(value)
    if is_whole and (is_sure or not _is_setting(label, value)):
        spans = [(start, len(text))]
    else:
        spans = [found.span(found.lastindex or 0) for found in _PASSWORD.finditer(text)]
        spans += _redacted_spans(redactor, text) if is_sure else []
        if is_doubtful and "://" in value:
            spans += _random_url_parts(text, spans)
        elif is_doubtful and not spans and _may_be_secret(label, value):
            spans = [(start, len(text))]
    references = [found.span() for found in PLACEHOLDER.finditer(text)]
    return _merged([span for span in spans if span[0] < span[1] and _is_apart(span, references)])


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _redacted_spans(redactor: Redactor, text: str) -> list[Span]:
    first, *pieces = redactor.text(text).split(HIDDEN)
    spans, start = [], len(first)
    for number, piece in enumerate(pieces, 1):
        end = len(text) - len(piece) if number == len(pieces) else text.find(piece, start + 1)
        spans.append((start, end))
        start = end + len(piece)
    return spans


def _random_url_parts(url: str, taken: list[Span]) -> list[Span]:
    """Some services put the key into the address."""
    past_host = url.find("/", url.index("://") + 3) if url.count("/") > 2 else len(url)
    return [
        part.span()
        for part in _URL_PART.finditer(url, max(past_host, 0))
        if (_is_random(part[0]) or _UUID.search(part[0])) and _is_apart(part.span(), taken)
    ]


def _may_be_secret(label: str, value: str) -> bool:
    if _PATH.fullmatch(value) or " " in value or _NOT_SECRET.search(label):
        return False
    return len(value) >= 8 and bool(_KEY_LIKE.search(label) or _is_random(value))


def _is_random(value: str) -> bool:
    return bool(_RANDOM.search(value) or _BASE64.fullmatch(value))


def _is_setting(label: str, value: str) -> bool:
    """What a secret's name may also stand for: a switch, a limit, or the file that holds it."""
    if value.isdecimal() and len(value) <= 5:
        return "pass" not in label.lower() or len(value) == 1
    is_file = _FILE_NAME.fullmatch(value) or (os.path.isabs(value) and os.path.exists(value))
    return bool(is_file or _SWITCH.fullmatch(value))


def _is_apart(span: Span, others: list[Span]) -> bool:
    return all(span[1] <= start or end <= span[0] for start, end in others)


def _put(entry: Json, route: Route, text: str) -> None:
    holder: Any = entry
    for step in route[:-1]:
        holder = holder[step]
    holder[route[-1]] = text
