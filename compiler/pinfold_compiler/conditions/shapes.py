"""What a JSON Schema says of a value, through `$ref`, unions, lists and nested objects.

A shape admits every value that the schema does, and perhaps more. Proofs rely on that.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from pinfold_runtime.core.arguments import follow_reference
from pinfold_runtime.core.values import Json

JSON_KINDS = frozenset({"null", "bool", "int", "double", "string", "list", "map"})

_KINDS_BY_TYPE = {
    "null": {"null"},
    "boolean": {"bool"},
    "integer": {"int", "double"},  # 1.0 is an integer to JSON Schema
    "number": {"int", "double"},
    "string": {"string"},
    "array": {"list"},
    "object": {"map"},
}
_MAX_BRANCHES = 64
_MAX_STEPS = 2000

Branch = tuple[Json, ...]  # schemas that all hold at once


def kind_of(value: object) -> str:
    names = {"NoneType": "null", "float": "double", "str": "string", "dict": "map"}
    return names.get(type(value).__name__, type(value).__name__)


class Shape:
    """A value fits at least one of the branches. With none, there is no such value."""

    def __init__(self, branches: Iterable[Branch], root: Json, is_root: bool = False) -> None:
        self.branches = list(branches)
        self.root = root
        self._is_root = is_root
        self._fields: dict[tuple[str, bool], Shape] = {}

    @classmethod
    def of(cls, schema: object) -> "Shape":
        root = schema if isinstance(schema, dict) else {}
        return cls(_Expansion(root).branches([schema]), root, is_root=True)

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset().union(*map(branch_kinds, self.branches))

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(
            name for part in self._parts() for name in _mapping(part.get("properties"))
        )

    @cached_property
    def invites_more(self) -> bool:
        more = ("additionalProperties", "unevaluatedProperties", "patternProperties")
        return any(part.get(key, False) is not False for part in self._parts() for key in more)

    def may_have(self, name: str) -> bool:
        """Whether the field is declared, or the schema leaves its fields to the caller."""
        is_free_form = not self.names and (self.note("properties") is None or not self._is_root)
        return name in self.names or self.invites_more or is_free_form

    def requires(self, name: str) -> bool:
        return all(name in required_names(branch) for branch in self.of_kind("map"))

    def field(self, name: str, declared_only: bool = False) -> "Shape":
        """With `declared_only`, branches that say nothing of the field are passed over."""
        if (name, declared_only) not in self._fields:
            found = [_field_schemas(branch, name) for branch in self.of_kind("map")]
            found = [schemas for schemas in found if schemas or not declared_only]
            self._fields[name, declared_only] = self._union(found)
        return self._fields[name, declared_only]

    @cached_property
    def items(self) -> "Shape":
        return self._union(
            [
                [p["items"] for p in branch if "items" in p and "prefixItems" not in p]
                for branch in self.of_kind("list")
            ]
        )

    @cached_property
    def values(self) -> list[Any] | None:
        """All that the value can be, where `enum` or `const` says so."""
        listed = [branch_values(branch) for branch in self.branches]
        return None if None in listed else [value for found in listed for value in found or ()]

    def note(self, keyword: str) -> Any:
        """An annotation such as `default` or `description`."""
        return next((part[keyword] for part in self._parts() if keyword in part), None)

    def _parts(self) -> Iterator[Json]:
        return (part for branch in self.branches for part in branch)

    def of_kind(self, kind: str) -> list[Branch]:
        return [branch for branch in self.branches if kind in branch_kinds(branch)]

    def _union(self, alternatives: list[list[object]]) -> "Shape":
        expansion = _Expansion(self.root)
        branches = [branch for schemas in alternatives for branch in expansion.branches(schemas)]
        return Shape(branches if len(branches) <= 4 * _MAX_BRANCHES else [()], self.root)


def branch_kinds(branch: Branch) -> frozenset[str]:
    kinds = JSON_KINDS
    for part in branch:
        if isinstance(types := part.get("type"), (str, list)):
            types = [types] if isinstance(types, str) else types
            kinds &= {kind for name in types for kind in _KINDS_BY_TYPE.get(str(name), JSON_KINDS)}
    if (values := _listed(branch)) is not None:
        listed = set(map(kind_of, values))
        kinds &= (listed | {"int", "double"}) if listed & {"int", "double"} else listed
    return kinds


def branch_values(branch: Branch) -> list[Any] | None:
    return [None] if branch_kinds(branch) == {"null"} else _listed(branch)


def required_names(branch: Branch) -> list[str]:
    lists = [part["required"] for part in branch if isinstance(part.get("required"), list)]
    return [name for names in lists for name in names if isinstance(name, str)]


def _listed(branch: Branch) -> list[Any] | None:
    for part in branch:
        if "const" in part:
            return [part["const"]]
        if isinstance(part.get("enum"), list):
            return list(part["enum"])
    return None


def _field_schemas(branch: Branch, name: str) -> list[object]:
    schemas = []
    for part in branch:
        if name in (declared := _mapping(part.get("properties"))):
            schemas.append(declared[name])
        elif "additionalProperties" in part and "patternProperties" not in part:
            schemas.append(part["additionalProperties"])
    return schemas


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


class _Expansion:
    """Multiplies unions out. What is too large or circular is dropped, which admits more."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._open: set[int] = set()
        self._steps = 0
        # These drafts ignore whatever stands beside a `$ref`.
        self._reference_stands_alone = "draft-0" in str(root.get("$schema"))

    def branches(self, schemas: Iterable[object]) -> list[Branch]:
        result: list[Branch] = [()]
        for schema in schemas:
            result = _product(result, self._of(schema))
        return result

    def _of(self, schema: object) -> list[Branch]:
        self._steps += 1
        if schema is False:
            return []
        is_runaway = self._steps > _MAX_STEPS or len(self._open) > _MAX_BRANCHES
        if not isinstance(schema, dict) or id(schema) in self._open or is_runaway:
            return [()]
        self._open.add(id(schema))
        result = self._combined(schema)
        self._open.remove(id(schema))
        return result

    def _combined(self, schema: Json) -> list[Branch]:
        result: list[Branch] = [(schema,)]
        if "$ref" in schema:
            target = self._of(follow_reference(schema, self._root))
            if self._reference_stands_alone:
                notes: Json = {
                    key: schema[key] for key in ("default", "description") if key in schema
                }
                return _product([(notes,)], target)
            result = _product(result, target)
        if isinstance(schema.get("allOf"), list):
            result = _product(result, self.branches(schema["allOf"]))
        unions = [schema[key] for key in ("anyOf", "oneOf") if isinstance(schema.get(key), list)]
        dependent = _mapping(schema.get("dependentSchemas")).values()
        if sometimes := [*(schema[key] for key in ("then", "else") if key in schema), *dependent]:
            unions.append([True, *sometimes])
        for union in unions:
            result = _product(result, [branch for option in union for branch in self._of(option)])
        return result


def _product(ours: list[Branch], theirs: list[Branch]) -> list[Branch]:
    if len(ours) > 1 and len(ours) * len(theirs) > _MAX_BRANCHES:
        return ours
    return [one + other for one in ours for other in theirs]
