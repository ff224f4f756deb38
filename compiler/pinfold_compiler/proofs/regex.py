"""The common part of RE2, as Z3 regular expressions. Anything else is `Unsupported`."""

import re
import string
from collections.abc import Iterable

import z3

from pinfold_compiler.proofs.logic import LAST_CHAR, Logic, Term, Unsupported

Ranges = list[tuple[int, int]]
# By whether a match must touch the start and the end of the text, and whether it may be empty.
Language = dict[tuple[bool, bool, bool], Term]

_CLASSES = {
    "d": [(48, 57)],
    "w": [(48, 57), (65, 90), (95, 95), (97, 122)],
    "s": [(9, 10), (12, 13), (32, 32)],
}
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}
_REPEAT = re.compile(r"(?:([*+?])|\{(0|[1-9][0-9]{0,2})(?:(,)(0|[1-9][0-9]{0,2})?)?\})\??")
_FOLDED_TWINS = {"k": 0x212A, "s": 0x17F}  # the Kelvin sign and the long s
_MAX_REPEATS = 256


def search_language(logic: Logic, pattern: str) -> Term:
    """The texts in which the pattern is found."""
    found = [
        z3.Concat(*parts) if parts[1:] else parts[0]
        for (at_start, at_end, _), body in _Parser(logic, pattern).parse().items()
        for parts in [[logic.anything] * (not at_start) + [body] + [logic.anything] * (not at_end)]
    ]
    return z3.Union(found) if found else logic.chars([])


class _Parser:
    def __init__(self, logic: Logic, pattern: str) -> None:
        self._logic = logic
        self._pattern = pattern
        self._at = 0
        self._ignores_case = self._takes("(?i)")
        self._empty = logic.literal("")
        if max(map(ord, pattern), default=0) > (127 if self._ignores_case else 0xD7FF):
            raise Unsupported

    def parse(self) -> Language:
        language = self._alternatives(depth=0)
        if self._at < len(self._pattern):
            raise Unsupported
        return language

    def _takes(self, text: str) -> bool:
        if found := self._pattern.startswith(text, self._at):
            self._at += len(text)
        return found

    def _next(self) -> str:
        if self._at >= len(self._pattern):
            raise Unsupported
        self._at += 1
        return self._pattern[self._at - 1]

    def _alternatives(self, depth: int) -> Language:
        options = [self._sequence(depth)]
        while self._takes("|"):
            options.append(self._sequence(depth))
        return _merged(item for option in options for item in option.items())

    def _sequence(self, depth: int) -> Language:
        language = {(False, False, True): self._empty}
        while self._pattern[self._at : self._at + 1] not in ("", "|", ")"):
            language = self._followed(language, self._repeated(self._atom(depth)))
        return language

    def _followed(self, first: Language, second: Language) -> Language:
        """Before `^` and after `$` there can only be the empty text."""
        items = []
        for (starts, ends, may_be_empty), left in first.items():
            for (next_starts, next_ends, next_may_be_empty), right in second.items():
                if (next_starts and not may_be_empty) or (ends and not next_may_be_empty):
                    continue
                parts = [left] * (not next_starts) + [right] * (not ends)
                parts = [part for part in parts if part is not self._empty] or [self._empty]
                key = (starts or next_starts, ends or next_ends, may_be_empty and next_may_be_empty)
                items.append((key, z3.Concat(*parts) if parts[1:] else parts[0]))
        return _merged(items)

    def _repeated(self, language: Language) -> Language:
        if (found := _REPEAT.match(self._pattern, self._at)) is None:
            return language
        self._at = found.end()
        if found[1]:
            low, high = {"*": (0, None), "+": (1, None), "?": (0, 1)}[found[1]]
        else:
            low = int(found[2])
            high = int(found[4]) if found[4] else None if found[3] else low
        if (low, high) == (0, 1):
            return _merged([*language.items(), ((False, False, True), self._empty)])
        is_anchored = any(starts or ends for starts, ends, _ in language)
        if is_anchored or not language or high == 0 or max(low, high or 0) > _MAX_REPEATS:
            raise Unsupported
        body = z3.Union(list(language.values()))
        if high is None:
            looped = (
                z3.Star(body) if low == 0 else z3.Plus(body) if low == 1 else z3.Loop(body, low)
            )
        else:
            looped = z3.Loop(body, low, high)
        return {(False, False, low == 0 or (False, False, True) in language): looped}

    def _atom(self, depth: int) -> Language:
        if self._takes("^") or self._takes("\\A"):
            return {(True, False, True): self._empty}
        if self._takes("$") or self._takes("\\z"):
            return {(False, True, True): self._empty}
        if depth < 20 and (self._takes("(?:") or self._takes("(")):
            language = self._alternatives(depth + 1)
            if self._takes(")"):
                return language
            raise Unsupported
        if self._takes("["):
            ranges = self._class()
        elif self._takes("."):
            ranges = _complement([(10, 10)])
        elif self._pattern[self._at] in "(*+?{":
            raise Unsupported
        else:
            ranges = self._folded(self._member())
        if _is_one(ranges):
            return {(False, False, False): z3.Re(self._logic.char(ranges[0][0]))}
        return {(False, False, False): self._logic.chars(ranges)}

    def _class(self) -> Ranges:
        is_negated = self._takes("^")
        ranges: Ranges = []
        while not (ranges and self._takes("]")):
            if self._pattern.startswith(("[:", "]"), self._at):
                raise Unsupported
            member = self._member()
            if (
                not self._pattern.startswith("-]", self._at)
                and _is_one(member)
                and self._takes("-")
            ):
                if not _is_one(last := self._member()):
                    raise Unsupported
                member = [(member[0][0], last[0][0])]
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
        return [(ord(char), ord(char))]

    def _folded(self, ranges: Ranges) -> Ranges:
        if not self._ignores_case:
            return ranges
        letters = [c for c in string.ascii_letters if any(a <= ord(c) <= b for a, b in ranges)]
        twins = [ord(c.swapcase()) for c in letters]
        twins += [_FOLDED_TWINS[c.lower()] for c in letters if c.lower() in _FOLDED_TWINS]
        return _complement(_complement([*ranges, *((twin, twin) for twin in twins)]))


def _is_one(ranges: Ranges) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]


def _merged(items: Iterable[tuple[tuple[bool, bool, bool], Term]]) -> Language:
    language: Language = {}
    for key, term in items:
        language[key] = z3.Union(language[key], term) if key in language else term
    return language


def _complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted(ranges):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return [*gaps, (start, LAST_CHAR)] if start <= LAST_CHAR else gaps
