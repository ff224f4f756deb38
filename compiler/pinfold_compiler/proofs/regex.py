"""The common part of RE2, as patterns for `automata`. Anything else is `Unsupported`."""

import re
import string
import sys
from functools import lru_cache

from pinfold_compiler.conditions.tree import evaluation_fault, quoted
from pinfold_compiler.proofs.automata import END, START, WORD, Pattern, Ranges
from pinfold_compiler.proofs.logic import Unsupported

_CLASSES: dict[str, Ranges] = {"d": ((48, 57),), "w": WORD, "s": ((9, 10), (12, 13), (32, 32))}
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}
_ASSERTIONS = {"^": START, "\\A": START, "$": END, "\\z": END, "\\b": ("boundary",)}
_REPEAT = re.compile(r"(?:([*+?])|\{(0|[1-9][0-9]{0,2})(?:(,)(0|[1-9][0-9]{0,2})?)?\})\??")
_FOLDED_TWINS = {"k": 0x212A, "s": 0x17F}  # the Kelvin sign and the long s
_MAX_DEPTH = 20


@lru_cache(maxsize=1024)
def parse_regex(source: str) -> Pattern:
    if "\0" in source or evaluation_fault(f'"".matches({quoted(source)})'):
        raise Unsupported
    return _Parser(source).parse()


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._at = 0
        self._ignores_case = self._takes("(?i)")

    def parse(self) -> Pattern:
        pattern = self._alternatives(depth=0)
        if self._at < len(self._source) or (self._ignores_case and not self._source.isascii()):
            raise Unsupported
        return pattern

    def _takes(self, text: str) -> bool:
        if found := self._source.startswith(text, self._at):
            self._at += len(text)
        return found

    def _next(self) -> str:
        if self._at >= len(self._source):
            raise Unsupported
        self._at += 1
        return self._source[self._at - 1]

    def _alternatives(self, depth: int) -> Pattern:
        options = [self._sequence(depth)]
        while self._takes("|"):
            options.append(self._sequence(depth))
        return ("either", *options)

    def _sequence(self, depth: int) -> Pattern:
        parts = []
        while self._source[self._at : self._at + 1] not in ("", "|", ")"):
            parts.append(self._repeated(self._atom(depth)))
        return ("sequence", *parts)

    def _repeated(self, pattern: Pattern) -> Pattern:
        if (found := _REPEAT.match(self._source, self._at)) is None:
            return pattern
        self._at = found.end()
        if found[1]:
            return ("repeat", pattern, int(found[1] == "+"), 1 if found[1] == "?" else None)
        least = int(found[2])
        return (
            "repeat",
            pattern,
            least,
            int(found[4]) if found[4] else None if found[3] else least,
        )

    def _atom(self, depth: int) -> Pattern:
        for spelling, assertion in _ASSERTIONS.items():
            if self._takes(spelling):
                return assertion
        if depth < _MAX_DEPTH and (self._takes("(?:") or self._takes("(")):
            pattern = self._alternatives(depth + 1)
            if self._takes(")"):
                return pattern
            raise Unsupported
        if self._takes("["):
            return ("chars", self._class())
        if self._takes("."):
            return ("chars", _complement(((10, 10),)))
        if self._source[self._at] in "(*+?{":
            raise Unsupported
        return ("chars", self._folded(self._member()))

    def _class(self) -> Ranges:
        is_negated = self._takes("^")
        ranges: Ranges = ()
        while not (ranges and self._takes("]")):
            if self._source.startswith(("[:", "]"), self._at):
                raise Unsupported
            member = self._member()
            if not self._source.startswith("-]", self._at) and _is_one(member) and self._takes("-"):
                if not _is_one(last := self._member()):
                    raise Unsupported
                member = ((member[0][0], last[0][0]),)
            ranges += member
        return _complement(self._folded(ranges)) if is_negated else self._folded(ranges)

    def _member(self) -> Ranges:
        char = self._next()
        if char == "\\":
            char = self._next()
            if char in _CLASSES:
                return _CLASSES[char]
            if char in "DSW" and not self._ignores_case:
                return _complement(_CLASSES[char.lower()])
            if char not in _CONTROLS and char not in string.punctuation:
                raise Unsupported
            char = _CONTROLS.get(char, char)
        return ((ord(char), ord(char)),)

    def _folded(self, ranges: Ranges) -> Ranges:
        if not self._ignores_case:
            return ranges
        letters = [c for c in string.ascii_letters if any(a <= ord(c) <= b for a, b in ranges)]
        twins = [ord(c.swapcase()) for c in letters]
        twins += [_FOLDED_TWINS[c.lower()] for c in letters if c.lower() in _FOLDED_TWINS]
        return (*ranges, *((twin, twin) for twin in twins))


def _is_one(ranges: Ranges) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]


def _complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted(ranges):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return (*gaps, (start, sys.maxunicode)) if start <= sys.maxunicode else tuple(gaps)
