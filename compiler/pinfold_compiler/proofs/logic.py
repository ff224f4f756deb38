"""Z3 terms in a context of their own, so that no proof depends on what ran before it."""

from collections.abc import Hashable, Iterable
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

import z3

Term = Any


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
        self._numbers = count()
        self._unknowns: dict[Hashable, Truth] = {}

    def flag(self) -> Term:
        return z3.Bool(f"b{next(self._numbers)}", self.context)

    def integer(self) -> Term:
        return z3.Int(f"i{next(self._numbers)}", self.context)

    def real(self) -> Term:
        return z3.Real(f"r{next(self._numbers)}", self.context)

    def unknown(self, key: Hashable) -> Truth:
        """Any outcome at all, but the same one wherever the key is the same."""
        if key not in self._unknowns:
            self._unknowns[key] = truth = Truth(self.flag(), self.flag())
            self.facts.append(self.negate(self.all(*truth)))
        return self._unknowns[key]

    def fixed(self, value: bool) -> Term:
        return self.yes if value else self.no

    def all(self, *terms: Term) -> Term:
        return self._join(z3.Z3_mk_and, terms, self.yes, self.no)

    def any(self, *terms: Term) -> Term:
        return self._join(z3.Z3_mk_or, terms, self.no, self.yes)

    def _join(self, join: Any, terms: Iterable[Term], neutral: Term, final: Term) -> Term:
        kept = [term for term in terms if term is not neutral]
        if any(term is final for term in kept):
            return final
        if len(kept) < 2:
            return kept[0] if kept else neutral
        # `z3.And` spends twenty times as long on checking the sorts of its operands.
        operands = (z3.Ast * len(kept))(*(term.ast for term in kept))
        return z3.BoolRef(join(self.context.ref(), len(kept), operands), self.context)

    def negate(self, term: Term) -> Term:
        if term is self.yes or term is self.no:
            return self.fixed(term is self.no)
        return z3.BoolRef(z3.Z3_mk_not(self.context.ref(), term.ast), self.context)

    def implies(self, premise: Term, conclusion: Term) -> Term:
        return self.any(self.negate(premise), conclusion)

    def decided(self, is_defined: Term, holds: Term) -> Truth:
        return Truth(self.all(is_defined, holds), self.all(is_defined, self.negate(holds)))

    def number(self, value: float) -> Term:
        return z3.RealVal(str(Fraction(value)), self.context)

    def is_(self, term: Term, value: bool) -> Term:
        return term if value else self.negate(term)

    def exactly_one(self, terms: Iterable[Term]) -> Term:
        return z3.PbEq([(term, 1) for term in terms], 1)


def best_model(solver: Any, wanted: Iterable[Term]) -> Any:
    """A model that grants each wish that the earlier ones leave room for, or None."""
    if solver.check() != z3.sat:
        return None
    model = solver.model()
    solver.push()
    for wish in wanted:
        if holds_in(model, wish):
            solver.add(wish)
        elif solver.check(wish) == z3.sat:
            model = solver.model()
            solver.add(wish)
    solver.pop()
    return model


def number_of(model: Any, term: Term) -> int | float:
    value = Fraction(model.eval(term, model_completion=True).as_string())
    return int(value) if value.denominator == 1 else float(value)


def holds_in(model: Any, term: Term) -> bool:
    return bool(z3.is_true(model.eval(term, model_completion=True)))
