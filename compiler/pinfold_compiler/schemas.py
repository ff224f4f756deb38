"""The JSON Schemas. `python -m pinfold_compiler.schemas FOLDER` writes the published ones."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from pinfold_compiler.model import PolicyFile
from pinfold_runtime.core.pin import Pin
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.values import Json

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


@cache
def strict_schema() -> Json:
    """A policy file once its shorthands are written out. It has no unions, so errors are exact."""
    schema = msgspec.json.schema(PolicyFile)
    inlined: Json = _inline(schema, schema.pop("$defs"))
    return inlined


def _inline(schema: Json, definitions: Json) -> Json:
    """Also drops null, which the model uses for a key that is left out."""
    schema = {k: v for k, v in schema.items() if k != "title" and v is not None}
    if "anyOf" in schema:
        (branch,) = (option for option in schema.pop("anyOf") if option != {"type": "null"})
        return _inline(branch, definitions) | schema
    if "$ref" in schema:
        return _inline(definitions[schema.pop("$ref").rpartition("/")[2]], definitions) | schema
    return _map_children(schema, lambda child: _inline(child, definitions))


def _map_children(schema: Json, change: Any) -> Json:
    schema = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = change(schema[key])
    if "properties" in schema:
        schema["properties"] = {name: change(s) for name, s in schema["properties"].items()}
    return schema


def takes_any_scalar(schema: Json) -> bool:
    """Whether an unquoted number or boolean here is read as the text that was written."""
    return schema.get("type") == "string"


def _with_shorthands(schema: Json) -> Json:
    schema = _map_children(schema, _with_shorthands)
    if schema.get("type") == "array":
        notes: Json = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return {**notes, "anyOf": [schema, schema["items"]]}
    if schema.get("type") == "object" and not schema.get("required"):
        schema["type"] = ["object", "null"]
    elif takes_any_scalar(schema) and "format" not in schema:
        schema["type"] = ["string", "number", "boolean"]
    return schema


def published_schemas() -> dict[str, Json]:
    pin, bundle = msgspec.json.schema(Pin), msgspec.json.schema(Policy)
    bundle["$defs"] |= pin["$defs"]
    bundle["$defs"]["Server"]["properties"]["pin"] = {"$ref": pin["$ref"]}
    policy = _with_shorthands(strict_schema())
    return {
        "policy.schema.json": {**_DIALECT, "title": "Pinfold policy file", **policy},
        "pin.schema.json": {**_DIALECT, "title": "Pinfold pin", **pin},
        "bundle.schema.json": {**_DIALECT, "title": "policy.json in a Pinfold bundle", **bundle},
    }


if __name__ == "__main__":
    for name, published in published_schemas().items():
        Path(sys.argv[1], name).write_bytes(json.dumps(published, indent=2).encode() + b"\n")
