"""This machine's file system, as `within` sees it for a local server."""

import errno
import os
import stat

_MAX_LINKS = 40
# These lead somewhere else in each process, so the server would not find what was judged.
_PER_PROCESS = ("/proc/self", "/proc/thread-self", "/dev/fd")


class LocalVolume:
    def real(self, path: str) -> str:
        if os.name != "posix":
            if not os.path.splitdrive(path)[0]:
                raise ValueError("the path names no drive")
            return os.path.realpath(path)
        if not path.startswith("/"):
            raise ValueError("the path is not absolute")
        return _follow_links(path)

    def ignores_case(self, path: str) -> bool:
        """Ask the deepest part that exists and has letters. With none, go by the platform."""
        while (parent := os.path.dirname(path)) != path:
            name = os.path.basename(path)
            if name.swapcase() != name and os.path.lexists(path):
                twin = os.path.join(parent, name.swapcase())
                return os.path.lexists(twin) and os.path.samestat(os.lstat(path), os.lstat(twin))
            path = parent
        return os.name != "posix" or os.uname().sysname == "Darwin"


def _follow_links(path: str) -> str:
    """Unlike `os.path.realpath`, refuse what cannot be inspected and not take it for plain."""
    waiting = path.split("/")[::-1]
    resolved = ""
    links = 0
    while waiting:
        part = waiting.pop()
        if part == "..":
            resolved = resolved.rpartition("/")[0]
        elif part and part != ".":
            candidate = f"{resolved}/{part}"
            if candidate in _PER_PROCESS:
                raise ValueError(f"the path goes through {candidate}, which differs by process")
            if (target := _link_target(candidate)) is None:
                resolved = candidate
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise ValueError("the path goes through too many links")
            waiting += target.split("/")[::-1]
            if target.startswith("/"):
                resolved = ""
    return resolved or "/"


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path) if stat.S_ISLNK(os.lstat(path).st_mode) else None
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            return None
        raise ValueError(f"the path cannot be inspected: {error.strerror}") from None
