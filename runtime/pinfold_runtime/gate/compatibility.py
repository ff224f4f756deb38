"""Fitting results and definitions to the protocol version that the client speaks."""

from pinfold_runtime.core.values import Json
from pinfold_runtime.wire import protocol
from pinfold_runtime.wire.messages import Result, encode, field

_CACHEABLE = frozenset(
    {"server/discover", "tools/list", "prompts/list"}
    | {"resources/list", "resources/templates/list", "resources/read"}
)
_MODERN_ONLY = ("resultType", "ttlMs", "cacheScope")
_CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


def for_client(result: Result, method: str, version: str) -> Result:
    if version == protocol.MODERN:
        meta = field(result, "_meta")
        meta = {**(meta if isinstance(meta, dict) else {}), protocol.META_SERVER: protocol.IDENTITY}
        # A grant can end at any moment, so nothing may be served from a cache.
        caching = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE else {}
        return {"resultType": "complete", **result, **caching, "_meta": meta}
    if "resultType" in result:
        result = {key: value for key, value in result.items() if key not in _MODERN_ONLY}
        if "structuredContent" in result and encode(result["structuredContent"])[:1] != b"{":
            del result["structuredContent"]
    if version < "2025-06-18" and method in ("tools/call", "prompts/get"):
        return _with_known_content(result, version)
    return result


def tool_for_legacy_client(tool: Json) -> Json:
    """Older clients reject the whole list if one output schema describes no object."""
    schema = tool.get("outputSchema")
    if isinstance(schema, dict) and schema.get("type") != "object":
        return {key: value for key, value in tool.items() if key != "outputSchema"}
    return tool


def _with_known_content(result: Result, version: str) -> Result:
    def known(block: object) -> object:
        if not isinstance(block, dict) or _CONTENT_SINCE.get(str(block.get("type")), "") <= version:
            return block
        text = block.get("uri") or f"[{block['type']} that this client cannot take]"
        return {"type": "text", "text": str(text)}

    if isinstance(content := field(result, "content"), list):
        return {**result, "content": [known(block) for block in content]}
    if isinstance(turns := field(result, "messages"), list):
        turns = [{**t, "content": known(t.get("content"))} for t in turns if isinstance(t, dict)]
        return {**result, "messages": turns}
    return result
