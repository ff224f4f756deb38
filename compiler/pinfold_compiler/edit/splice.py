"""Making a YAML file hold other data, by changing only the text that must change."""

import codecs
import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from pinfold_compiler.document import Document, Route
from pinfold_compiler.edit.spelling import block, fits_inline, inline
from pinfold_runtime.core.errors import PinfoldError

_COMMA = re.compile(r"(?:\s|#.*)*+,")
_COLON = re.compile(r"(?:\s|#.*)*+:")
_DASH = re.compile(r"(?:\s|#.*)*+-")
_SPACES = re.compile(r"[ \t]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:#.*)?\r?\n")
_BLANK_LINE = re.compile(r"[ \t]*\r?\n")

Splice = tuple[int, int, str]  # from, up to, and what stands there instead


class Renamed(str):
    """A key that takes the place of another, and so keeps its position and comments."""

    was: str

    @classmethod
    def of(cls, was: str, name: str) -> "Renamed":
        key = cls(name)
        key.was = was.was if isinstance(was, Renamed) else was
        return key


class _Item(NamedTuple):
    """An entry of a mapping or list, from its key or dash to the end of its value."""

    start: int
    end: int
    stays: bool
    added_before: Any  # a mapping or list of the new entries that go in front of it


def rewritten(content: bytes, data: dict[str, Any], shown: str) -> bytes:
    """The file with `data`. Comments, quoting, line ends and a byte order mark stay."""
    text = content.decode("utf-8-sig")
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    is_open = bool(text) and not text.endswith("\n")
    document = Document("", shown, (text + newline * is_open).encode())
    edited = spliced(document.text, _Splicer(document, newline).splices(data))
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    # A block scalar that ends the file may need the final line break that the file lacked.
    for candidate in (edited.removesuffix(newline), edited) if is_open else (edited,):
        result = Document("", shown, candidate.encode())
        if not result.faults and is_same(result.data or {}, data):
            return mark + candidate.encode()
    raise PinfoldError(f"this change cannot be written into {shown}", "make it in an editor")


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Insertions at one place keep their order. Deletions may overlap."""
    parts, position = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        parts += [text[position:start], replacement]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def is_same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells `true` from `1`."""
    return bool(one == other) and _spelt(one) == _spelt(other)


