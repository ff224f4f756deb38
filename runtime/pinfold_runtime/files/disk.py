"""File work that follows no link. A path that was checked is opened part by part, so a link
swapped in afterwards makes the work fail and cannot lead it elsewhere."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.files.limits import MAX_DEPTH, SPARE_DISK_BYTES

if os.open not in os.supports_dir_fd:
    raise PinfoldError(
        "`folders` needs Linux or macOS, where a file can be opened without following links",
        "run this enforcer there, or in WSL",
    )

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder must not need the permission to list it.
_PASSAGE = _FOLDER | getattr(os, "O_PATH", 0)
# Opening a named pipe would otherwise wait for its writer.
FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Spot(NamedTuple):
    """A name in an open folder. Nothing need be there."""

    folder: int
    name: str

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def existing(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)

    def open(self) -> BinaryIO:
        refuse_special(self.existing().st_mode)
        file = os.fdopen(os.open(self.name, FILE, dir_fd=self.folder), "rb")
        try:
            refuse_special(os.fstat(file.fileno()).st_mode)
        except OSError:
            file.close()
            raise
        return file

    @contextlib.contextmanager
    def entered(self) -> Iterator[int]:
        folder = os.open(self.name, _FOLDER, dir_fd=self.folder)
        try:
            yield folder
        finally:
            os.close(folder)


@contextlib.contextmanager
def reach(path: str, may_create: Callable[[str], bool] = lambda _: False) -> Iterator[Spot]:
    """`path` is real. The missing folders above it are made where `may_create` says so."""
    *parts, name = path[1:].split("/")
    folder, walked = os.open("/", _PASSAGE), ""
    try:
        for part in parts:
            walked += f"/{part}"
            try:
                inner = os.open(part, _PASSAGE, dir_fd=folder)
            except FileNotFoundError:
                if not may_create(walked):
                    raise
                os.mkdir(part, dir_fd=folder)
                inner = os.open(part, _PASSAGE, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield Spot(folder, name or ".")
    finally:
        os.close(folder)


def entries(folder: int) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return sorted(found, key=lambda entry: entry.name)


def tails(spot: Spot, tail: str = "") -> Iterator[str]:
    """What to append to the spot's path to name it and everything below it."""
    yield tail
    if stat.S_ISDIR(spot.existing().st_mode):
        _refuse_deep(tail.count("/"))
        with spot.entered() as folder:
            for entry in entries(folder):
                yield from tails(Spot(folder, entry.name), f"{tail}/{entry.name}")


def replace_file(spot: Spot, content: bytes, before_replacing: Callable[[], None]) -> None:
    """A reader, or a crash, finds the old content or the new."""
    old = spot.status()
    with _draft(spot) as draft:
        with _create(draft, old) as file:
            file.write(content)
        before_replacing()
        _rename(draft, spot)


def relocate(source: Spot, target: Spot) -> None:
    """Rename, or between volumes copy everything and only then remove the source."""
    try:
        _rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with _draft(target) as draft:
            _copy(source, draft)
            _rename(draft, target)
        try:
            remove(source)
        except OSError as failure:
            reason = f"it was copied, but not all of the original is gone: {failure.strerror}"
            raise OSError(errno.EIO, reason) from None


def preserve(source: Spot, target: Spot) -> None:
    """Keep a file that is about to be replaced, and leave it in place until then."""
    if source.existing().st_nlink == 1:  # else its content can still change, by its other name
        with contextlib.suppress(OSError):
            folders = {"src_dir_fd": source.folder, "dst_dir_fd": target.folder}
            os.link(source.name, target.name, follow_symlinks=False, **folders)
            return
    with _draft(target) as draft:
        _copy(source, draft)
        _rename(draft, target)


def remove(spot: Spot) -> None:
    if stat.S_ISDIR(spot.existing().st_mode):
        shutil.rmtree(spot.name, dir_fd=spot.folder)
    else:
        os.unlink(spot.name, dir_fd=spot.folder)


@contextlib.contextmanager
def _draft(beside: Spot) -> Iterator[Spot]:
    draft = Spot(beside.folder, f".{os.urandom(8).hex()}.tmp")
    try:
        yield draft
    finally:
        if draft.status():
            remove(draft)


@contextlib.contextmanager
def _create(spot: Spot, like: os.stat_result | None) -> Iterator[BinaryIO]:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    created = os.open(spot.name, flags, 0o600 if like else 0o666, dir_fd=spot.folder)
    with os.fdopen(created, "wb") as file:
        yield file
        file.flush()
        if like:
            _take_after(created, like)
        os.fsync(created)


def _take_after(opened: int, like: os.stat_result) -> None:
    for owner, group in ((like.st_uid, -1), (-1, like.st_gid)):
        with contextlib.suppress(OSError):
            os.fchown(opened, owner, group)
    with contextlib.suppress(OSError):  # some volumes have no modes
        os.fchmod(opened, like.st_mode & 0o777)


def _copy(source: Spot, target: Spot, depth: int = 0) -> None:
    status = source.existing()
    if stat.S_ISLNK(status.st_mode):
        leads_to = os.readlink(source.name, dir_fd=source.folder)
        os.symlink(leads_to, target.name, dir_fd=target.folder)
        return
    if stat.S_ISDIR(status.st_mode):
        _refuse_deep(depth)
        os.mkdir(target.name, 0o700, dir_fd=target.folder)
        with source.entered() as old, target.entered() as new:
            for entry in entries(old):
                _copy(Spot(old, entry.name), Spot(new, entry.name), depth + 1)
            _take_after(new, status)
    else:
        _refuse_to_fill(target, status.st_size)
        with source.open() as original, _create(target, status) as copy:
            shutil.copyfileobj(original, copy)
    times = (status.st_atime_ns, status.st_mtime_ns)
    os.utime(target.name, ns=times, dir_fd=target.folder, follow_symlinks=False)


def _rename(source: Spot, target: Spot) -> None:
    os.replace(source.name, target.name, src_dir_fd=source.folder, dst_dir_fd=target.folder)


def refuse_special(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "it is not a regular file")


def _refuse_deep(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise OSError(errno.ELOOP, f"its folders are nested over {MAX_DEPTH} deep")


def _refuse_to_fill(target: Spot, size: int) -> None:
    """The trash shares its disk with the journal, without which no call passes."""
    volume = os.statvfs(target.folder)
    if volume.f_blocks and volume.f_bavail * volume.f_frsize - size < SPARE_DISK_BYTES:
        raise OSError(errno.ENOSPC, "a copy would leave too little free space on the disk")
