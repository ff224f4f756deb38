"""A bundle file, or a folder that holds one."""

import os
from pathlib import Path

from pinfold_runtime.core.bundle import MAX_BUNDLE_SIZE
from pinfold_runtime.core.values import visible
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.channels.base import (
    BUNDLE_FILE,
    TIME_LIMIT,
    ChangedMeanwhile,
    ChannelError,
    NothingPublished,
)
from pinfold_runtime.host.reading import read_bounded


class FolderChannel:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._found: bytes | None = None
        self.name = visible(str(self._path))

    def fetch(self) -> bytes:
        self._found = self._read()
        if self._found is None:
            raise NothingPublished(self.name)
        return self._found

    def store(self, data: bytes) -> None:
        from filelock import FileLock

        file = self._file()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_name(f".{file.name}.lock"), timeout=TIME_LIMIT):
                if self._read() != self._found:
                    raise ChangedMeanwhile(self.name)
                write_atomically(file, data)
        except OSError as error:
            raise ChannelError(
                f"cannot write {file}: {error.strerror or error}", "check the folder's permissions"
            ) from None

    def _file(self) -> Path:
        is_new_file = self._path.suffix == ".pinfold" and not os.path.isdir(self._path)
        is_file = os.path.exists(self._path) and not os.path.isdir(self._path)
        return self._path if is_file or is_new_file else self._path / BUNDLE_FILE

    def _read(self) -> bytes | None:
        file = self._file()
        try:
            file.stat()
        except FileNotFoundError:
            return None
        except OSError:
            pass  # reading names the cause
        return read_bounded(file, MAX_BUNDLE_SIZE, "the bundle")
