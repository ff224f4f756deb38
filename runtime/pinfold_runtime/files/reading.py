"""The tools `list` and `read`."""

import base64
import os
import posixpath
import stat
from urllib.parse import quote

from pinfold_runtime.core.values import Json, visible
from pinfold_runtime.files import disk
from pinfold_runtime.files.limits import DEFAULT_READ_BYTES, MAX_LISTED, MAX_READ_BYTES
from pinfold_runtime.files.warden import Refused, Warden
from pinfold_runtime.wire.messages import Result, text_result
from pinfold_runtime.wire.text import text_range

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def list_folder(warden: Warden, path: str, offset: int = 0) -> Result:
    with disk.reach(path) as spot, spot.entered() as folder:
        names = [entry.name for entry in disk.entries(folder)]
        if warden.rights.varies_below(path) or warden.guards("list"):
            names = [name for name in names if _is_shown(warden, posixpath.join(path, name))]
        lines = [_describe(disk.Spot(folder, name)) for name in names[offset:][:MAX_LISTED]]
    if (end := offset + len(lines)) < len(names):
        lines.append(f"[{len(names) - end} more: list again with offset {end}]")
    return text_result("\n".join(lines) or "[no entries]")


def read_file(warden: Warden, path: str, offset: int = 0, length: int | None = None) -> Result:
    import mimetypes

    media_type = mimetypes.types_map.get(posixpath.splitext(path)[1].lower())
    # Part of an image is of no use to a model.
    length = length or (MAX_READ_BYTES if media_type in _IMAGES else DEFAULT_READ_BYTES)
    with disk.reach(path) as spot, spot.open() as file:
        size = os.fstat(file.fileno()).st_size
        if offset > size:
            raise Refused(f"The file has only {size} bytes.")
        data = os.pread(file.fileno(), min(length, size - offset), offset)
    try:
        text, end = text_range(data, offset, size)
    except UnicodeDecodeError:
        text = "\0"
    block: Json = {"type": "text", "text": text}
    if "\0" in text or (data and not text):
        block, end = _binary(path, data, media_type, len(data) == size), offset + len(data)
    content = [block]
    if offset or end < size:
        more = f"; read on with offset {end}" if end < size else ""
        content.append({"type": "text", "text": f"[bytes {offset} to {end} of {size}{more}]"})
    return {"content": content, "isError": False}


def _binary(path: str, data: bytes, media_type: str | None, is_whole: bool) -> Json:
    encoded = base64.b64encode(data).decode()
    if is_whole and media_type in _IMAGES:
        return {"type": "image", "data": encoded, "mimeType": media_type}
    kind = (is_whole and media_type) or "application/octet-stream"
    uri = f"file://{quote(os.fsencode(path))}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": kind, "blob": encoded}}


def _is_shown(warden: Warden, path: str) -> bool:
    if not warden.rights.at(path):
        return False
    objection = warden.objection("list", {"path": path})
    return objection is None or objection[1].mode != "deny"


def _describe(spot: disk.Spot) -> str:
    name, status = visible(spot.name), spot.status()
    if status is None:
        return f"{name} (gone)"
    if stat.S_ISDIR(status.st_mode):
        return f"{name}/"
    if stat.S_ISREG(status.st_mode):
        return f"{name} ({status.st_size} bytes)"
    return f"{name} ({'link' if stat.S_ISLNK(status.st_mode) else 'special file'})"
