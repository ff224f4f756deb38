"""One YAML file, read strictly from the parser's events, with the position of every value."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

import yaml
from msgspec.structs import replace
from yaml.cyaml import CParser  # type: ignore[attr-defined]

from pinfold_compiler.findings import Finding, Place

MAX_FILE_BYTES = 16 << 20
MAX_DEPTH = 80

Route = tuple[str | int, ...]  # the keys and indexes that lead to a value

_WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_SPECIAL = re.compile(
    r"(?P<integer>-?(?:0|[1-9][0-9]{0,999}))"
    r"|(?P<decimal>-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)"
    r"|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|[-+]?\.(?:inf|Inf|INF|nan|NaN|NAN)"
    r"|[-+]?(?:0x[0-9a-fA-F_]+|0[ob][0-7_]+|[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*"
    r"|[1-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?|0(?::[0-5]?[0-9])+\.[0-9_]*)"
)
_HIDDEN_BREAK = re.compile("[\x85\u2028\u2029]|\r(?!\n)")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_TAGGED = re.compile(r"\s*(?:-|\w+:|.*[{,] *when:)?\s*!")
_QUOTE_IT = "put the whole value in single quotes"


class Node(NamedTuple):
    """The parser's events for one value. Their marks index `Document.text`."""

    key: Any  # None in a list
    first: Any
    last: Any  # the same as `first` for a scalar


