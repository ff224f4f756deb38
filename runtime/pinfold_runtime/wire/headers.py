"""The HTTP headers that mirror a modern request's body, for sending and for checking."""

import base64
import re
from collections.abc import Iterator, Mapping

from pinfold_runtime.core.values import Json
from pinfold_runtime.wire.protocol import META_VERSION

SESSION = "mcp-session-id"
VERSION = "mcp-protocol-version"
METHOD = "mcp-method"
NAME = "mcp-name"

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_PLAIN = re.compile(r"(?! )[ -~]*(?<! )")
_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_WHOLE_DECIMAL = re.compile(r"(-?[0-9]+)\.0+")


def declared_version(params: Json) -> object:
    """The protocol version that a modern request names in its body, or None."""
    meta = params.get("_meta")
    return meta.get(META_VERSION) if isinstance(meta, dict) else None


def trace_context(source: Mapping[str, object]) -> dict[str, str]:
    """W3C trace context has the same names in `_meta` and in headers."""
    if "traceparent" not in source:
        return {}
    found = ((name, source.get(name)) for name in ("traceparent", "tracestate"))
    return {name: text for name, text in found if isinstance(text, str) and _PLAIN.fullmatch(text)}


def mirror(method: str, params: Json, tool: Json | None) -> dict[str, str]:
    """`tool` is the definition of the tool that is called, if one is."""
    values = _mirrored(method, params, tool)
    return {name: _encode(text) for name, value in values if (text := _text(value)) is not None}


def disagreement(
    headers: Mapping[str, str], method: str, params: Json, tool: Json | None
) -> str | None:
    """The name of a header that is missing, malformed, or says other than the body."""
    for name, value in _mirrored(method, params, tool):
        sent, expected = headers.get(name), _text(value)
        if sent is None and expected is None:
            continue
        if sent is None or not _PLAIN.fullmatch(sent):
            return name
        if isinstance(value, (int, float)) and (whole := _WHOLE_DECIMAL.fullmatch(sent)):
            sent = whole[1]
        if expected is None or (sent if name == METHOD else _decode(sent)) != expected:
            return name
    return None


def _mirrored(method: str, params: Json, tool: Json | None) -> Iterator[tuple[str, object]]:
    yield METHOD, method
    if method in _NAMED_BY:
        yield NAME, params.get(_NAMED_BY[method])
    if tool is not None:
        yield from _annotated(tool.get("inputSchema"), params.get("arguments"))


def _annotated(schema: object, value: object) -> Iterator[tuple[str, object]]:
    """Each `x-mcp-header` that is reached through `properties` alone, with its argument."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    for key, inner in properties.items() if isinstance(properties, dict) else ():
        if isinstance(inner, dict):
            argument = value.get(key) if isinstance(value, dict) else None
            name = inner.get("x-mcp-header")
            if isinstance(name, str) and HEADER_NAME.fullmatch(name):
                yield f"mcp-param-{name.lower()}", argument
            elif "properties" in inner:
                yield from _annotated(inner, argument)


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, (int, float)) else None


def _encode(text: str) -> str:
    if _PLAIN.fullmatch(text) and not _ENCODED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def _decode(sent: str) -> str | None:
    if not (found := _ENCODED.fullmatch(sent)):
        return sent
    try:
        return base64.b64decode(found[1], validate=True).decode()
    except ValueError:
        return None
