"""Checks one document against the schema, and says what is wrong in the policy's own words."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import jsonschema_rs
import msgspec

from pinfold_compiler.document import Document, Route
from pinfold_compiler.findings import Finding, suggest
from pinfold_compiler.model import KEY_PATTERN, NAME_PATTERN, SERVER_NAME_PATTERN, PolicyFile
from pinfold_compiler.moments import parse_moment
from pinfold_compiler.schemas import strict_schema, takes_any_scalar
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import parse_duration, parse_size
from pinfold_runtime.core.values import Json

_FORMATS: dict[str, Callable[[str], object]] = {
    "pinfold-duration": parse_duration,
    "pinfold-size": parse_size,
    "pinfold-moment": parse_moment,
}
_PATTERN_HELP = {
    NAME_PATTERN: "use up to 128 letters, digits and _ . @ -, starting with a letter or digit",
    SERVER_NAME_PATTERN: "use up to 64 letters, digits and _ . -, starting with a letter or digit",
    KEY_PATTERN: "write the key's digest, sha256:HEX, never the key; `pinfold agent key` does so",
}
_TYPE_NAMES = {
    "object": "a mapping of keys to values",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
}
_MISPLACED = {
    ("guardrails", "expires"): "only grants expire, so that no guardrail lapses unseen",
    ("grants", "deny"): "grants only open access; to deny, write a guardrail",
    ("guardrails", "allow"): "guardrails only tighten; to allow, write a grant",
}


class Checked(NamedTuple):
    content: PolicyFile  # the well-formed entries
    findings: list[Finding]
    broken: dict[Route, Any]  # each entry that was left out, without its faulty keys


def check_shape(document: Document) -> Checked:
    data = _written_out(document.data, strict_schema(), (), document)
    faults = [] if _validator().is_valid(data) else list(_faults(data, document))
    misread = {route for route, _ in document.faults}
    faults = [*document.faults, *(fault for fault in faults if fault[0] not in misread)]
    for route, _ in faults:
        if route[2:]:
            _take(data, route[:3])
    entries = sorted({route[:2] for route, _ in faults}, key=len, reverse=True)
    broken = {route: _take(data, route) for route in entries}
    content = msgspec.convert({} if () in broken else data, PolicyFile)
    return Checked(content, [finding for _, finding in faults], broken)


def _take(data: Any, route: Route) -> Any:
    for step in route[:-1]:
        data = data.get(step) if isinstance(data, dict) else None
    return data.pop(route[-1], None) if route and isinstance(data, dict) else None


def _written_out(value: Any, schema: Json, route: Route, document: Document) -> Any:
    """A copy without shorthands: a bare value for a list, a number for text, nothing for {}."""
    kind = schema.get("type")
    if value is None:
        return {} if kind == "object" else None
    if kind == "array":
        if isinstance(value, list):
            items = schema["items"]
            return [_written_out(v, items, (*route, i), document) for i, v in enumerate(value)]
        return [_written_out(value, schema["items"], route, document)]
    if kind == "object" and isinstance(value, dict):
        return {
            key: _written_out(item, _child(schema, key), (*route, key), document)
            for key, item in value.items()
        }
    if isinstance(value, (int, float)) and takes_any_scalar(schema):
        return document.nodes[route].first.value
    return value


def _child(schema: Json, step: str | int) -> Json:
    if "properties" in schema:
        return schema["properties"].get(step) or {}
    return schema.get("items") or schema.get("additionalProperties") or {}


@cache
def _validator() -> jsonschema_rs.Validator:
    def accepts(format: str) -> Callable[[str], bool]:
        return lambda text: _format_fault(format, text) is None

    formats = {format: accepts(format) for format in _FORMATS}
    return jsonschema_rs.validator_for(
        strict_schema(), formats=formats, validate_formats=True, offline=True
    )


def _format_fault(format: str, text: str) -> UsageError | None:
    try:
        _FORMATS[format](text)
    except UsageError as error:
        return error
    return None


def _faults(data: Any, document: Document) -> Iterator[tuple[Route, Finding]]:
    for error in _validator().iter_errors(data):
        route, value, schema = _follow(data, error.instance_path)
        keyword = error.kind.name
        if keyword == "additionalProperties":
            yield from _unknown_keys(route, value, schema, document)
        elif keyword == "required":
            yield from _missing_keys(route, value, schema, document)
        elif keyword == "propertyNames":
            name = error.kind.as_dict()["error"].instance
            help = _PATTERN_HELP.get(schema["propertyNames"].get("pattern"), "give it a name")
            place = document.place((*route, name), key=True)
            yield (*route, name), Finding("bad-value", place, f'"{name}" is no valid name', help)
        else:
            yield route, _bad_value(keyword, route, value, schema, document)


def _follow(value: Any, steps: list[str | int]) -> tuple[Route, Any, Json]:
    """The validator reports a key that looks like a number as one, so each step is looked up."""
    route: Route = ()
    schema = strict_schema()
    for step in steps:
        if isinstance(value, dict) and isinstance(step, int):
            step = next(key for key in value if key.isdecimal() and int(key) == step)
        route, value, schema = (*route, step), value[step], _child(schema, step)
    return route, value, schema


def _unknown_keys(
    route: Route, value: Json, schema: Json, document: Document
) -> Iterator[tuple[Route, Finding]]:
    for key in value.keys() - schema["properties"].keys():
        help = _MISPLACED.get((str(route[0]) if route else "", key))
        help = help or suggest(key, schema["properties"])
        place = document.place((*route, key), key=True)
        yield (*route, key), Finding("unknown-key", place, f'there is no key "{key}" here', help)


def _missing_keys(
    route: Route, value: Json, schema: Json, document: Document
) -> Iterator[tuple[Route, Finding]]:
    misspelt = [suggest(key, schema["properties"]) for key in value.keys() - schema["properties"]]
    for key in schema["required"]:
        if key not in value and f'did you mean "{key}"?' not in misspelt:
            message, place = f'"{route[-1]}" needs "{key}"', document.place(route, key=True)
            choices = schema["properties"][key].get("enum")
            about = ", ".join(choices) if choices else schema["properties"][key]["description"]
            yield route, Finding("missing-key", place, message, f"add `{key}:` ({about})")


def _bad_value(keyword: str, route: Route, value: Any, schema: Json, document: Document) -> Finding:
    key = next((f'"{step}"' for step in reversed(route) if isinstance(step, str)), "the file")
    place, about = document.place(route), schema.get("description", "")
    if value is None and route[2:] == ("when",):
        return Finding("empty-condition", place, "the condition is empty", EMPTY_CONDITION_HELP)
    if value is None or keyword in ("minItems", "minLength"):
        return Finding("bad-value", place, f"{key} is empty", "give it a value, or remove it")
    if keyword == "enum":
        choices = [str(choice) for choice in schema["enum"]]
        help = _MISPLACED.get((str(route[0]), str(value))) or suggest(str(value), choices)
        if route == ("version",):
            help = "write `version: 1`, unquoted; a later format needs a later Pinfold"
        return Finding("bad-value", place, f"{key} must be {' or '.join(choices)}", help)
    if keyword == "format" and (fault := _format_fault(schema["format"], value)):
        return Finding("bad-value", place, fault.message, fault.help)
    if keyword == "pattern":
        if schema["pattern"] == KEY_PATTERN:  # what stands here may be the key itself
            place = msgspec.structs.replace(place, text="")
        help = _PATTERN_HELP[schema["pattern"]]
        return Finding("bad-value", place, f"{key} has the wrong form", help)
    if keyword in ("minimum", "maximum"):
        message = f"{key} must be from {schema['minimum']} to {schema['maximum']}"
        return Finding("bad-value", place, message, about)
    if schema["type"] == "string":
        about = "put the whole value in single quotes"
    elif schema["type"] == "object":
        about = "write `name: value` lines, with no leading dashes"
    return Finding("bad-value", place, f"{key} must be {_TYPE_NAMES[schema['type']]}", about)


EMPTY_CONDITION_HELP = "write a condition, or remove `when` to match every call"
