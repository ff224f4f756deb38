"""A condition's syntax tree, taken from the evaluator's own parser so that both read it alike."""

import re
import struct
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from typing import Any, Literal

from msgspec import Struct

from pinfold_runtime.core.conditions import ConditionError, Conditions
from pinfold_runtime.core.values import encode_sorted

Form = Literal["constant", "name", "select", "has", "call", "method", "list", "map", "loop"]
_Message = dict[int, list[Any]]  # protobuf fields by number, as in CEL's `syntax.proto`

_TOKEN = re.compile(
    r"""//[^\n]*|[rRbB]{0,2}("{3}|'{3}|["'])(?:\\.|.)*?\1|-?[0-9][\w.]*|\w+|[=!<>&|]+|.""", re.S
)
_FIELD = re.compile(r"\.\s*`?")


class Unsigned(int):
    """A constant such as `1u`."""


class Expr(Struct, frozen=True, eq=False):
    """`value` is the constant, the name, the field, the function, or the macro of a loop.

    A method's first operand is its receiver. A loop has its range, then its one or two bodies.
    `x["a"]` is read as `x.a`.
    """

    form: Form
    value: Any
    operands: tuple["Expr", ...] = ()
    variable: str = ""  # of a loop
    id: int = 0

    def walk(self) -> Iterator["Expr"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def is_call(self, *functions: str) -> bool:
        return self.form in ("call", "method") and self.value in functions

    @property
    def text(self) -> str | None:
        """The value, if this is a string constant."""
        return self.value if self.form == "constant" and isinstance(self.value, str) else None

    @property
    def path(self) -> tuple[str, ...]:
        """`("args", "a", "b")` for `args.a.b` or `has(args.a.b)`; empty for anything else."""
        if self.form == "name":
            return (self.value,)
        if self.form in ("select", "has") and (base := self.operands[0].path):
            return (*base, self.value)
        return ()

    @property
    def tested_path(self) -> tuple[str, ...]:
        """The field whose presence `has(x.a)` or `"a" in x` asks for; empty for anything else."""
        if self.is_call("@in") and self.operands[0].text is not None and self.operands[1].path:
            return (*self.operands[1].path, self.operands[0].value)
        return self.path if self.form == "has" else ()


class Tree:
    def __init__(self, source: str, serialized: bytes) -> None:
        self.source = source
        self._parsed = _message(_message(serialized)[2][0])
        self.root = _expr(self._parsed[2][0])
        self.nodes = list(self.root.walk())
        self.names = {node.value for node in self.nodes if node.form == "name"}

    @cached_property
    def arguments(self) -> frozenset[str]:
        """The arguments that it reads or asks for by name."""
        paths = (node.path or node.tested_path for node in self.nodes)
        return frozenset(path[1] for path in paths if path[1:] and path[0] == "args")

    def comments(self) -> list[tuple[int, int]]:
        tokens = _TOKEN.finditer(self.source) if "//" in self.source else ()
        return [(t.start(), t.start() + len(t[0].rstrip())) for t in tokens if t[0][:2] == "//"]

    def span(self, expr: Expr) -> tuple[int, int]:
        """Where the token stands that names the expression: its field, function or operator."""
        start = self._positions.get(expr.id, 0)
        if expr.form == "has":
            found = re.compile(rf"[.\"'`\s]({re.escape(expr.value)})\b").search(self.source, start)
            return found.span(1) if found else (start, start + 1)
        if expr.form == "select" and (dot := _FIELD.match(self.source, start)):
            return dot.end(), dot.end() + len(expr.value)
        if self.source[start : start + 1] == "(" and isinstance(expr.value, str):
            end = len(self.source[:start].rstrip())
            return end - len(expr.value), end
        token = _TOKEN.match(self.source, start)
        return start, token.end() if token else start + 1

    @cached_property
    def _positions(self) -> dict[int, int]:
        entries = map(_message, _message(self._parsed[3][0]).get(4, ()))
        return {entry[1][0]: entry.get(2, [0])[0] for entry in entries}


@cache
def text_conditions() -> Conditions:
    """The evaluator as tests use it, where paths are only text."""
    return Conditions()


@lru_cache(maxsize=8192)
def parse(source: str) -> Tree:
    """Raises ConditionError."""
    return Tree(source, text_conditions().compile(source).serialized())


def evaluation_fault(source: str) -> str:
    """Why an expression of constants fails, or nothing."""
    try:
        text_conditions().compile(source).holds({}, {})
    except ConditionError as error:
        return str(error)
    return ""


def quoted(text: str) -> str:
    return encode_sorted(text).decode()


def _expr(data: bytes) -> Expr:
    fields = _message(data)
    id = fields.pop(2, [0])[0]
    ((kind, (encoded,)),) = fields.items()
    part = _message(encoded)
    if kind == 3:
        return Expr("constant", _constant(part), id=id)
    if kind == 4:
        return Expr("name", part[1][0].decode(), id=id)
    if kind == 5:
        form: Form = "has" if part.get(3) == [1] else "select"
        return Expr(form, part[2][0].decode(), (_expr(part[1][0]),), id=id)
    if kind == 6:
        return _call(part, id)
    if kind == 7:
        return Expr("list", None, tuple(map(_expr, part.get(1, ()))), id=id)
    if kind == 9:
        return _loop(part, id)
    if part.get(1):  # builds a protobuf message, of which the evaluator knows none
        return Expr("call", part[1][0].decode() + "{}", id=id)
    entries = map(_message, part.get(2, ()))
    return Expr("map", None, tuple(_expr(e[n][0]) for e in entries for n in (3, 4)), id=id)


def _call(part: _Message, id: int) -> Expr:
    function = part[2][0].decode()
    operands = tuple(map(_expr, (*part.get(1, ()), *part.get(3, ()))))
    if function == "_[_]" and (key := operands[1].text) is not None:
        return Expr("select", key, operands[:1], id=operands[1].id)
    return Expr("method" if 1 in part else "call", function, operands, id=id)


def _loop(part: _Message, id: int) -> Expr:
    """The parser has expanded the macro. Its step tells which one it was."""
    variable, items, step = part[1][0].decode(), _expr(part[2][0]), _expr(part[6][0])
    if step.is_call("_&&_", "_||_"):
        macro = "all" if step.value == "_&&_" else "exists"
        return Expr("loop", macro, (items, step.operands[1]), variable, id)
    if step.is_call("_+_"):
        return Expr("loop", "map", (items, step.operands[1].operands[0]), variable, id)
    test, added = step.operands[0], step.operands[1].operands[1]
    if added.form != "list":
        return Expr("loop", "exists_one", (items, test), variable, id)
    if added.operands[0].path == (variable,):
        return Expr("loop", "filter", (items, test), variable, id)
    return Expr("loop", "map", (items, test, added.operands[0]), variable, id)


def _constant(part: _Message) -> object:
    ((kind, (raw,)),) = part.items()
    if kind == 3:
        return raw - (1 << 64) if raw >> 63 else raw
    if kind == 5:
        return struct.unpack("<d", raw)[0]
    readers: dict[int, Any] = {2: bool, 4: Unsigned, 6: bytes.decode, 7: bytes}
    return None if kind == 1 else readers[kind](raw)


def _message(data: bytes) -> _Message:
    fields: _Message = {}
    at = 0
    while at < len(data):
        tag = data[at]  # no field here has a number above 15
        value: int | bytes
        if tag & 7 == 1:
            value, at = data[at + 1 : at + 9], at + 9
        else:
            number, at, shift = data[at + 1] & 127, at + 2, 7
            while data[at - 1] > 127:
                number, at, shift = number | (data[at] & 127) << shift, at + 1, shift + 7
            value, at = (data[at : at + number], at + number) if tag & 7 else (number, at)
        fields.setdefault(tag >> 3, []).append(value)
    return fields
