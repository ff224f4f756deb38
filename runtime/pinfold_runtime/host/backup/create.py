"""Making a backup, while enforcers keep running."""

import os
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.backup.cipher import Encrypting
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.sealing import export_key, key_path

SCRATCH_PREFIX = ".backup-"
REPLACED_PREFIX = "replaced-"
NOT_STATE = (SCRATCH_PREFIX, REPLACED_PREFIX, "lost+found")

_KEY_FILE = "secrets.key"
# An approval that was used or withdrawn since must not come back.
_TRANSIENT = (".lock", ".tmp", ".db-wal", ".db-shm", "approvals.db")


def create_backup(host: Host, target: Path, passphrase: str) -> None:
    if not host.home.is_dir() or not any(host.home.iterdir()):
        raise PinfoldError(f"there is no state in {host.home}", "check PINFOLD_HOME")
    if os.path.exists(target) and not os.path.isfile(target):
        raise PinfoldError(f"{target} is not a plain file", "name a file, such as pinfold.backup")
    target = Path(os.path.realpath(target))
    if target.is_relative_to(host.home.resolve()):
        raise PinfoldError("a backup inside the state would be lost with it", "put it elsewhere")
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            encrypting = Encrypting(file, passphrase)
            with zipfile.ZipFile(
                encrypting, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as archive:
                _add_state(host, archive)
            encrypting.finish()
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        cause = error.strerror
        if error.filename and Path(error.filename) != draft:
            cause = f"{cause}: {error.filename}"
        raise PinfoldError(
            f"cannot back up to {target}: {cause}", "check the paths and the disk's free space"
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _add_state(host: Host, archive: zipfile.ZipFile) -> None:
    if key_path(host).exists():
        archive.writestr(_KEY_FILE, export_key(host))  # the file may only point to the keyring
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=host.folder()) as scratch:
        for path in _lasting(host.home):
            name = path.relative_to(host.home).as_posix()
            is_database = path.suffix == ".db" and path.parent == host.home
            with suppress(FileNotFoundError):  # a running enforcer has just removed it
                archive.write(_snapshot(path, Path(scratch)) if is_database else path, name)


def _lasting(home: Path) -> Iterator[Path]:
    for top in sorted(home.iterdir()):
        is_left_out = top.name.startswith(NOT_STATE) or top.name.endswith(_TRANSIENT)
        if not is_left_out and top.name != _KEY_FILE:
            # A link in the trash may point anywhere.
            below = (path for path in top.rglob("*") if not path.is_symlink())
            yield from (path for path in (top, *below) if path.is_file() or path.is_dir())


def _snapshot(database: Path, scratch: Path) -> Path:
    """A plain copy would miss what is still in the write-ahead log."""
    copy = scratch / database.name
    copy.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise PinfoldError(
            f"cannot copy {database}: {error}",
            "check the disk's free space; if the file is damaged, restore an earlier backup",
        ) from None
    return copy
