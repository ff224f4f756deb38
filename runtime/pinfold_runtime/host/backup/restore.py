"""Restoring a backup. It deletes nothing, and is no way back to an older policy or signer."""

import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.backup.cipher import decrypt
from pinfold_runtime.host.backup.create import NOT_STATE, REPLACED_PREFIX, SCRATCH_PREFIX
from pinfold_runtime.host.database import StoreError, database_url
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, record
from pinfold_runtime.host.trusting import change_trust

_STATE = "state.db"


def restore_backup(host: Host, source: Path, passphrase: str, replace: bool) -> Path | None:
    """Returns the folder that holds what was replaced, if anything was."""
    home = host.folder()
    try:
        source.stat()  # a mistyped path should not be answered with "pass --replace"
        present = [p for p in home.iterdir() if not p.name.startswith(NOT_STATE)]
        if present and not replace:
            raise PinfoldError(
                f"{home} holds state already", "pass --replace, which moves that state aside"
            )
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=home) as scratch:
            staged = Host(Path(scratch))
            _unpack(source, staged.home, passphrase)
            _require_idle(home)
            if not (database_url(home) or database_url(staged.home)):
                _carry_over(host, staged)
                record(staged, Entry(kind="restore", detail={"source": str(source)}))
                staged.state.close()
            return _swap(home, staged.home)
    except OSError as error:
        raise PinfoldError(
            f"cannot restore {source}: {error}", "check the paths and the disk's free space"
        ) from None


def _unpack(source: Path, folder: Path, passphrase: str) -> None:
    with source.open("rb") as file, tempfile.TemporaryFile(dir=folder) as plain:
        decrypt(file, plain, passphrase)
        try:
            with zipfile.ZipFile(plain) as archive:
                for member in archive.infolist():
                    is_program = member.is_dir() or member.external_attr >> 16 & 0o100
                    os.chmod(archive.extract(member, folder), 0o700 if is_program else 0o600)
        except zipfile.BadZipFile as error:
            raise PinfoldError(f"the backup is damaged: {error}", "use another copy") from None


def _require_idle(home: Path) -> None:
    """A running process would carry on with the files that are moved aside."""
    for database in home.glob("*.db"):
        try:
            with closing(sqlite3.connect(database, timeout=0)) as connection:
                connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; END")
        except sqlite3.Error as error:  # any other is damage, which is why one restores
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise PinfoldError(
                    "Pinfold is running on this host's state",
                    "stop its services and the MCP clients that use it, then restore",
                ) from None


def _carry_over(host: Host, staged: Host) -> None:
    """The floors and the outside trust that the host has now, if they can still be read."""
    if not (host.home / _STATE).exists():
        return
    floors, trust = {}, None
    present = Host(host.home)
    with suppress(StoreError), closing(present.state):
        floors = Deployment(present).floors()
        trust = Deployment(present).trust()
    for policy, floor in floors.items():
        Deployment(staged).raise_floor(policy, floor)
    if trust and not trust.own:
        change_trust(staged, lambda _: trust)


def _swap(home: Path, staged: Path) -> Path | None:
    """The state's database goes last and in one step, so a kill never loses the floor."""
    old = [path for path in home.iterdir() if not path.name.startswith(NOT_STATE)]
    aside = None
    if old:
        prefix = time.strftime(f"{REPLACED_PREFIX}%Y%m%d-")
        aside = Path(tempfile.mkdtemp(prefix=prefix, dir=home))
        for path in old:
            keeps_place = path.name == _STATE and (staged / _STATE).exists()
            (shutil.copy if keeps_place else os.replace)(path, aside / path.name)
    for path in sorted(staged.iterdir(), key=lambda path: path.name == _STATE):
        os.replace(path, home / path.name)
    return aside
