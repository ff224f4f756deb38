"""Whether a call's arguments fit the pinned definition."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import jsonschema_rs

from pinfold_runtime.core.values import Json

MAX_DEPTH = 64

# Saying why a value fails can take exponential time, so it is tried on shallow ones only.
_MAX_EXPLAINED_DEPTH = 6
_MAX_MESSAGE_CHARS = 300


class ArgumentCheck:
    def __init__(self, schema: Json) -> None:
        self._shape = _Shape([schema], schema, {})
        self.declared = self._shape.declared
        branches = self._shape.branches
        self._allows_more = not self.declared or any(map(_allows_more, branches))
        patterns = {p: True for branch in branches for p in _mapping(branch, "patternProperties")}
        self.fault: str | None = None
        try:
            self._validator = jsonschema_rs.validator_for(schema, offline=True)
            self._patterned = jsonschema_rs.validator_for(
                {"patternProperties": patterns, "additionalProperties": False}
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            self.fault = f"the pinned schema cannot be used: {str(error).splitlines()[0]}"

    def problem(self, args: Json) -> str | None:
        if self.fault:
            return self.fault
        try:
            depth = self._shape.inspect(args, 1)
            if not (self._allows_more or self.declared.issuperset(args)):
                for name in args:
                    if name not in self.declared and (problem := self.undeclared(name)):
                        raise ValueError(problem)
            if self._validator.is_valid(args):
                return None
            if depth <= _MAX_EXPLAINED_DEPTH:
                self._validator.validate(args)
        except jsonschema_rs.ValidationError as error:
            place = ".".join(map(str, error.instance_path))
            message = error.message[-_MAX_MESSAGE_CHARS:]
            return f"{place[:_MAX_MESSAGE_CHARS]}: {message}" if place else message
        except ValueError as error:
            return str(error)[:_MAX_MESSAGE_CHARS]
        return "they break the tool's input schema"

    def undeclared(self, name: str) -> str | None:
        """Why a top-level argument that the schema does not declare is refused, if it is."""
        if problem := self._shape.twin_of(name):
            return problem
        if self._allows_more or self._patterned.is_valid({name: None}):
            return None
        return f'there is no argument "{name}"; there are: {", ".join(sorted(self.declared))}'


def prompt_schema(prompt: Json) -> Json:
    listed = found if isinstance(found := prompt.get("arguments"), list) else []
    declared = [a for a in listed if isinstance(a, dict) and "name" in a]
    properties = {str(argument["name"]): {"type": "string"} for argument in declared}
    required = {str(argument["name"]) for argument in declared if argument.get("required")}
    return {"type": "object", "properties": properties, "required": sorted(required)}


class _Shape:
    """The names that a schema declares at one place in the arguments."""

    def __init__(self, schemas: list[Any], root: Json, known: "dict[object, _Shape]") -> None:
        seen: set[int] = set()
        self.branches = [branch for schema in schemas for branch in _branches(schema, root, seen)]
        self.declared = {name for each in self.branches for name in _mapping(each, "properties")}
        self._folded = {_fold(name): name for name in self.declared}
        self._root = root
        self._known = known
        self._below: dict[str | None, _Shape] = {}

    def inspect(self, value: Json | list[Any], level: int) -> int:
        """Return the depth. Refuse `Path` for `path`, as some servers would take it for that."""
        if level > MAX_DEPTH:
            raise ValueError(f"they are nested deeper than {MAX_DEPTH} levels")
        deepest = level
        for key, item in value.items() if isinstance(value, dict) else zip(repeat(None), value):
            if key is not None and key not in self.declared:
                if problem := self.twin_of(key):
                    raise ValueError(problem)
                key = None
            if isinstance(item, (dict, list)):
                deepest = max(deepest, self._shape_of(key).inspect(item, level + 1))
        return deepest

    def twin_of(self, undeclared: str) -> str | None:
        twin = self._folded.get(_fold(undeclared))
        return twin and f'"{undeclared}" differs from "{twin}" only in letter case'

    def _shape_of(self, name: str | None) -> "_Shape":
        """None stands for the items of a list and for every undeclared name."""
        if not self.branches:
            return self
        if name not in self._below:
            schemas = [found for branch in self.branches for found in _below(branch, name)]
            # Shared by schema, so that a recursive one does not grow with the paths that are sent.
            key = frozenset(map(id, schemas))
            self._below[name] = self._known.get(key) or _Shape(schemas, self._root, self._known)
            self._known[key] = self._below[name]
        return self._below[name]


def _below(schema: Json, name: str | None) -> Iterator[object]:
    if name is not None:
        yield _mapping(schema, "properties").get(name)
        return
    yield from _mapping(schema, "patternProperties").values()
    for key in ("items", "prefixItems", "additionalProperties"):
        yield from found if isinstance(found := schema.get(key), list) else [found]


def _fold(name: str) -> str:
    return name.upper().casefold()


def _mapping(schema: Json, key: str) -> Json:
    found = schema.get(key)
    return found if isinstance(found, dict) else {}


def _allows_more(schema: Json) -> bool:
    keys = ("additionalProperties", "unevaluatedProperties")
    return any(schema.get(key, False) is not False for key in keys)


def _branches(schema: object, root: Json, seen: set[int]) -> Iterator[Json]:
    """The schema and all those that describe the same object, through `$ref` and unions."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    others = [follow_reference(schema, root), schema.get("then"), schema.get("else")]
    others += _mapping(schema, "dependentSchemas").values()
    for key in ("allOf", "anyOf", "oneOf"):
        if isinstance(schema.get(key), list):
            others += schema[key]
    for other in others:
        yield from _branches(other, root, seen)


def follow_reference(schema: Json, root: Json) -> object:
    """What the schema's `$ref` points at within `root`, if anything."""
    reference = schema.get("$ref")
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    target: object = root
    for step in reference.split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target
