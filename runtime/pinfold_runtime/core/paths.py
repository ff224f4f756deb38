"""`path.within(dir)`. Raises ValueError wherever a server might read the path another way."""

import ntpath
import posixpath
import re
import unicodedata
from typing import Protocol

MAX_PATH_CHARS = 4096

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\[^\\/?.][^\\/]*[\\/][^\\/]+")
# Windows drops a trailing dot or space, and reads what follows a colon as a stream's name.
_WINDOWS_ALIAS = re.compile(r"[^\\/.][. ]+(?:[\\/]|$)|(?:^|[\\/])(?:\.{3,}|[. ]* )(?:[\\/]|$)|:")
# The git server expands these. Other names, as in `$id.tsx`, are in no server's environment.
_VARIABLE = re.compile(r"\$(?:\{|(?:[A-Z_][A-Z0-9_]*|\w+_proxy|npm_config_\w+)\b)", re.ASCII)
_WINDOWS_VARIABLE = re.compile(r"%[A-Za-z_][\w()]*%")


class Volume(Protocol):
    """The file system that a local server sees."""

    def real(self, path: str) -> str:
        """Follow every link in the path, as the kernel would. Parts may be missing."""

    def ignores_case(self, path: str) -> bool: ...


def within(path: str, folder: str, volume: Volume | None = None) -> bool:
    """Without a volume, as for a remote server or a test, both are resolved as text."""
    if _VARIABLE.search(path) or (path[:1] != "/" and _WINDOWS_VARIABLE.search(path)):
        raise ValueError("the path holds an environment variable, which some servers expand")
    path, folder = resolve(path, volume), resolve(folder, volume)
    if _is_inside(path, folder):
        return True
    if _is_inside(path.casefold(), folder.casefold()):
        return volume.ignores_case(folder) if volume else not folder.startswith("/")
    if _is_inside(loosely(path), loosely(folder)):
        # macOS, and some servers anywhere, take both spellings for one file.
        raise ValueError("the path spells the folder's name with other Unicode characters")
    return False


def resolve(path: str, volume: Volume | None) -> str:
    as_text = normalise(path)
    if volume is None:
        return as_text
    real = volume.real(as_text)
    if ".." in path and volume.real(path) != real:
        raise ValueError("the path has `..` after a link, so it can be read in two ways")
    return real


def normalise(path: str) -> str:
    if len(path) > MAX_PATH_CHARS:
        raise ValueError(f"the path is longer than {MAX_PATH_CHARS} characters")
    if "\0" in path:
        raise ValueError("the path holds a NUL character")
    if path != path.strip():
        raise ValueError("the path starts or ends with white space, which some servers drop")
    if path.startswith("/"):
        if "\\" in path and ".." in re.split(r"[\\/]", path):
            raise ValueError("the path mixes `..` with backslashes")
        return posixpath.normpath("/" + path.lstrip("/"))
    if not _WINDOWS_ROOT.match(path):
        raise ValueError("the path is not absolute")
    if _WINDOWS_ALIAS.search(path[2:]):
        raise ValueError("Windows reads the path under another name")
    return ntpath.normpath(path)


def _is_inside(path: str, folder: str) -> bool:
    separator = "/" if folder.startswith("/") else "\\"
    return (path + separator).startswith(folder.rstrip(separator) + separator)


def loosely(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()
