"""Taking secret values out of a server's entry, and leaving references in their place."""

import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from pinfold_compiler.document import Route
from pinfold_compiler.launches import holds_secret, launch_texts
from pinfold_compiler.model import ServerEntry
from pinfold_compiler.packages import launched_packages
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.placeholders import PLACEHOLDER
from pinfold_runtime.host.redaction import HIDDEN, Redactor

Namer = Callable[[str, str], str]  # from a label and a secret to what stands in its place

_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot) +")
_ASSIGNMENT = re.compile(r"(--?[\w-]+|[A-Z][A-Z0-9_]*)=")
# Lint flags what surely is a secret. Here a doubt is enough, since git never forgets.
_KEY_LIKE = re.compile(r"(?i)(?:^|[-_])(?:key|pat|auth|pw|dsn)$")
_NOT_SECRET = re.compile(r"(?i)(?:id|ref|sha|commit|version|model|region|path|dir|file)s?$")
_RANDOM = re.compile(r"(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{24}")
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
        spans = list(_secret_spans(redactor, label, text, is_doubtful))
        label = label or (found[1] if (found := _ASSIGNMENT.match(text)) else str(route[0]))
        for start, end in reversed(spans):
            text = text[:start] + stand_in(label, text[start:end]) + text[end:]
        _put(entry, route, text)
    return entry


def is_blank_to_fill(value: str) -> bool:
    """As a README writes it: <YOUR_TOKEN>."""
    return bool(_FILL_ME_IN.fullmatch(value))


def _secret_spans(
    redactor: Redactor, label: str, text: str, is_doubtful: bool
) -> Iterator[tuple[int, int]]:
    start = 0
    if not label and (assignment := _ASSIGNMENT.match(text)):
        label, start = assignment[1], assignment.end()
    if scheme := _SCHEME.match(text, start):
        start = scheme.end()
    value, is_sure = text[start:], holds_secret(redactor, label, text)
    has_reference = bool(PLACEHOLDER.search(value))
    if is_sure and redactor.is_telling(label) and not has_reference:
        spans = [(start, len(text))]
    else:
        spans = _redacted_spans(redactor, text) if is_sure else []
        if is_doubtful and "://" in value:
            spans += _random_url_parts(text, spans)
        elif is_doubtful and not spans and _may_be_secret(label, value):
            spans = [(start, len(text))]
    references = [found.span() for found in PLACEHOLDER.finditer(text)]
    yield from sorted(span for span in spans if span[0] < span[1] and _is_apart(span, references))


def _redacted_spans(redactor: Redactor, text: str) -> list[tuple[int, int]]:
    first, *pieces = redactor.text(text).split(HIDDEN)
    spans, start = [], len(first)
    for number, piece in enumerate(pieces, 1):
        end = len(text) - len(piece) if number == len(pieces) else text.find(piece, start + 1)
        spans.append((start, end))
        start = end + len(piece)
    return spans


def _random_url_parts(url: str, taken: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Some services put the key into the address."""
    past_host = url.find("/", url.index("://") + 3) if url.count("/") > 2 else len(url)
    return [
        part.span()
        for part in _URL_PART.finditer(url, max(past_host, 0))
        if (_RANDOM.search(part[0]) or _UUID.search(part[0])) and _is_apart(part.span(), taken)
    ]


def _may_be_secret(label: str, value: str) -> bool:
    if _PATH.fullmatch(value) or " " in value or _NOT_SECRET.search(label):
        return False
    return len(value) >= 8 and bool(_KEY_LIKE.search(label) or _RANDOM.search(value))


def _is_apart(span: tuple[int, int], others: list[tuple[int, int]]) -> bool:
    return all(span[1] <= start or end <= span[0] for start, end in others)


def _put(entry: Json, route: Route, text: str) -> None:
    holder: Any = entry
    for step in route[:-1]:
        holder = holder[step]
    holder[route[-1]] = text
