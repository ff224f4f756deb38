"""The tool `search`. It shows only what `read` would."""

import os
import stat
import threading
from collections.abc import Iterator
from itertools import islice

from pinfold_runtime.core.values import Json, visible
from pinfold_runtime.files import disk
from pinfold_runtime.files.disk import Spot
from pinfold_runtime.files.limits import MAX_DEPTH
from pinfold_runtime.files.warden import Refused, Warden
from pinfold_runtime.wire.messages import Result, text_result

_BLOCK_BYTES = 64 << 10  # malloc maps and unmaps a larger buffer for each file
_CONTEXT_BYTES = 150


def search(
    warden: Warden,
    cancelled: threading.Event,
    path: str,
    text: str,
    match_case: bool = False,
    limit: int = 100,
) -> Result:
    if "\n" in text:
        raise Refused("`text` must be within one line.")
    args = {"text": text, "match_case": match_case, "limit": limit}
    hunt = _Search(warden, cancelled, args)
    with disk.reach(path) as spot:
        mode = spot.existing().st_mode
        if not (is_folder := stat.S_ISDIR(mode)):
            disk.refuse_special(mode)
        found = hunt.in_folder(spot, path, 0) if is_folder else hunt.in_file(*spot, path)
        lines = list(islice(found, limit + 1))
    if len(lines) > limit:
        lines[limit] = "[there are more: narrow the search, or raise `limit`]"
    lines = lines or ["[no matches]"]
    if hunt.unreadable:
        lines.append(f"[{hunt.unreadable} files or folders could not be opened]")
    # Said whatever was found, since a count would tell what guarded files hold.
    if warden.guards("search", "read"):
        lines.append("[any file that a guardrail covers is left out]")
    return text_result("\n".join(lines))


class _Search:
    def __init__(self, warden: Warden, cancelled: threading.Event, args: Json) -> None:
        self.unreadable = 0
        self._warden, self._cancelled, self._args = warden, cancelled, args
        text = args["text"]
        self._fold = bytes if args["match_case"] else bytes.lower if text.isascii() else _lower
        self._needle = self._fold(text.encode())

    def in_folder(self, spot: Spot, path: str, depth: int) -> Iterator[str]:
        rights, prefix = self._warden.rights, path.rstrip("/") + "/"
        varies = rights.varies_below(path)
        with spot.entered() as folder:
            for entry in disk.entries(folder):
                if self._cancelled.is_set():
                    return
                inner = prefix + entry.name
                is_readable = not varies or "read" in rights.at(inner)
                try:
                    if entry.is_file(follow_symlinks=False):
                        if is_readable:
                            yield from self.in_file(folder, entry.name, inner)
                    elif entry.is_dir(follow_symlinks=False):
                        if depth >= MAX_DEPTH:
                            self.unreadable += 1
                        elif is_readable or rights.varies_below(inner):
                            yield from self.in_folder(Spot(folder, entry.name), inner, depth + 1)
                except OSError:
                    self.unreadable += is_readable

    def in_file(self, folder: int, name: str, path: str) -> Iterator[str]:
        """Most files are one block with no match, so that way is kept short."""
        file = os.open(name, disk.FILE, dir_fd=folder)
        try:
            block = os.pread(file, _BLOCK_BYTES, 0)
            is_named = self._needle in self._fold(os.fsencode(name))
            may_match = len(block) == _BLOCK_BYTES or self._needle in self._fold(block)
            if (is_named or may_match) and self._may_show(file, path):
                shown = visible(path)
                if is_named:
                    yield shown
                if b"\0" not in block:
                    yield from (f"{shown}:{n}: {line}" for n, line in self._lines(file, block))
        finally:
            os.close(file)

    def _may_show(self, file: int, path: str) -> bool:
        return stat.S_ISREG(os.fstat(file).st_mode) and not (
            self._warden.objection("search", {**self._args, "path": path})
            or self._warden.objection("read", {"path": path}, if_any=True)
        )

    def _lines(self, file: int, block: bytes) -> Iterator[tuple[int, str]]:
        """Blocks overlap, so that a match is whole in one of them however long its line is."""
        overlap = 4 * len(self._args["text"])
        position, first, reported = 0, 1, 0
        while not self._cancelled.is_set():
            if self._needle in (folded := self._fold(block)):
                pairs = zip(block.split(b"\n"), folded.split(b"\n"), strict=True)
                for number, (line, folded_line) in enumerate(pairs, first):
                    if number > reported and (at := folded_line.find(self._needle)) >= 0:
                        reported = number
                        yield number, _excerpt(line, at, len(self._needle))
            if len(block) < _BLOCK_BYTES:
                return
            step = _BLOCK_BYTES - overlap
            position, first = position + step, first + block.count(b"\n", 0, step)
            block = os.pread(file, _BLOCK_BYTES, position)


def _lower(data: bytes) -> bytes:
    return data.decode(errors="replace").lower().encode()


def _excerpt(line: bytes, at: int, length: int) -> str:
    start, end = max(at - _CONTEXT_BYTES, 0), at + length + _CONTEXT_BYTES
    text = line[start:end].decode("utf-8-sig", "ignore").strip()
    return "…" * (start > 0) + visible(text, keep="\t") + "…" * (end < len(line))
