"""Whether a live listing is the pinned one. `pin` and the gate both compare here."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from pinfold_runtime.core.pin import Listing, Pin
from pinfold_runtime.core.policy import DriftSettings
from pinfold_runtime.core.values import Json, encode_sorted, sha256

_UNORDERED = frozenset({"required", "enum", "type"})
_SCHEMAS = frozenset({"inputSchema", "outputSchema"})
_SCHEMAS_BY_NAME = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
)
_SUBSCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)


class Drift(Struct, frozen=True):
    """The names that were added, removed or changed. False when there are none."""

    tools: frozenset[str] = frozenset()
    prompts: frozenset[str] = frozenset()
    instructions: bool = False

    def __bool__(self) -> bool:
        return bool(self.tools or self.prompts or self.instructions)

    def __or__(self, other: "Drift") -> "Drift":
        instructions = self.instructions or other.instructions
        return Drift(self.tools | other.tools, self.prompts | other.prompts, instructions)

    def covers(self, kind: str, name: str) -> bool:
        return kind != "resource" and name in (self.tools if kind == "tool" else self.prompts)

    def summary(self) -> str:
        names = [*sorted(self.tools), *(f"prompt {name}" for name in sorted(self.prompts))]
        names += ["instructions"] * self.instructions
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        return "changed: " + ", ".join(name[:100] for name in names[:5]) + more


class Match(Struct, frozen=True):
    listing: Listing  # the pinned snapshot that is nearest to the live one
    drift: Drift
    absent: frozenset[str]  # optional tools that the live server leaves out


def match_pin(pin: Pin, live: Listing, settings: DriftSettings, now: float | None) -> Match:
    found = [(listing, compare(listing, live, settings)) for listing in pin.listings(now)]
    listing, drift = min(found, key=lambda f: len(f[1].tools) + len(f[1].prompts) + bool(f[1]))
    return Match(listing, drift, frozenset(listing.tools.keys() - live.tools.keys() - drift.tools))


def compare(pinned: Listing, live: Listing, settings: DriftSettings) -> Drift:
    before, after = comparable(pinned, settings), comparable(live, settings)
    absent = {
        name
        for name in pinned.tools.keys() - live.tools.keys()
        if any(fnmatchcase(name, glob) for glob in settings.optional_tools)
    }
    return Drift(
        _changed(before["tools"], after["tools"]) - absent,
        _changed(before["prompts"], after["prompts"]),
        before.get("instructions") != after.get("instructions"),
    )


def comparable(listing: Listing, settings: DriftSettings) -> Json:
    """The listing with all that is not drift taken out: order, `1.0`, and ignored paths."""
    tree: Json = {
        "tools": {name: _definition(tool) for name, tool in listing.tools.items()},
        "prompts": {name: _plain(prompt) for name, prompt in listing.prompts.items()},
        "instructions": listing.instructions or None,
    }
    for path in settings.ignore_drift:
        _ignore(tree, path.split("."))
    # Whatever is ignored, a tool or prompt that comes or goes is drift.
    for kind, names in (("tools", listing.tools), ("prompts", listing.prompts)):
        tree[kind] = {name: tree.get(kind, {}).get(name, {}) for name in names}
    return tree


def pin_identity(encoded_pin: bytes, settings: DriftSettings) -> str:
    """What a quarantine belongs to: a bundle that changes either part is checked afresh."""
    return sha256(encoded_pin + encode_sorted(settings))


def _changed(before: Json, after: Json) -> frozenset[str]:
    # Encoded forms are compared because Python holds True equal to 1.
    return frozenset(
        name
        for name in before.keys() | after.keys()
        if encode_sorted(before.get(name)) != encode_sorted(after.get(name))
    )


def _definition(tool: Json) -> Json:
    return {key: _schema(v) if key in _SCHEMAS else _plain(v) for key, v in tool.items()}


def _schema(schema: Any) -> Any:
    """Sort the lists whose order means nothing. In `default` or `const`, order is meaning."""
    if isinstance(schema, list):
        return [_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return _plain(schema)
    result: Json = {}
    for key, value in schema.items():
        if key in _UNORDERED and isinstance(value, list):
            result[key] = sorted(map(_plain, value), key=encode_sorted)
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            result[key] = {name: _schema(item) for name, item in value.items()}
        else:
            result[key] = _schema(value) if key in _SUBSCHEMAS else _plain(value)
    return result


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _ignore(node: Any, steps: Sequence[str]) -> None:
    """Drop what the steps reach. Each is a glob for one key or index; `**` is any depth."""
    if not isinstance(node, (dict, list)):
        return
    step, rest = steps[0], steps[1:]
    keys: list[Any] = list(node) if isinstance(node, dict) else list(range(len(node)))
    if step == "**" and rest:
        for key in keys:
            _ignore(node[key], steps)
        _ignore(node, rest)
        return
    for key in reversed(keys):
        if fnmatchcase(str(key), step):
            if rest:
                _ignore(node[key], rest)
            else:
                del node[key]
