"""The variables and functions that the evaluator has, by kind of value."""

from functools import cache

from pinfold_compiler.conditions.shapes import JSON_KINDS, Shape
from pinfold_runtime.core.values import Json

Kinds = frozenset[str]

ANY: Kinds = JSON_KINDS | {"uint", "bytes", "timestamp", "duration", "type"}
NUMBERS: Kinds = frozenset({"int", "uint", "double"})
TYPE_NAMES = {name: name for name in ANY - {"null", "timestamp", "duration"}} | {
    "null_type": "null"
}


def _record(**fields: Json) -> Shape:
    return Shape.of({"type": "object", "properties": fields, "required": list(fields)})


_TEXT = {"type": "string"}
RECORDS = {
    "agent": _record(name=_TEXT, audiences={"type": "array", "items": _TEXT}),
    "host": _record(home=_TEXT, workspace=_TEXT),
    "tool": _record(
        server=_TEXT, name=_TEXT, **{"class": {"enum": ["read", "write", "destructive"]}}
    ),
}

_NUMBER = "int|uint|double"
_SAME = ["int int -> int", "uint uint -> uint", "double double -> double"]
_SIZE = ["string|bytes|list|map -> int"]
_ORDER = [
    f"{kind} {kind} -> bool"
    for kind in (_NUMBER, "string", "bytes", "bool", "timestamp", "duration")
]
_TEXT_TEST = ["string string -> bool"]
_CALENDAR = ["timestamp -> int", "timestamp string -> int"]
FUNCTIONS = {
    **dict.fromkeys(("_<_", "_<=_", "_>_", "_>=_"), _ORDER),
    "_+_": [
        *_SAME,
        *(f"{kind} {kind} -> {kind}" for kind in ("string", "bytes", "list", "duration")),
        "timestamp duration -> timestamp",
        "duration timestamp -> timestamp",
    ],
    "_-_": [
        *_SAME,
        "duration|timestamp duration -> duration|timestamp",
        "timestamp timestamp -> duration",
    ],
    "_*_": _SAME,
    "_/_": _SAME,
    "_%_": _SAME[:2],
    "-_": ["int -> int", "double -> double"],
    "size": _SIZE,
    "matches": _TEXT_TEST,
    "int": [f"{_NUMBER}|string|timestamp|bool -> int"],
    "uint": [f"{_NUMBER}|string -> uint"],
    "double": [f"{_NUMBER}|string -> double"],
    "string": [f"{_NUMBER}|string|bytes|bool|timestamp|duration -> string"],
    "bytes": ["string|bytes -> bytes"],
    "bool": ["string|bool -> bool"],
    "timestamp": ["string|int|timestamp -> timestamp"],
    "duration": ["string|duration -> duration"],
    "type": ["any -> type"],
    "dyn": ["any -> any"],
}
METHODS = {
    **dict.fromkeys(("startsWith", "endsWith", "contains", "matches", "within"), _TEXT_TEST),
    "size": _SIZE,
    "host": ["string -> string"],
    **dict.fromkeys(
        ("getFullYear", "getMonth", "getDate", "getDayOfYear", "getDayOfMonth", "getDayOfWeek"),
        _CALENDAR,
    ),
    **dict.fromkeys(
        ("getHours", "getMinutes", "getSeconds", "getMilliseconds"), (*_CALENDAR, "duration -> int")
    ),
}


def signatures(function: str, is_method: bool) -> list[str]:
    return list((METHODS if is_method else FUNCTIONS).get(function, ()))


@cache
def result_kinds(function: str, is_method: bool, operands: tuple[Kinds, ...]) -> Kinds:
    """Empty when no overload takes these operands."""
    result: Kinds = frozenset()
    for signature in signatures(function, is_method):
        *takes, gives = (
            ANY if word == "any" else frozenset(word.split("|"))
            for word in signature.replace(" ->", "").split()
        )
        if len(takes) == len(operands) and all(map(frozenset.intersection, takes, operands)):
            result |= gives
    return result


def describe(kinds: Kinds) -> str:
    if kinds >= JSON_KINDS:
        return "any value"
    names = {"number" if kinds >= {"int", "double"} and k in NUMBERS else k for k in kinds}
    return " or ".join(sorted(names, key=lambda name: (name == "null", name)))
