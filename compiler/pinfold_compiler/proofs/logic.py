"""Z3 terms in a context of their own, so that no proof depends on what ran before it."""

import ctypes
from collections.abc import Hashable, Iterable
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

import z3

Term = Any

LAST_CHAR = 0x2FFFF  # Z3's. It stands for all that follow, so no constant may come near it.
_LAST_CONSTANT_CHAR = "\U0001ffff"


class Unsupported(Exception):
    """An expression has no exact translation."""


class Truth(NamedTuple):
    """A condition's outcome. Where neither holds, it cannot be evaluated."""

    true: Term
    false: Term


class Logic:
    def __init__(self) -> None:
        self.context = z3.Context()
        self.yes, self.no = z3.BoolVal(True, self.context), z3.BoolVal(False, self.context)
        self.facts: list[Term] = []  # true of every real call
        self.texts: dict[str, Term] = {}  # every string constant so far
        self.anything = z3.Full(z3.ReSort(z3.StringSort(self.context)))
        self._numbers = count()
        self._unknowns: dict[Hashable, Truth] = {}

    def flag(self) -> Term:
        return z3.Bool(f"b{next(self._numbers)}", self.context)

    def integer(self) -> Term:
        return z3.Int(f"i{next(self._numbers)}", self.context)

    def real(self) -> Term:
        return z3.Real(f"r{next(self._numbers)}", self.context)

    def string(self) -> Term:
        return z3.String(f"s{next(self._numbers)}", self.context)

    def unknown(self, key: Hashable) -> Truth:
        """Any outcome at all, but the same one wherever the key is the same."""
        if key not in self._unknowns:
            self._unknowns[key] = truth = Truth(self.flag(), self.flag())
            self.facts.append(self.negate(self.all(*truth)))
        return self._unknowns[key]

    def fixed(self, value: bool) -> Term:
        return self.yes if value else self.no

    def all(self, *terms: Term) -> Term:
        return self._join(z3.And, terms, self.yes, self.no)

    def any(self, *terms: Term) -> Term:
        return self._join(z3.Or, terms, self.no, self.yes)

    def _join(self, join: Any, terms: Iterable[Term], neutral: Term, final: Term) -> Term:
        kept = [term for term in terms if term is not neutral]
        if any(term is final for term in kept):
            return final
        return join(kept) if kept[1:] else kept[0] if kept else neutral

    def negate(self, term: Term) -> Term:
        return self.no if term is self.yes else self.yes if term is self.no else z3.Not(term)

    def implies(self, premise: Term, conclusion: Term) -> Term:
        return self.any(self.negate(premise), conclusion)

    def decided(self, is_defined: Term, holds: Term) -> Truth:
        return Truth(self.all(is_defined, holds), self.all(is_defined, self.negate(holds)))

    def number(self, value: float) -> Term:
        return z3.RealVal(str(Fraction(value)), self.context)

    def text(self, value: str) -> Term:
        if value not in self.texts:
            if "\0" in value or max(value, default="") > _LAST_CONSTANT_CHAR:
                raise Unsupported
            self.texts[value] = self._spelt(value)
        return self.texts[value]

    def literal(self, value: str) -> Term:
        return z3.Re(self._spelt(value))

    def char(self, code: int) -> Term:
        return self._spelt(chr(code))

    def chars(self, ranges: Iterable[tuple[int, int]]) -> Term:
        parts = [z3.Range(self.char(low), self.char(high)) for low, high in ranges]
        return z3.Union(parts) if parts else z3.Empty(self.anything.sort())

    def _spelt(self, value: str) -> Term:
        return z3.StringVal(value.replace("\\", "\\u{5c}"), self.context)  # Z3 reads escapes


def text_of(model: Any, term: Term) -> str:
    value = model.eval(term, model_completion=True)
    length = z3.Z3_get_string_length(value.ctx_ref(), value.as_ast())
    codes = (ctypes.c_uint * length)()
    z3.Z3_get_string_contents(value.ctx_ref(), value.as_ast(), length, codes)
    return "".join(map(chr, codes))


def number_of(model: Any, term: Term) -> int | float:
    value = Fraction(model.eval(term, model_completion=True).as_string())
    return int(value) if value.denominator == 1 else float(value)


def holds_in(model: Any, term: Term) -> bool:
    return bool(z3.is_true(model.eval(term, model_completion=True)))
