"""Whether a call's arguments fit the pinned definition."""

from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from pinfold_runtime.core.values import Json

MAX_DEPTH = 64

# Saying why a value fails can take exponential time, so it is tried on shallow ones only.
_MAX_EXPLAINED_DEPTH = 6
_MAX_MESSAGE_CHARS = 300


class ArgumentCheck:
    def __init__(self, schema: Json) -> None:
        branches = list(_branches(schema, schema, set()))
        self.declared = {name for branch in branches for name in _mapping(branch, "properties")}
        self._folded = {_fold(name): name for name in self.declared}
        self._allows_more = not self.declared or any(map(_allows_more, branches))
        self._patterns = {
            pattern: True
            for branch in branches
            for pattern in _mapping(branch, "patternProperties")
        }
        self._nested_names = {_fold(name) for name in _property_names(schema)}
        self.fault: str | None = None
        try:
            self._validator = jsonschema_rs.validator_for(schema, offline=True)
            self._patterned = jsonschema_rs.validator_for(
                {"patternProperties": self._patterns, "additionalProperties": False}
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            self.fault = f"the pinned schema cannot be used: {str(error).splitlines()[0]}"

    @classmethod
    def for_prompt(cls, prompt: Json) -> "ArgumentCheck":
        declared = [a for a in prompt.get("arguments") or () if isinstance(a, dict) and "name" in a]
        properties = {str(argument["name"]): {"type": "string"} for argument in declared}
        required = {str(argument["name"]) for argument in declared if argument.get("required")}
        return cls({"type": "object", "properties": properties, "required": sorted(required)})

    def problem(self, args: Json) -> str | None:
        if self.fault:
            return self.fault
        if not self.declared.issuperset(args):
            for name in args:
                if name not in self.declared and (problem := self._undeclared(name)):
                    return problem[:_MAX_MESSAGE_CHARS]
        try:
            depth = self._depth(args, 1)
            if self._validator.is_valid(args):
                return None
            if depth > _MAX_EXPLAINED_DEPTH:
                return "they break the tool's input schema"
            self._validator.validate(args)
        except jsonschema_rs.ValidationError as error:
            place = ".".join(map(str, error.instance_path))
            message = error.message[-_MAX_MESSAGE_CHARS:]
            return f"{place[:_MAX_MESSAGE_CHARS]}: {message}" if place else message
        except ValueError as error:
            return str(error)[:_MAX_MESSAGE_CHARS]
        return "they break the tool's input schema"

    def _undeclared(self, name: str) -> str | None:
        if twin := self._folded.get(_fold(name)):
            return f'"{name}" differs from the argument "{twin}" only in letter case'
        if self._allows_more or self._patterned.is_valid({name: None}):
            return None
        return f'there is no argument "{name}"; there are: {", ".join(sorted(self.declared))}'

    def _depth(self, value: Json | list[Any], level: int) -> int:
        """Also refuses `path` beside `Path`, which a server that folds case would merge."""
        if level > MAX_DEPTH:
            raise ValueError(f"they are nested deeper than {MAX_DEPTH} levels")
        if isinstance(value, dict) and len(value) > 1 and level > 1:
            names = [name for name in map(_fold, value) if name in self._nested_names]
            if len(set(names)) < len(names):
                raise ValueError("two keys of one object differ only in letter case")
        deepest = level
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, (dict, list)):
                deepest = max(deepest, self._depth(item, level + 1))
        return deepest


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


def _property_names(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from _mapping(schema, "properties")
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            yield from _property_names(item)
