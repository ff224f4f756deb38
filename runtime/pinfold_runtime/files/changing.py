"""The tools `write`, `edit`, `move` and `delete`. Whatever they remove goes to the trash."""

import os
import stat
from collections.abc import Iterator

from pinfold_runtime.core.folders import NEEDS, upwards
from pinfold_runtime.core.paths import loosely
from pinfold_runtime.core.values import Json
from pinfold_runtime.files import disk
from pinfold_runtime.files.disk import Spot
from pinfold_runtime.files.limits import MAX_EDIT_BYTES
from pinfold_runtime.files.trash import Cause, Trash
from pinfold_runtime.files.warden import Refused, Warden
from pinfold_runtime.wire.messages import Result, text_result


class Changes:
    """Use one for one call, while holding the trash exclusively."""

    def __init__(self, warden: Warden, trash: Trash) -> None:
        self._warden = warden
        self._trash = trash
        self._note = ""

    def write(self, path: str, content: str) -> Result:
        data = content.encode()
        with disk.reach(path, self._warden.may_write) as spot:
            self._replace(spot, path, data)
        return text_result(f"Wrote {len(data)} bytes.{self._note}")

    def edit(self, path: str, old_text: str, new_text: str, replace_all: bool = False) -> Result:
        self._warden.refuse_if_guarded([("read", {"path": path})], "this edit")
        with disk.reach(path) as spot:
            with spot.open() as file:
                data = file.read(MAX_EDIT_BYTES + 1)
            old, new = _with_line_ends_of(data, old_text.encode(), new_text.encode())
            count = data.count(old)
            if max(len(data), len(data) + count * (len(new) - len(old))) > MAX_EDIT_BYTES:
                raise Refused(f"`edit` takes and makes files of up to {MAX_EDIT_BYTES >> 20} MiB.")
            if not count:
                raise Refused("`old_text` is not in the file. Copy it exactly, white space too.")
            if count > 1 and not replace_all:
                raise Refused(f"`old_text` occurs {count} times. Give more, or set `replace_all`.")
            self._replace(spot, path, data.replace(old, new))
        return text_result(f"Replaced it in {count} place{'s' * (count > 1)}.{self._note}")

    def delete(self, path: str) -> Result:
        self._warden.refuse_to_change_named_links(path)
        with disk.reach(path) as spot:
            if self._warden.guards("delete"):
                inner = (("delete", {"path": path + tail}) for tail in disk.tails(spot))
                self._warden.refuse_if_guarded(inner, "deleting this folder")
            self._to_trash(spot, path, "deleted")
        return text_result(f"Deleted.{self._note}")

    def move(self, source: str, destination: str) -> Result:
        if source in upwards(destination):
            raise Refused("The destination is the source, or inside it.")
        self._warden.refuse_to_change_named_links(source, destination)
        with disk.reach(source) as old:
            moved = old.existing()
            if self._warden.guards(*NEEDS):
                self._warden.refuse_if_guarded(_as_calls(old, source, destination), "this move")
            with disk.reach(destination, self._warden.may_write) as new:
                present = new.status()
                # On a volume that ignores case, a file can be renamed to another of its spellings.
                if present and not os.path.samestat(moved, present):
                    if stat.S_ISDIR(moved.st_mode) or stat.S_ISDIR(present.st_mode):
                        raise Refused("The destination exists. Give the new path with its name.")
                    self._to_trash(new, destination, "overwritten")
                elif present and loosely(source) != loosely(destination):
                    raise Refused("Both are names of one file. Delete the source instead.")
                disk.relocate(old, new)
        return text_result(f"Moved.{self._note}")

    def _replace(self, spot: Spot, path: str, data: bytes) -> None:
        if present := spot.status():
            if not stat.S_ISREG(present.st_mode):
                raise Refused("Something other than a file is at that path.")
            if not os.access(spot.name, os.W_OK, dir_fd=spot.folder):
                raise Refused("The file is read-only.")

        def keep_the_old() -> None:
            if spot.status():
                self._to_trash(spot, path, "overwritten")

        disk.replace_file(spot, data, keep_the_old)

    def _to_trash(self, spot: Spot, path: str, cause: Cause) -> None:
        warden = self._warden
        item = self._trash.put(spot, path, cause, warden.caller.name, warden.judged.call)
        self._note = f" The user can undo this with: pinfold files restore {item.id}"


def _as_calls(spot: Spot, source: str, destination: str) -> Iterator[tuple[str, Json]]:
    """A move takes each thing from under the guardrails on its path, and writes another path."""
    for tail in disk.tails(spot):
        yield "move", {"source": source + tail, "destination": destination + tail}
        yield "read", {"path": source + tail}
        yield "delete", {"path": source + tail}
        yield "edit", {"path": source + tail, "old_text": "", "new_text": ""}
        yield "write", {"path": destination + tail, "content": ""}


def _with_line_ends_of(data: bytes, old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """Models write LF, whatever the file has."""
    if 0 < data.count(b"\r\n") == data.count(b"\n") and b"\r" not in old + new:
        return old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    return old, new