def _spelt(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


class _Splicer:
    def __init__(self, document: Document, newline: str) -> None:
        self._text, self._nodes, self._data = document.text, document.nodes, document.data
        self._newline = newline
        self._splices: list[Splice] = []
        nested = (node for route, node in self._nodes.items() if len(route) == 2 and node.key)
        columns = (n.key.start_mark.column for n in nested if self._leads(n.key.start_mark.index))
        self._step = next(columns, 2) or 2

    def splices(self, data: dict[str, Any]) -> list[Splice]:
        if isinstance(self._data, dict):
            self._update((), self._data, data)
        else:
            start, end = self._span((), None) if self._nodes else (0, 0)
            self._splices.append((start, end, ""))
            self._insert_entries(len(self._text), data, 0, spaced=bool(self._text.strip()))
        return self._splices

    def _update(self, route: Route, old: Any, new: Any) -> None:
        if is_same(old, new):
            return None
        if not (old and isinstance(old, dict | list) and type(old) is type(new)):
            return self._replace(route, old, new)
        kept, added = _match_keys(old, new) if isinstance(old, dict) else _match_items(old, new)
        items = self._items(route, old, kept, added)
        is_flow = self._nodes[route].first.flow_style
        if not (kept if is_flow else all(self._leads(item.start) for item in items)):
            return self._replace(route, old, new)
        for was, now in kept.items():
            if isinstance(now, str) and now != was:
                key = self._nodes[(*route, was)].key
                self._splices.append((key.start_mark.index, key.end_mark.index, inline(now, True)))
            self._update((*route, was), old[was], new[now])
        if is_flow:
            self._update_flow(items, added.get(None))
        else:
            self._update_block(route, items, added.get(None))
            if route and not new:
                opener = self._opener(route)
                self._splices.append((opener, opener, f" {inline(new)}"))
        return None

    def _update_block(self, route: Route, items: list[_Item], last: Any) -> None:
        indent = self._column(items[0].start)
        spaced = not route or (len(items) > 1 and self._blank_above(items[-1].start) is not None)
        above = self._line_start(items[0].start)  # new lines go above the next entry's comments
        for item in items:
            self._insert_entries(above, item.added_before, indent)
            above = self._line_end(item.end)
            if not item.stays:
                self._delete_lines(item)
        self._insert_entries(above, last, indent, spaced and any(item.stays for item in items))

    def _delete_lines(self, item: _Item) -> None:
        start, end = self._line_start(item.start), self._line_end(item.end)
        blank = self._blank_above(start)
        if blank is not None and (end == len(self._text) or _BLANK_LINE.match(self._text, end)):
            start = blank
        self._splices.append((start, end, ""))

    def _insert_entries(self, at: int, entries: Any, indent: int, spaced: bool = False) -> None:
        if entries:
            lines = [""] * spaced + block(entries, indent, self._step)
            self._splices.append((at, at, "".join(line + self._newline for line in lines)))

    def _update_flow(self, items: list[_Item], last: Any) -> None:
        for item in items:
            if item.added_before:
                added = inline(item.added_before)[1:-1] + "," + self._gap_before(item)
                self._splices.append((item.start, item.start, added))
            if not item.stays:
                self._delete_from_flow(item)
        final = next(item for item in reversed(items) if item.stays)
        comma = _COMMA.match(self._text, final.end)
        keeps_trailing_comma = bool(_COMMA.match(self._text, items[-1].end))
        if last:
            self._append_to_flow(final, inline(last)[1:-1], keeps_trailing_comma)
        elif comma and not keeps_trailing_comma:
            ends_line = _REST_OF_LINE.match(self._text, comma.end())
            end = comma.end() if ends_line else self._past_spaces(comma.end())
            self._splices.append((comma.end() - 1, end, ""))

    def _append_to_flow(self, final: _Item, added: str, trailing_comma: bool) -> None:
        comma = _COMMA.match(self._text, final.end)
        rest = _REST_OF_LINE.match(self._text, comma.end() if comma else final.end)
        if rest and self._leads(final.start):
            line = " " * self._column(final.start) + added + "," * trailing_comma + self._newline
            self._splices.append((final.end, final.end, "" if comma else ","))
            self._splices.append((rest.end(), rest.end(), line))
        else:
            self._splices.append((final.end, final.end, f", {added}"))
            if comma and not trailing_comma:
                self._splices.append((comma.end() - 1, self._past_spaces(comma.end()), ""))

    def _delete_from_flow(self, item: _Item) -> None:
        comma = _COMMA.match(self._text, item.end)
        start, end = item.start, comma.end() if comma else item.end
        if not (rest := _REST_OF_LINE.match(self._text, end)):
            end = self._past_spaces(end)
        elif self._leads(start):
            start, end = self._line_start(start), rest.end()
        self._splices.append((start, end, ""))

    def _replace(self, route: Route, old: Any, new: Any) -> None:
        start, end = self._span(route, old)
        node = self._nodes[route]
        in_flow = bool(route) and self._nodes[route[:-1]].first.flow_style
        if not route and (new or node.first.flow_style):
            lines = self._newline.join(block(new, 0, self._step)) or "{}"
            self._splices.append((start, end, lines))
        elif not route:
            self._splices.append((0, end, ""))
        elif in_flow or not node.key or fits_inline(new, node.key.end_mark.column + 2):
            self._replace_inline(route, start, end, inline(new, in_flow))
        else:
            self._splices.append((self._opener(route), end, ""))
            indent = node.key.start_mark.column + self._step
            self._insert_entries(self._line_end(end), new, indent)

    def _replace_inline(self, route: Route, start: int, end: int, value: str) -> None:
        key = self._nodes[route].key
        if key and not _COLON.match(self._text, key.end_mark.index):  # as in `{key}`
            self._splices.append((key.end_mark.index, key.end_mark.index, f": {value}"))
        elif key and (start == end or self._is_block(route)):
            opener = self._opener(route)
            self._splices.append((opener, opener, f" {value}"))
            if start != end:
                self._splices.append((self._line_start(start), self._line_end(end), ""))
        else:
            self._splices.append((start, end, " " * (start == end) + value))

    def _items(
        self, route: Route, old: Any, kept: dict[Any, Any], added: dict[Any, Any]
    ) -> list[_Item]:
        items = []
        end = self._nodes[route].first.start_mark.index
        for key in old if isinstance(old, dict) else range(len(old)):
            node = self._nodes[(*route, key)]
            start = (node.key or node.first).start_mark.index
            if not node.key and self._is_block(route) and (dash := _DASH.match(self._text, end)):
                start = dash.end() - 1
            end = self._span((*route, key), old[key])[1]
            items.append(_Item(start, end, key in kept, added.get(key)))
        return items

    def _span(self, route: Route, value: Any) -> tuple[int, int]:
        """The parser ends a block where the next thing starts, past blank lines and comments."""
        node = self._nodes[route]
        start, end = node.first.start_mark.index, node.last.end_mark.index
        if self._is_block(route):
            last = list(value)[-1] if isinstance(value, dict) else len(value) - 1
            end = self._span((*route, last), value[last])[1]
        elif start == end and node.key and self._nodes[route[:-1]].first.flow_style:
            colon = _COLON.match(self._text, node.key.end_mark.index)
            start = end = colon.end() if colon else node.key.end_mark.index
        elif node.first is node.last and node.first.style in ("|", ">"):
            written = self._text[start:end]
            keeps_blanks = "+" in written[:3]
            end = start + len(
                written.removesuffix(self._newline) if keeps_blanks else written.rstrip()
            )
        return start, end

    def _is_block(self, route: Route) -> bool:
        node = self._nodes[route]
        return node.first is not node.last and not node.first.flow_style

    def _opener(self, route: Route) -> int:
        """Just past the colon or dash that introduces the value."""
        node = self._nodes[route]
        if node.key:
            return self._text.find(":", node.key.end_mark.index) + 1
        return self._text.rindex("-", 0, node.first.start_mark.index) + 1

    def _gap_before(self, item: _Item) -> str:
        return self._newline + " " * self._column(item.start) if self._leads(item.start) else " "

    def _blank_above(self, index: int) -> int | None:
        start = self._line_start(index)
        above = self._line_start(start - 1) if start else None
        return above if above is not None and _BLANK_LINE.match(self._text, above) else None

    def _leads(self, index: int) -> bool:
        return self._past_spaces(self._line_start(index)) == index

    def _past_spaces(self, index: int) -> int:
        return found.end() if (found := _SPACES.match(self._text, index)) else index

    def _column(self, index: int) -> int:
        return index - self._line_start(index)

    def _line_start(self, index: int) -> int:
        return self._text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self._text.find("\n", index) + 1 or len(self._text)


def _match_keys(old: Any, new: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The new key of each entry that stays, and under None the entries to add at the end."""
    kept = {was: key for key in new if (was := getattr(key, "was", key)) in old}
    staying = set(kept.values())
    return kept, {None: {key: value for key, value in new.items() if key not in staying}}


def _match_items(old: Any, new: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The new index of each item that stays, and the items to add by the index they precede."""
    kept: dict[int, int] = {}
    added = {}
    matcher = SequenceMatcher(None, [*map(_spelt, old)], [*map(_spelt, new)], autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        kept.update(zip(range(old_start, old_end), range(new_start, new_end), strict=False))
        if extra := new[new_start + old_end - old_start : new_end]:
            added[old_end if old_end < len(old) else None] = extra
    return kept, added
