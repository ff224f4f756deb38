"""Texts that a proof ranges over. Z3 sees only the outcome of each test on them."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import z3

from pinfold_compiler.proofs.automata import START, Pattern, automaton, joint_outcomes, literal
from pinfold_compiler.proofs.logic import Logic, Term, Unsupported


class Text:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self.patterns: dict[Pattern, Term] = {}
        self.literals: dict[str, Term] = {}
        self.twins: dict[Text, Term] = {}  # the texts that it is compared with
        self.is_measured = False
        self.witnesses: list[str] = []  # one for each way that its tests can come out

    @cached_property
    def size(self) -> Term:
        self.is_measured = True
        self._logic.facts.append((size := self._logic.integer()) >= 0)
        return size

    def matches(self, pattern: Pattern) -> Term:
        if pattern not in self.patterns:
            self.patterns[pattern] = self._logic.flag()
        return self.patterns[pattern]

    def equals(self, other: "str | Text") -> Term:
        if isinstance(other, str):
            if other not in self.literals:
                self.literals[other] = self._logic.flag()
            return self.literals[other]
        if other is not self and other not in self.twins:
            self.twins[other] = other.twins[self] = self._logic.flag()
        return self.twins.get(other, self._logic.yes)

    def tests_on(self, text: str) -> tuple[bool, ...]:
        return tuple(automaton(pattern).matches(text) for pattern in self.patterns)

    def is_like(self, text: str) -> Term:
        """That every test comes out as on this text. Unless it is a literal, it may be longer."""
        logic = self._logic
        flags = map(logic.is_, self.patterns.values(), self.tests_on(text))
        if text in self.literals:
            sized = self.size == len(text) if self.is_measured else logic.yes
            return logic.all(self.literals[text], sized, *flags)
        sized = self.size >= len(text) if self.is_measured else logic.yes
        return logic.all(self._is_no_literal, sized, *flags)

    @cached_property
    def _is_no_literal(self) -> Term:
        return self._logic.negate(self._logic.any(*self.literals.values()))

    def settle(self) -> None:
        """State how its tests bear on each other. Call it once they are all made."""
        logic = self._logic
        spellings = (literal(text, starts=False) for text in self.literals)
        is_literal = ("sequence", START, ("either", *spellings))
        outcomes = joint_outcomes((is_literal, *self.patterns))
        self.witnesses = [*self.literals]
        self.witnesses += [text for found, text in outcomes.shortest.items() if not found[0]]
        if len(self.literals) > 1:
            logic.facts.append(z3.AtMost(*self.literals.values(), 1))
        if outcomes.is_complete:
            logic.facts.append(logic.any(*map(self.is_like, self.witnesses)))

    def equal_tests(self, twin: "Text") -> Iterator[Term]:
        for pattern, flag in list(self.patterns.items()):
            yield flag == twin.matches(pattern)
        for text, flag in list(self.literals.items()):
            yield flag == twin.equals(text)
        if self.is_measured:
            yield self.size == twin.size


Parts = tuple[Text | str, ...]  # a text, joined from unknown and constant parts


def settle_texts(logic: Logic, texts: Iterable[Text]) -> None:
    texts = list(texts)
    for text in texts:
        for twin, are_equal in text.twins.items():
            logic.facts.append(logic.implies(are_equal, logic.all(*text.equal_tests(twin))))
    for text in texts:
        text.settle()
    for text in texts:
        for twin, are_equal in text.twins.items():
            for shared in [name for name in text.literals if name in twin.literals]:
                both = logic.all(text.literals[shared], twin.literals[shared])
                logic.facts.append(logic.implies(both, are_equal))


def constant_of(parts: Parts) -> str | None:
    constants = [part for part in parts if isinstance(part, str)]
    return "".join(constants) if len(constants) == len(parts) else None


def single(parts: Parts) -> Text:
    if len(parts) != 1 or not isinstance(parts[0], Text):
        raise Unsupported
    return parts[0]


def found_in(logic: Logic, parts: Parts, pattern: Pattern) -> Term:
    if (constant := constant_of(parts)) is not None:
        return logic.fixed(automaton(pattern).matches(constant))
    return single(parts).matches(pattern)


def same_text(logic: Logic, left: Parts, right: Parts) -> Term:
    for parts, other in ((left, right), (right, left)):
        if (constant := constant_of(other)) is not None:
            if sum(isinstance(part, Text) for part in parts) > 2:
                raise Unsupported
            return _spells(logic, parts, constant)
    return single(left).equals(single(right))


def _spells(logic: Logic, parts: Parts, text: str) -> Term:
    if not parts:
        return logic.fixed(not text)
    first, rest = parts[0], parts[1:]
    if isinstance(first, str):
        return _spells(logic, rest, text[len(first) :]) if text.startswith(first) else logic.no
    cuts = range(len(text) + 1) if rest else [len(text)]
    ends = ((cut, _spells(logic, rest, text[cut:])) for cut in cuts)
    return logic.any(
        *(logic.all(first.equals(text[:cut]), end) for cut, end in ends if end is not logic.no)
    )
