"""Plain values that fit a schema, for the arguments that no condition reads."""

import math
from typing import Any

from pinfold_compiler.conditions.shapes import Shape, kind_of, required_names
from pinfold_runtime.core.values import Json

_FORMATS = {
    "uri": "https://x.example/",
    "url": "https://x.example/",
    "email": "x@x.example",
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_PLAINEST = ("string", "int", "bool", "list", "map")
_MAX_VALUES = 120
_MAX_DEPTH = 8


def completed(given: Json, shape: Shape) -> Json:
    """With a value for each required field that is absent."""
    return _Sampler().completed(given, shape)


def sample(shape: Shape, kind: str = "") -> Any:
    return _Sampler().value(shape, kind)


class _Sampler:
    """Gives up after so many values, as a schema can require any number of them."""

    def __init__(self) -> None:
        self._left = _MAX_VALUES

    def completed(self, given: Json, shape: Shape) -> Json:
        branches = [set(required_names(branch)) for branch in shape.of_kind("map")] or [set()]
        missing = min((required - given.keys() for required in branches), key=len)
        return given | {name: self.value(shape.field(name, True)) for name in sorted(missing)}

    def value(self, shape: Shape, kind: str = "") -> Any:
        self._left -= 1
        if self._left < 0:
            return None
        if not kind:
            kind = next((k for k in _PLAINEST if k in shape.kinds or not shape.branches), "null")
        kind, examples = kind.replace("number", "int"), shape.note("examples")
        offered = [*(shape.values or ()), *(examples if isinstance(examples, list) else ())]
        for value in (*offered, shape.note("default")):
            if kind_of(value) == kind:
                return value
        if kind == "list":
            return [
                self.value(shape.items) for _ in range(min(_count(shape, "minItems"), self._left))
            ]
        return self.completed({}, shape) if kind == "map" else _scalar(shape, kind)


def _scalar(shape: Shape, kind: str) -> object:
    if kind == "string":
        return _FORMATS.get(str(shape.note("format"))) or "x" * (_count(shape, "minLength") or 1)
    if kind == "int":
        least = max(_count(shape, "minimum"), _count(shape, "exclusiveMinimum") + 1)
        return min(least, _count(shape, "maximum", least))
    return False if kind == "bool" else None


def may_be_unreadable(shape: Shape) -> bool:
    """Whether the schema admits a NUL, or an integer past 64 bits: the evaluator reads neither."""
    if shape.values is not None and all(map(_is_surely_readable, shape.values)):
        return False
    return bool(shape.kinds & {"string", "list", "map"} or _huge_integer(shape))


def spoilt(value: Any, shape: Shape, depth: int = 0) -> Any:
    """The value with something in it that the evaluator does not read."""
    if isinstance(value, list) and depth < _MAX_DEPTH:
        return [
            spoilt(value[0] if value else sample(shape.items), shape.items, depth + 1),
            *value[1:],
        ]
    if isinstance(value, dict):
        name = next((name for name, item in value.items() if isinstance(item, str)), "x")
        return {**value, name: f"{value.get(name, '')}\0"}
    if isinstance(value, str):
        return f"{value}\0"
    return _huge_integer(shape) or "\0"


def _huge_integer(shape: Shape) -> int | None:
    for sign, keyword in ((1, "maximum"), (-1, "minimum")):
        for branch in shape.of_kind("int"):
            if not any(_is_small(part.get(keyword)) for part in branch):
                return sign * 2**64
    return None


def _is_surely_readable(value: object) -> bool:
    if isinstance(value, str):
        return "\0" not in value
    return value is None or isinstance(value, bool) or _is_small(value)


def _is_small(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**62


def _count(shape: Shape, keyword: str, otherwise: int = 0) -> int:
    value = shape.note(keyword)
    return math.ceil(value) if type(value) in (int, float) and abs(value) < 10**6 else otherwise