class _Unreadable(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Document:
    """`data` is plain dicts, lists and scalars; None if the file is empty or not `readable`."""

    def __init__(self, name: str, shown: str, content: bytes) -> None:
        self.name = name  # relative to the policy folder
        self.shown = shown
        self.text = ""  # without a byte order mark
        self.data: Any = None
        self.nodes: dict[Route, Node] = {}
        self.faults: list[tuple[Route, Finding]] = []
        self.readable = False
        try:
            self._decode(content)
            self.data = self._parse()
            self.readable = True
        except _Unreadable as fault:
            self.faults.append(((), fault.finding))

    def keep_only(self, section: str) -> None:
        if self.readable and isinstance(self.data, dict):
            self.data = {key: value for key, value in self.data.items() if key == section}
            self.faults = [fault for fault in self.faults if fault[0][:1] == (section,)]

    def place(self, route: Route, key: bool = False) -> Place:
        """The value at the route, or its key. For what is absent, the nearest key above it."""
        while route and route not in self.nodes:
            route, key = route[:-1], isinstance(route[-1], str)
        if (node := self.nodes.get(route)) is None:
            return self.span(0, 0)
        start, end = node.first.start_mark.index, node.last.end_mark.index
        is_block = node.first is not node.last and not node.first.flow_style
        if node.key and (key or is_block or start == end):
            start, end = node.key.start_mark.index, node.key.end_mark.index
        return self.span(start, end)

    def place_within(self, route: Route, start: int, end: int) -> Place:
        """A stretch of a text value, found again in the file past quotes, escapes and folds."""
        node = self.nodes.get(route)
        if node is None or node.first is not node.last:
            return self.place(route)
        value, first, last = node.first.value, node.first.start_mark.index, node.last.end_mark.index
        if node.first.style in ("|", ">"):
            first = self.text.find("\n", first)
        elif node.first.style:
            first += 1
        positions = []
        for char in value[:end]:
            if not char.isspace():
                first = self.text.find(char, first, last) + 1
                if not first:
                    return self.place(route)
            positions.append(first - 1)
        if start >= len(positions):
            return self.place(route)
        return self.span(positions[start], positions[-1] + 1)

    def span(self, start: int, end: int) -> Place:
        number = bisect_right(self._line_starts, start)
        offset, line = self._line_starts[number - 1], self.lines[number - 1].removesuffix("\r")
        end = max(min(end - offset, len(line)), start - offset + 1)
        return Place(self.shown, number, start - offset + 1, end + 1, line)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def _decode(self, content: bytes) -> None:
        if len(content) > MAX_FILE_BYTES:
            message = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB"
            raise _Unreadable(Finding("yaml-syntax", Place(self.shown), message, "split it"))
        try:
            self.text = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            place = Place(self.shown, content.count(b"\n", 0, error.start) + 1)
            finding = Finding("yaml-syntax", place, "the file is not UTF-8", "save it as UTF-8")
            raise _Unreadable(finding) from None
        if found := _CONTROL.search(self.text):
            message = f"the file holds the control character U+{ord(found[0]):04X}"
            help = "remove it, and save the file as UTF-8"
            raise _Unreadable(Finding("yaml-syntax", self.span(*found.span()), message, help))
        if found := _HIDDEN_BREAK.search(self.text):
            char = "a lone carriage return" if found[0] == "\r" else f"U+{ord(found[0]):04X}"
            message = f"{char} ends the line, and any comment, where a reviewer sees no break"
            help = "end lines with LF or CRLF; inside double quotes, write it as an escape"
            raise _Unreadable(Finding("yaml-line-break", self.span(*found.span()), message, help))

    def _parse(self) -> Any:
        self._next = CParser(self.text).get_event
        try:
            self._next()
            if isinstance(self._next(), yaml.StreamEndEvent):
                return None
            data = self._value(self._next(), (), None)
            self._next()
            while isinstance(event := self._next(), yaml.DocumentStartEvent):
                if getattr(self._next(), "value", None) != "":
                    message = "the file holds a second document"
                    raise self._fault(event, message, "remove this line, or split the file")
                self._next()
            return data
        except yaml.MarkedYAMLError as error:
            raise _Unreadable(self._syntax_finding(error)) from None
        finally:
            del self._next

    def _value(self, event: Any, route: Route, key: Any) -> Any:
        kind, last = type(event), event
        value: Any = None
        if event.anchor or event.tag:
            self._refuse_decoration(event, route)
        if kind is yaml.ScalarEvent:
            value = event.value if event.style else self._plain(event, route)
        elif len(route) >= MAX_DEPTH:
            raise self._fault(event, f"values are nested deeper than {MAX_DEPTH}", "flatten them")
        elif kind is yaml.MappingStartEvent:
            value = {}
            while type(last := self._next()) is not yaml.MappingEndEvent:
                self._entry(value, last, route)
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(last := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(last, (*route, len(value)), None))
        self.nodes[route] = Node(key, event, last)
        return value

    def _entry(self, mapping: dict[str, Any], key: Any, route: Route) -> None:
        if type(key) is not yaml.ScalarEvent:
            raise self._fault(key, "a key must be plain text", _QUOTE_IT)
        route = (*route, key.value)
        if key.anchor or key.tag:
            self._refuse_decoration(key, route)
        if key.value in mapping:
            message, help = f'"{key.value}" is given twice', "keep one, or rename the other"
            first = self.place(route, key=True)
            finding = Finding("duplicate-key", self._at(key), message, help, first)
            self.faults.append((route, finding))
        mapping[key.value] = self._value(self._next(), route, key)

    def _plain(self, event: Any, route: Route) -> Any:
        text = event.value
        if text in _WORDS:
            return _WORDS[text]
        if (found := _SPECIAL.fullmatch(text)) is None:
            return text
        if found.lastgroup == "integer":
            return int(text)
        if found.lastgroup and len(text) < 100:
            return float(text)
        instead = "true or false" if text.isalpha() else "a plain decimal number"
        message = f"YAML versions disagree on what {text[:40]} means"
        self._note("ambiguous-value", event, route, message, f"quote it, or write {instead}")
        return text

    def _refuse_decoration(self, event: Any, route: Route) -> None:
        if event.anchor:
            message = "anchors (&) and aliases (*) are not allowed"
            help = f"write the value out; if it is a glob, {_QUOTE_IT}"
            self._note("yaml-alias", event, route, message, help)
        else:
            message = 'YAML takes a leading "!" for a tag, and would drop it from the value'
            self._note("yaml-tag", event, route, message, _QUOTE_IT)

    def _syntax_finding(self, error: Any) -> Finding:
        context, mark = error.context or "", error.problem_mark
        if any(word in context for word in ("tag", "alias", "quoted scalar", "simple key")):
            mark = error.context_mark
        index = min(mark.index, len(self.text.rstrip()))
        place = self.span(index, index + 1)
        if tag := _TAGGED.match(place.text):
            place = replace(place, column=tag.end(), end_column=tag.end() + 1)
            return Finding("yaml-tag", place, 'YAML takes a leading "!" for a tag', _QUOTE_IT)
        if "alias" in context:
            return Finding("yaml-alias", place, 'YAML takes a leading "*" for an alias', _QUOTE_IT)
        message = f"{error.problem} {context}".strip()
        return Finding("yaml-syntax", place, message, self._syntax_help(place.text))

    def _syntax_help(self, line: str) -> str:
        if re.search("^(<{7}|>{7}) ", self.text, re.MULTILINE):
            return "the file holds an unresolved merge conflict"
        if "\t" in line:
            return "indent with spaces, not tabs"
        if re.search(r":\xa0|^ *\xa0", self.text, re.MULTILINE):
            return "the file has no-break spaces where YAML needs plain ones: replace them"
        return f'check the indentation; if a value holds ": ", quotes or brackets, {_QUOTE_IT}'

    def _note(self, id: str, event: Any, route: Route, message: str, help: str) -> None:
        self.faults.append((route, Finding(id, self._at(event), message, help)))

    def _fault(self, event: Any, message: str, help: str) -> _Unreadable:
        return _Unreadable(Finding("yaml-syntax", self._at(event), message, help))

    def _at(self, event: Any) -> Place:
        return self.span(event.start_mark.index, event.end_mark.index)
