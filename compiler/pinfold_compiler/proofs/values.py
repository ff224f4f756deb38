"""JSON values that a proof ranges over, held to what the pinned schema says of them."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import z3

from pinfold_compiler.conditions.shapes import (
    Branch,
    Shape,
    branch_kinds,
    branch_values,
    kind_of,
)
from pinfold_compiler.proofs.logic import Logic, Term, Unsupported
from pinfold_compiler.proofs.regex import parse_regex
from pinfold_compiler.proofs.texts import Text

KINDS = ("string", "number", "bool", "list", "map", "null")
EXACT_BELOW = 2**53  # past this, the evaluator rounds an integer that it compares with a decimal

_SIZES = {"string": ("minLength", "maxLength"), "list": ("minItems", "maxItems")}
_FORMATS = {"uri": "^https?://[a-z0-9]", "email": r"^[a-z0-9]+@[a-z0-9]+(\.[a-z]+)+$"}
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}


def _kind(name: str) -> str:
    return "number" if name in ("int", "double") else name


class Value:
    """`kinds` says when the value is of each kind. Where none holds, it is an error.

    The term of a string is its `Parts`.
    """

    def __init__(self, logic: Logic, kinds: dict[str, Term], **parts: Any) -> None:
        self.logic = logic
        self.kinds = kinds
        self.constant: Any = parts.get("constant")
        self.slot: Slot | None = parts.get("slot")
        self.items: list[Value] | None = parts.get("items")  # of a list that is spelt out
        self._term: Term = parts.get("term")

    @classmethod
    def of(cls, logic: Logic, constant: object) -> "Value":
        kinds = {_kind(kind_of(constant)): logic.yes}
        if isinstance(constant, list):
            return cls(logic, kinds, items=[cls.of(logic, item) for item in constant])
        if isinstance(constant, bool):
            term = logic.fixed(constant)
        elif isinstance(constant, str) and "\0" not in constant:
            term = (constant,)
        elif isinstance(constant, (int, float)) and abs(constant) < EXACT_BELOW:
            kinds, term = {"number": logic.yes}, logic.number(constant)
        elif constant is None or isinstance(constant, dict):
            term = None
        else:
            raise Unsupported
        return cls(logic, kinds, constant=constant, term=term)

    def is_(self, kind: str) -> Term:
        return self.kinds.get(kind, self.logic.no)

    @property
    def is_defined(self) -> Term:
        return self.logic.any(*self.kinds.values())

    def term(self, kind: str) -> Term:
        return self.slot.term(kind) if self.slot else self._term


class Slot:
    """One place in a call's arguments. Its terms mean something only where it `exists`."""

    def __init__(self, logic: Logic, shape: Shape, exists: Term, is_root: bool = False) -> None:
        self.logic = logic
        self.shape = shape
        self.exists = exists
        self.fields: dict[str, Slot] = {}
        self.elements: list[Slot] = []  # some of a list's items, perhaps one twice
        self.indexed: dict[int, Slot] = {}
        self.terms: dict[str, Term] = {}
        self.sizes: dict[str, Term] = {}
        self.text = Text(logic)
        self.is_measured = False
        self.fits_pattern = logic.yes  # for examples only: schemas have another regex dialect
        kinds = [k for k in KINDS if k in map(_kind, shape.kinds)] if not is_root else ["map"]
        if len(kinds) == 1:
            self.kinds = {kinds[0]: exists}
        else:
            choice = logic.integer()
            self.kinds = {k: logic.all(exists, choice == n) for n, k in enumerate(kinds)}
            logic.facts.append(logic.implies(exists, logic.any(*self.kinds.values())))

    @cached_property
    def value(self) -> Value:
        return Value(self.logic, self.kinds, slot=self)

    def term(self, kind: str) -> Term:
        if kind not in self.terms:
            make: dict[str, Callable[[], Term]] = {
                "string": lambda: (self.text,),
                "number": self.logic.real,
                "bool": self.logic.flag,
            }
            self.terms[kind] = make[kind]()
        return self.terms[kind]

    def size(self, kind: str) -> Term:
        if kind == "string":
            self.sizes[kind] = self.term(kind)[0].size
        elif kind not in self.sizes:
            self.sizes[kind] = size = self.logic.integer()
            self.logic.facts.append(size >= 0)
        return self.sizes[kind]

    def field(self, name: str) -> "Slot":
        if name not in self.fields:
            given = self.logic.yes if self.shape.requires(name) else self.logic.flag()
            exists = self.logic.all(self.value.is_("map"), given)
            self.fields[name] = Slot(self.logic, self.shape.field(name), exists)
        return self.fields[name]

    def element(self, exists: Term) -> "Slot":
        has_items = self.logic.all(self.value.is_("list"), self.size("list") > 0)
        self.elements.append(Slot(self.logic, self.shape.items, self.logic.all(has_items, exists)))
        return self.elements[-1]

    def at(self, index: int) -> "Slot":
        if index not in self.indexed:
            self.is_measured = True
            if index:
                self.at(0)  # `settle` takes it that a list with items has one of `elements`
            self.indexed[index] = self.element(self.size("list") > index)
        return self.indexed[index]

    def walk(self) -> Iterator["Slot"]:
        yield self
        for slot in (*self.fields.values(), *self.elements):
            yield from slot.walk()

    def settle(self) -> None:
        """State the schema's limits on the terms that were used. Call it once they all are."""
        logic = self.logic
        if self.terms or self.sizes:
            fits = logic.any(*map(self._fits, self.shape.branches))
            logic.facts.append(logic.implies(self.exists, fits))
        pattern = self.shape.note("pattern") or _FORMATS.get(str(self.shape.note("format")))
        if "string" in self.terms and isinstance(pattern, str):
            with suppress(Unsupported):
                self.fits_pattern = self.text.matches(parse_regex(pattern))
        if self.elements:
            has_items = logic.all(self.value.is_("list"), self.size("list") > 0)
            logic.facts.append(
                logic.implies(has_items, logic.any(*(e.exists for e in self.elements)))
            )

    def _fits(self, branch: Branch) -> Term:
        kinds = self.kinds.keys() & map(_kind, branch_kinds(branch))
        return self.logic.any(
            *(self.logic.all(self.kinds[k], *self._limits(branch, k)) for k in sorted(kinds))
        )

    def _limits(self, branch: Branch, kind: str) -> Iterator[Term]:
        if (term := self.terms.get(kind)) is not None:
            yield self._is_listed(branch, kind)
        for part in branch:
            if kind == "number" and term is not None:
                types = (
                    part.get("type") if isinstance(part.get("type"), list) else [part.get("type")]
                )
                if "integer" in (types or ()) and "number" not in (types or ()):
                    yield z3.IsInt(term)
                for keyword, holds in _BOUNDS.items():
                    if _is_exact(part.get(keyword)):
                        yield holds(term, self.logic.number(part[keyword]))
            if kind in _SIZES and (kind in self.sizes or term is not None):
                least, most = (part.get(keyword) for keyword in _SIZES[kind])
                if _is_exact(least) and least:
                    yield self.size(kind) >= math.floor(least)
                if _is_exact(most) and most is not None:
                    yield self.size(kind) <= math.ceil(most)

    def _is_listed(self, branch: Branch, kind: str) -> Term:
        if (values := branch_values(branch)) is None:
            return self.logic.yes
        try:
            listed = [Value.of(self.logic, v) for v in values if _kind(kind_of(v)) == kind]
        except Unsupported:
            return self.logic.yes
        if kind == "string":
            return self.logic.any(*(self.text.equals(value.constant) for value in listed))
        return self.logic.any(*(self.terms[kind] == value.term(kind) for value in listed))


def _is_exact(bound: Any) -> bool:
    return type(bound) in (int, float) and abs(bound) < EXACT_BELOW
