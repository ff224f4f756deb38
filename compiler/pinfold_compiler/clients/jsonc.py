"""JSON with comments and trailing commas: reading it, and changing one object in place."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pinfold_compiler.edit.splice import Splice, spliced
from pinfold_runtime.core.values import Json

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
# Each passes over all else in one match, since a client's file can be many megabytes.
_COMMENT = re.compile(rf"(?:{_STRING}|[^\"/]++)++|(//[^\r\n]*|/\*(?s:.*?)\*/)|/\*(?s:.*)")
_TRAILING_COMMA = re.compile(rf"(?:{_STRING}|[^\",]++|,(?!\s*+[}}\]]))++|(,)")
_TO_NEXT = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    """Raises ValueError. An empty file is an empty object, as clients take it."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip(" \t\r\n") else {}


def with_members(text: str, route: Sequence[str], removed: Collection[str], added: Json) -> str:
    """The object at the route loses and gains members. It is created if it is absent."""
    if not _plain(text).strip():
        text += "\n" * (bool(text) and not text.endswith("\n")) + "{}\n"
    plain = _plain(text)
    start = plain.index("{")
    for depth, step in enumerate(route):
        found = [member for member in _members(plain, start) if member.key == step]
        if not found or plain[found[-1].value] != "{":
            for key in reversed(route[depth:]):
                added = {key: added}
            removed = ()
            break
        start = found[-1].value
    return spliced(text, _splices(text, plain, start, {*removed, *added}, added))


def span_of(text: str, route: Sequence[str]) -> tuple[int, int]:
    """Where the object at the route stands. It must exist."""
    plain = _plain(text)
    span = plain.index("{"), len(plain)
    for step in route:
        span = [(m.value, m.end) for m in _members(plain, span[0]) if m.key == step][-1]
    return span


def _splices(text: str, plain: str, start: int, removed: set[str], added: Json) -> Iterator[Splice]:
    members = list(_members(plain, start))
    gap = _gap_before(text, members[0].start) if members else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not members and added:
        margin = re.findall(r"[ \t]*", text[text.rfind("\n", 0, start) + 1 : start])[0]
        gap = newline + margin + "  "
        yield start + 1, start + 1, gap + _written(added, gap) + newline + margin
        return
    going = [member for member in members if member.key in removed]
    if added and going:
        first = going.pop(0)
        yield first.start, first.end, _written(added, gap)
    elif added:
        yield members[0].start, members[0].start, _written(added, gap) + "," + (gap or " ")
    staying = [member for member in members if member not in going]
    for member in going:
        yield from _deletion(text, plain, member, any(s.start < member.start for s in staying))


def _deletion(text: str, plain: str, member: _Member, has_earlier: bool) -> Iterator[Splice]:
    """With one comma, and with its line if nothing else is on it."""
    if has_earlier:
        comma = plain.rindex(",", 0, member.start)
    else:
        blanked = _without(_COMMENT, text)
        comma = blanked.find(",", member.end, _past(blanked, member.end))
    if comma >= 0:
        yield comma, comma + 1, ""
    line_start = len(text[: member.start].rstrip(" \t"))
    is_alone = text[line_start - 1] == "\n" and re.match(r",?[ \t]*\r?\n", text[member.end :])
    if is_alone:
        line_start -= 2 if text[line_start - 2] == "\r" else 1
    keeps_indent = text[line_start - 1] == "\n" and not is_alone
    yield member.start if keeps_indent else line_start, member.end, ""


def _written(members: Json, gap: str) -> str:
    def value(item: Any) -> str:
        if not (gap and isinstance(item, dict) and item):
            return json.dumps(item, ensure_ascii=False)
        inner = gap + ("\t" if "\t" in gap else "  ")
        return "{" + inner + _written(item, inner) + gap + "}"

    pairs = (f"{json.dumps(k, ensure_ascii=False)}: {value(v)}" for k, v in members.items())
    return ("," + (gap or " ")).join(pairs)


def _gap_before(text: str, index: int) -> str:
    """The line break and indentation, if the line holds nothing before the index."""
    line_start = text.rfind("\n", 0, index) + 1
    if not line_start or text[line_start:index].strip():
        return ""
    return text[line_start - (2 if text[line_start - 2] == "\r" else 1) : index]


def _members(plain: str, start: int) -> Iterator[_Member]:
    at = _past(plain, start + 1)
    while plain[at] != "}":
        key, key_end = _decode(plain, at)
        value = _past(plain, key_end)
        end = _decode(plain, value)[1]
        yield _Member(key, at, value, end)
        at = _past(plain, end)


def _past(plain: str, index: int) -> int:
    return found.end() if (found := _TO_NEXT.match(plain, index)) else index


@lru_cache(maxsize=3)
def _plain(text: str) -> str:
    """Strict JSON in which everything stands where it stood."""
    return _without(_TRAILING_COMMA, _without(_COMMENT, text))


def _without(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(
        lambda found: re.sub(r"[^\r\n]", " ", found[1]) if found[1] else found[0], text
    )
