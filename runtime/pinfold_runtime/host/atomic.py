"""Writing a file so that a reader, or a crash, finds the old content or the new."""

import os
import stat
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError


def write_atomically(path: Path, data: bytes, private: bool = False) -> None:
    """Keeps an existing file's permissions, and writes through a link to it."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{os.urandom(8).hex()}.tmp"
    try:
        if path.exists() and not path.is_file():  # root could replace /dev/null
            raise PinfoldError(f"cannot write {path}: it is not a plain file", "name a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        kept = stat.S_IMODE(target.stat().st_mode) if target.exists() and not private else None
        mode = 0o600 if private or kept is not None else 0o666
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if kept is not None:
                draft.chmod(kept)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PinfoldError(
            f"cannot write {path}: {error.strerror}",
            "check the path, its permissions and the disk's free space",
        ) from None
