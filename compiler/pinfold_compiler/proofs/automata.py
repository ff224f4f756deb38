"""Which outcomes several tests on one text can have together, and the shortest text for each.

Z3's own string solver gives up on cases as small as a negated `endsWith` beside a regex.
"""

import string
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

Ranges = tuple[tuple[int, int], ...]
# ("chars", ranges), ("sequence", *parts), ("either", *options), ("repeat", part, least, most),
# or an assertion: ("start",), ("end",), ("boundary",). A pattern may match anywhere in the text.
Pattern = tuple[Any, ...]

START: Pattern = ("start",)
END: Pattern = ("end",)
WORD: Ranges = ((48, 57), (65, 90), (95, 95), (97, 122))

_WORD_CHARS = frozenset(string.ascii_letters + string.digits + "_")
_PLAINEST = (
    f"x{string.ascii_lowercase}{string.digits}{string.ascii_uppercase}./ -{string.punctuation}"
)
_MAX_STATES = 20_000
_FOUND = 0  # the NFA's accepting node, and the DFA's state once that has been reached


def literal(text: str, starts: bool = True, ends: bool = True) -> Pattern:
    chars = (("chars", ((ord(char), ord(char)),)) for char in text)
    return ("sequence", *[START] * starts, *chars, *[END] * ends)


class Automaton:
    """A DFA whose states are made as they are met: sets of NFA nodes, and what came before."""

    def __init__(self, pattern: Pattern) -> None:
        self._nodes: list[tuple[str, Any, list[int]]] = [("found", None, [])]
        self._entry = self._build(pattern, _FOUND)
        self._reads_words = any(kind == "boundary" for kind, _, _ in self._nodes)
        self.ranges = {ranges for _, ranges, _ in self._nodes if ranges} | {WORD}
        self._states: list[tuple[frozenset[int], str]] = [(frozenset(), "found")]
        self._numbers: dict[tuple[frozenset[int], str], int] = {}
        self._closures: dict[tuple[int, str], set[int]] = {}
        self._steps: dict[tuple[int, str], int] = {}
        self.initial = self._number(frozenset(), "start")

    def step(self, state: int, char: str) -> int:
        if (state, char) not in self._steps:
            code, kind = ord(char), "word" if self._reads_words and char in _WORD_CHARS else "other"
            reached = self._closure(state, kind)
            moved = frozenset(
                outs[0]
                for _, ranges, outs in map(self._nodes.__getitem__, reached)
                if ranges and any(low <= code <= high for low, high in ranges)
            )
            self._steps[state, char] = _FOUND if _FOUND in reached else self._number(moved, kind)
        return self._steps[state, char]

    def accepts(self, state: int) -> bool:
        return _FOUND in self._closure(state, "end")

    def matches(self, text: str) -> bool:
        state = self.initial
        for char in text:
            state = self.step(state, char)
        return self.accepts(state)

    def _number(self, nodes: frozenset[int], before: str) -> int:
        if (nodes, before) not in self._numbers:
            self._numbers[nodes, before] = len(self._states)
            self._states.append((nodes, before))
        return self._numbers[nodes, before]

    def _closure(self, state: int, following: str) -> set[int]:
        """The nodes that are reached without reading a character."""
        if (state, following) not in self._closures:
            nodes, before = self._states[state]
            passes = {
                "split": True,
                "start": before == "start",
                "end": following == "end",
                "boundary": (before == "word") != (following == "word"),
            }
            reached, waiting = set(), [_FOUND] if state == _FOUND else [self._entry, *nodes]
            while waiting:
                if (node := waiting.pop()) not in reached:
                    reached.add(node)
                    kind, _, outs = self._nodes[node]
                    waiting += outs if passes.get(kind) else ()
            self._closures[state, following] = reached
        return self._closures[state, following]

    def _add(self, kind: str, outs: list[int], ranges: Ranges | None = None) -> int:
        self._nodes.append((kind, ranges, outs))
        return len(self._nodes) - 1

    def _build(self, pattern: Pattern, then: int) -> int:
        kind, *parts = pattern
        if kind == "sequence":
            for part in reversed(parts):
                then = self._build(part, then)
            return then
        if kind == "either":
            return self._add("split", [self._build(option, then) for option in parts])
        if kind != "repeat":
            return self._add(kind, [then], *parts)
        part, least, most = parts
        entry = then
        if most is None:
            entry = self._add("split", [then])
            self._nodes[entry][2].append(self._build(part, entry))
        for _ in range(least, most or 0):
            entry = self._add("split", [then, self._build(part, entry)])
        return self._build(("sequence", *[part] * least), entry)


automaton = lru_cache(maxsize=512)(Automaton)


class Outcomes(NamedTuple):
    shortest: dict[tuple[bool, ...], str]  # by the outcome of each pattern
    is_complete: bool  # False if there were too many states to visit them all


@lru_cache(maxsize=512)
def joint_outcomes(patterns: tuple[Pattern, ...]) -> Outcomes:
    machines = [automaton(pattern) for pattern in patterns]
    alphabet = _alphabet(sorted({ranges for machine in machines for ranges in machine.ranges}))
    rows = [
        lru_cache(None)(lambda state, step=machine.step: [step(state, char) for char in alphabet])
        for machine in machines
    ]
    waiting = [tuple(machine.initial for machine in machines)]
    texts, shortest = {waiting[0]: ""}, dict[tuple[bool, ...], str]()
    for states in waiting:
        shortest.setdefault(tuple(map(Automaton.accepts, machines, states)), texts[states])
        if len(texts) > _MAX_STATES:
            return Outcomes(shortest, is_complete=False)
        successors = zip(
            *(row(state) for row, state in zip(rows, states, strict=True)), strict=True
        )
        for char, following in zip(alphabet, successors, strict=False):
            if following not in texts:
                texts[following] = texts[states] + char
                waiting.append(following)
    return Outcomes(shortest, is_complete=True)


def _alphabet(classes: Sequence[Ranges]) -> list[str]:
    """The plainest character of each set that no class tells apart."""
    edges = {edge for ranges in classes for low, high in ranges for edge in (low, high + 1)}
    codes = [code for code in sorted(edges | {1, 0xE000}) if 0 < code <= sys.maxunicode]
    usable = [chr(code) for code in codes if not 0xD800 <= code < 0xE000]
    chosen: dict[tuple[bool, ...], str] = {}
    for char in dict.fromkeys([*_PLAINEST, *usable, "\0"]):
        code = ord(char)
        signature = tuple(any(low <= code <= high for low, high in ranges) for ranges in classes)
        chosen.setdefault(signature, char)
    return list(chosen.values())
