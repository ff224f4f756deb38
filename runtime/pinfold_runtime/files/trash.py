"""What `files` deleted or replaced. Each item is a folder: `about.json` and `content`."""

import contextlib
import errno
import os
import re
import stat
import time
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.files import disk
from pinfold_runtime.files.disk import Spot
from pinfold_runtime.files.limits import TRASH_SECONDS
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal import Entry, record

ITEM_VERSION = 1
Cause = Literal["deleted", "overwritten"]

# The time in milliseconds and four random digits, so that names sort by age.
_ID = re.compile(r"[0-9a-f]{15}")


class Item(Struct, frozen=True, kw_only=True):
    version: int
    id: str
    time: float
    path: str
    cause: Cause
    kind: Literal["file", "folder", "link"]
    size: int | None  # None for a folder
    caller: str
    call: str  # its id in the journal


class Trash:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._folder = host.folder("trash").resolve()

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """One change at a time on this host, so that none lands between another's check and use."""
        import fcntl

        with open(self._folder / "lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def put(self, spot: Spot, path: str, cause: Cause, caller: str, call: str = "") -> Item:
        """A deleted thing leaves its place. An overwritten one stays, until it is replaced."""
        status, now = spot.existing(), time.time()
        is_folder, is_link = stat.S_ISDIR(status.st_mode), stat.S_ISLNK(status.st_mode)
        item = Item(
            version=ITEM_VERSION,
            id=f"{int(now * 1000):011x}{os.urandom(2).hex()}",
            time=now,
            path=path,
            cause=cause,
            kind="folder" if is_folder else "link" if is_link else "file",
            size=None if is_folder else status.st_size,
            caller=caller,
            call=call,
        )
        try:
            about = msgspec.json.encode(item)
        except UnicodeEncodeError:
            raise OSError(errno.EILSEQ, "its real path is not UTF-8") from None
        write_atomically(self._folder / item.id / "about.json", about)
        with self._content(item.id) as content:
            try:
                (disk.relocate if cause == "deleted" else disk.preserve)(spot, content)
            finally:
                if not content.status():
                    self._discard(item.id)
        return item

    def items(self, before: str | None = None) -> Iterator[Item]:
        """Newest first, from the one after the id `before`."""
        for id in reversed(self._ids()):
            if (before is None or id < before) and (item := self._read(id)):
                yield item

    def restore(
        self, id: str, to: str | None = None, by: str | None = None
    ) -> tuple[str, Item | None]:
        """Put an item back, or at `to`. Returns its path, and the item that it displaced."""
        by = by or account_name()
        with self.exclusively():
            if not _ID.fullmatch(id) or (item := self._read(id)) is None:
                raise PinfoldError(f'the trash has no item "{id}"', "see `pinfold files trash`")
            path = os.path.realpath(to) if to else item.path
            try:
                displaced = self._put_back(item, path, by)
            except OSError as error:
                problem = f"cannot restore {path}: {error.strerror}"
                raise PinfoldError(problem, "choose another place with --to") from None
            self._discard(id)
        detail = {"trash": id, "displaced": displaced and displaced.id}
        self._record("restore", by, arguments={"path": path}, detail=detail)
        return path, displaced

    def purge(self, older_than: float, by: str | None = None) -> int:
        """Remove items for good. Returns how many."""
        newest = f"{max(int((time.time() - older_than) * 1000) + 1, 0):011x}"
        failures = []
        with self.exclusively():
            old = [id for id in self._ids() if id < newest]
            for id in old:
                try:
                    self._discard(id)
                except OSError as error:
                    failures.append(f"cannot remove {self._folder / id}: {error.strerror}")
        if removed := len(old) - len(failures):
            self._record("purge", by or account_name(), detail={"items": removed})
        if failures:
            raise PinfoldError(failures[0], "remove it as the owner of what it holds")
        return removed

    def expire(self) -> None:
        with contextlib.suppress(PinfoldError, OSError):  # the next turn tries again
            self.purge(TRASH_SECONDS, by="pinfold")

    def _put_back(self, item: Item, path: str, by: str) -> Item | None:
        with disk.reach(path, lambda _: True) as spot, self._content(item.id) as content:
            present = spot.status()
            if present and (stat.S_ISDIR(present.st_mode) or item.kind == "folder"):
                raise PinfoldError(f"{path} exists", "choose another place with --to")
            displaced = self.put(spot, path, "overwritten", by) if present else None
            disk.relocate(content, spot)
            return displaced

    def _ids(self) -> list[str]:
        return sorted(filter(_ID.fullmatch, os.listdir(self._folder)))

    def _read(self, id: str) -> Item | None:
        """None for an item that is being written or removed."""
        about = self._folder / id / "about.json"
        if not os.path.lexists(about.with_name("content")):
            return None
        try:
            return msgspec.json.decode(about.read_bytes(), type=Item)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError) as error:
            help = f"take what you need from {about.parent}, then remove that folder"
            raise PinfoldError(f"cannot read {about}: {error}", help) from None

    def _content(self, id: str) -> contextlib.AbstractContextManager[Spot]:
        return disk.reach(str(self._folder / id / "content"))

    def _discard(self, id: str) -> None:
        """Inner folders are first brought to the top, since a tree can be of any depth."""
        top = self._folder / id
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            for path in list(folder.iterdir()):
                if path.is_symlink() or not path.is_dir():
                    path.unlink()
                    continue
                if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    path.chmod(0o700)
                waiting.append(path.rename(top / os.urandom(8).hex()))
            if folder != top:
                folder.rmdir()
        top.rmdir()

    def _record(self, name: str, by: str, **fields: object) -> None:
        entry = Entry(kind="trash", server="files", name=name, caller=by, decision="ok")
        record(self._host, msgspec.structs.replace(entry, **fields))
