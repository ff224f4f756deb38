"""What one part of a condition tells the rest: which fields are present, or that it cannot be."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from pinfold_compiler.conditions.shapes import Shape
from pinfold_compiler.conditions.signatures import TYPE_NAMES
from pinfold_compiler.conditions.tree import Expr

Path = tuple[str, ...]
Present = frozenset[Path] | None  # None: this outcome never happens for the tool

_NOTHING: Present = frozenset()
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "_==_": operator.eq,
    "_!=_": operator.ne,
    "@in": lambda item, items: isinstance(items, list) and item in items,
    "startsWith": lambda text, part: str(text).startswith(str(part)),
    "endsWith": lambda text, part: str(text).endswith(str(part)),
    "contains": lambda text, part: str(part) in str(text),
}


def both(first: Present, second: Present) -> Present:
    return None if first is None or second is None else first | second


class Guards:
    def __init__(self, tool: Mapping[str, str], shapes: Mapping[str, Shape | None]) -> None:
        self._tool = tool
        self._shapes = shapes
        self._known: dict[tuple[Expr, bool], Present] = {}

    def given(self, expr: Expr, outcome: bool) -> Present:
        """The fields that are present whenever the expression has this outcome."""
        if (expr, outcome) not in self._known:
            self._known[expr, outcome] = self._given(expr, outcome)
        return self._known[expr, outcome]

    def _given(self, expr: Expr, outcome: bool) -> Present:
        if expr.is_call("!_"):
            return self.given(expr.operands[0], not outcome)
        if expr.is_call("_&&_", "_||_"):
            left, right = (self.given(operand, outcome) for operand in expr.operands)
            if (expr.value == "_&&_") == outcome:
                return both(left, right)
            return right if left is None else left if right is None else left & right
        if (path := expr.tested_path) and (holder := self._shape(path[:-1])):
            if holder.kinds == {"map"} and not outcome and holder.requires(path[-1]):
                return None
            if "map" in holder.kinds and outcome and not holder.may_have(path[-1]):
                return None
        if path:
            return frozenset({path}) if outcome else _NOTHING
        return None if self._fixed(expr) is (not outcome) else _NOTHING

    def _fixed(self, expr: Expr) -> bool | None:
        """The outcome of a test on the tool's name or an argument's type, where it is settled."""
        if not expr.is_call(*_TESTS) or len(expr.operands) != 2:
            return None
        left, right = expr.operands
        if left.is_call("type") and left.operands and expr.is_call("_==_", "_!=_"):
            shape, kind = self._shape(left.operands[0].path), TYPE_NAMES.get(right.value)
            if shape and kind and (kind not in shape.kinds or shape.kinds == {kind}):
                return (kind in shape.kinds) == expr.is_call("_==_")
        values = self._value(left), self._value(right)
        if None in values or not any(operand.path for operand in expr.operands):
            return None
        return _TESTS[expr.value](*values)

    def _value(self, expr: Expr) -> object:
        if expr.form == "list":
            items = [item.text for item in expr.operands]
            return None if None in items else items
        if expr.form == "select" and expr.operands[0].path == ("tool",):
            return self._tool.get(expr.value)
        return expr.text

    def _shape(self, path: Path) -> Shape | None:
        shape = self._shapes.get(path[0]) if path else None
        for name in path[1:]:
            shape = shape.field(name, True) if shape and name in shape.names else None
        return shape
