"""`results`: long text is cut and kept for paging, and returned files are saved."""

import asyncio
import base64
import logging
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import msgspec

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Results
from pinfold_runtime.core.values import Json
from pinfold_runtime.gate.addons import Proceed
from pinfold_runtime.gate.addons.own_tool import OwnTool, note
from pinfold_runtime.gate.call import Call
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.refusals import Refusal
from pinfold_runtime.gate.request import Request
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.masking import Mask
from pinfold_runtime.host.results import Content, Kept, Origin, result_store
from pinfold_runtime.wire.messages import Result, encode, field
from pinfold_runtime.wire.text import text_range

log = logging.getLogger("pinfold")

READ = OwnTool(
    "pinfold_read_result",
    "read",
    "Read on in a long result that was cut. The note at the cut gives the id and offset.",
    {"id": {"type": "string", "pattern": "^[0-9a-f]{1,64}$"}},
    {"offset": {"type": "integer", "minimum": 0, "description": "In bytes.", "default": 0}},
)
_SHORTEST_PAGE_BYTES = 16
_expiring: WeakSet[Enforcer] = WeakSet()


class BigResults:
    def __init__(self, settings: Results) -> None:
        self._settings = settings
        self._shortens = settings.shorten_above is not None
        self._page_bytes = max(settings.shorten_above or 0, _SHORTEST_PAGE_BYTES)

    def tools(self, listed: list[Json]) -> list[Json]:
        if not self._shortens or not listed:
            return listed
        # A client rejects a result that lacks what an output schema promises, as a cut one may.
        plain = [_without(t, "outputSchema") if "outputSchema" in t else t for t in listed]
        return READ.added_to(plain)

    async def call(self, request: Request, proceed: Proceed, name: str, arguments: Json) -> Result:
        if (enforcer := request.session.enforcer) not in _expiring:
            _expiring.add(enforcer)
            enforcer.spawn(keep_expiring(enforcer.host))
        if name == READ.name and self._shortens:
            await READ.admit(request, arguments)
            return await self._page(request, arguments["id"], int(arguments.get("offset", 0)))
        result = await proceed(name, arguments)
        if (call := request.call) is None or not self._may_concern(result):
            return result
        result, kept = await asyncio.to_thread(self._keep, call, result)
        for one in kept:
            detail = {"id": one.id, "kind": one.kind, "size": one.size}
            call.enforcer.recorder.note(call.entry("result", decision="kept", detail=detail))
        return result

    def _may_concern(self, result: Result) -> bool:
        """Most results are passed on unparsed."""
        content, structured = encode(result.get("content")), result.get("structuredContent")
        if self._shortens and max(len(content), len(encode(structured))) > self._page_bytes:
            return True
        return self._settings.save_files and (b'"data"' in content or b'"resource"' in content)

    def _keep(self, call: Call, result: Result) -> tuple[Result, list[Kept]]:
        mask = call.enforcer.mask
        content = field(result, "content")
        blocks = [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []
        files = list(_files(blocks, mask)) if self._settings.save_files else []
        structured = encode(result.get("structuredContent"))
        is_bulky = self._shortens and len(structured) > self._page_bytes
        texts = [text for text in map(_text_of, blocks) if text is not None]
        if is_bulky and not _repeats(structured, texts):
            texts.append(mask.json(structured).decode())
        # Masked before it is cut, or a secret that straddles two pages would pass.
        whole = mask.text("\n".join(texts)).encode()
        is_long = self._shortens and len(whole) > self._page_bytes
        kept = self._store(call, [Content("text", "text/plain", whole)] * is_long + files)
        if is_long:
            id = next((one.id for one in kept if one.kind == "text"), None)
            page = _page_blocks(id, whole[: self._page_bytes], 0, len(whole))
            result = {**result, "content": [*page, *(b for b in blocks if _text_of(b) is None)]}
        return _without(result, "structuredContent") if is_bulky else result, kept

    def _store(self, call: Call, contents: list[Content]) -> list[Kept]:
        if not contents:
            return []
        session, target = call.request.session, call.permit.target
        origin = Origin(
            session.tenant.name,
            session.id,
            session.scope.workflow or "",
            call.id,
            target.server,
            target.name,
        )
        try:
            return result_store(call.enforcer.host).keep(origin, contents, self._settings)
        except PinfoldError as error:  # the call has run, so the model must still hear of it
            log.error("a result was not kept: %s", error.message)
            return []

    async def _page(self, request: Request, id: str, offset: int) -> Result:
        session = request.session

        def read() -> tuple[Kept, bytes]:
            store = result_store(session.enforcer.host)
            kept = store.find(id)
            if kept is None or kept.caller != session.tenant.name or kept.kind != "text":
                raise Refusal(
                    f'No result "{id}" is kept. It may have expired: call its tool again.'
                )
            if offset > kept.size:
                raise Refusal(f"That result has only {kept.size} bytes.")
            return kept, b"".join(store.read(kept, offset, offset + self._page_bytes))

        kept, data = await asyncio.to_thread(read)
        detail = {"id": id, "offset": offset}
        about = {"call": kept.call, "server": kept.server, "name": kept.tool}
        note(request, "result", decision="read", detail=detail, **about)
        return {"content": _page_blocks(id, data, offset, kept.size), "isError": False}


async def keep_expiring(host: Host, every: float = 60.0) -> None:
    """An item must also go if nothing is kept after it."""
    while True:
        await asyncio.sleep(every)
        try:
            await asyncio.to_thread(lambda: result_store(host).expire())
        except PinfoldError as error:
            log.warning("expired results were not deleted: %s", error.message)


def _page_blocks(id: str | None, data: bytes, offset: int, size: int) -> list[Json]:
    text, end = text_range(data, offset, size)
    if id is None:
        onward = "The rest could not be kept, so ask the tool for less."
    elif end < size:
        onward = f'For more, call {READ.name} with id "{id}" and offset {end}.'
    else:
        onward = "That is the end."
    remark = f"[Pinfold: bytes {offset} to {end} of {size}. {onward}]"
    return [{"type": "text", "text": text}, {"type": "text", "text": remark}]


def _body(block: Json) -> Json:
    """An embedded resource holds its text or bytes one level down."""
    inner = block.get("resource") if block.get("type") == "resource" else block
    return inner if isinstance(inner, dict) else {}


def _text_of(block: Json) -> str | None:
    text = _body(block).get("text")
    return text if isinstance(text, str) else None


def _files(blocks: list[Json], mask: Mask) -> Iterator[Content]:
    for block in blocks:
        if block.get("type") not in ("image", "audio", "resource"):
            continue
        body, text = _body(block), _text_of(block)
        try:
            encoded: Any = body.get("blob", body.get("data"))
            data = base64.b64decode(encoded) if text is None else mask.text(text).encode()
        except (TypeError, ValueError):
            continue  # the client gets it as it is, and nobody could open it
        yield Content(
            "file", str(body.get("mimeType", "")), data, mask.text(str(body.get("uri", "")))
        )


def _repeats(structured: bytes, texts: list[str]) -> bool:
    """Whether structured content only says again what the text does, as is usual."""
    value, text = msgspec.json.decode(structured), "\n".join(texts)
    if isinstance(value, dict) and list(value.values()) == [text]:
        return True
    try:
        return bool(msgspec.json.decode(text) == value)
    except (msgspec.DecodeError, RecursionError):
        return False


def _without(mapping: Json, key: str) -> Json:
    return {name: value for name, value in mapping.items() if name != key}
