"""The one interface to a host's store. Write SQL that both SQLite and PostgreSQL accept."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pinfold_runtime.core.errors import PinfoldError

Row = tuple[Any, ...]

FORMATS_TABLE = "CREATE TABLE IF NOT EXISTS formats (part TEXT PRIMARY KEY, version INTEGER)"

_LOCK_WAIT = 10
_CHECKPOINT_EVERY = 0.15


class StoreError(PinfoldError):
    """The store cannot be read or written. Whatever needed it is refused."""


class Conflict(StoreError):
    """The statement broke a constraint, and changed nothing."""


class Dialect(NamedTuple):
    """The few things in which the two databases differ."""

    row_key: str  # the type of a 64-bit primary key that needs no index of its own
    as_bytes: str  # the text in `{}`, as UTF-8
    position: str  # the function that finds one text in another
    for_update: str  # ends a SELECT whose rows nobody else may change meanwhile
    most_rows: int  # in one INSERT: SQLite keeps each length in memory, PostgreSQL pays for trips


class Database(Protocol):
    shared: bool  # whether other hosts use it too
    dialect: Dialect

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Run one statement, with `?` for each value."""

    def transaction(self, scope: str = "") -> AbstractContextManager[None]:
        """Exclude the other writers of `scope` until the block ends. It nests.

        All of it is stored, or none. After a StoreError inside, leave the block.
        """

    def version(self) -> object:
        """A cheap value that changes when anyone, in any process, has written."""

    def check(self) -> None:
        """Raise StoreError if what is written would no longer reach those who open it anew."""

    def settle(self) -> None:
        """Start in the background the upkeep that would later hold up a write."""

    def compact(self) -> None:
        """Give the space of deleted rows back."""

    def close(self) -> None: ...


def migrate(database: Database, part: str, steps: Sequence[Sequence[str]]) -> None:
    """Bring one part's tables up to date. A step is a format version: append, never edit."""

    def stored() -> int:
        rows = database.execute("SELECT version FROM formats WHERE part = ?", (part,))
        if rows and rows[0][0] > len(steps):
            raise StoreError(f"a newer Pinfold wrote this host's {part}", "upgrade Pinfold")
        return int(rows[0][0]) if rows else 0

    if stored() == len(steps):
        return
    with database.transaction():
        for step in steps[stored() :]:
            for statement in step:
                database.execute(statement)
        database.execute("DELETE FROM formats WHERE part = ?", (part,))
        database.execute("INSERT INTO formats VALUES (?, ?)", (part, len(steps)))


class Sqlite:
    shared = False
    dialect = Dialect("INTEGER PRIMARY KEY", "CAST({} AS BLOB)", "instr", "", 16)

    def __init__(self, path: Path, is_log: bool = False) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._checkpointer: threading.Thread | None = None
        self._checkpoint_due = 0.0
        try:
            path.touch(mode=0o600)
            self._file = path.stat()
            self._connection = sqlite3.connect(
                path,
                timeout=_LOCK_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )
        except (OSError, sqlite3.Error) as error:
            raise self._error(error) from None
        if is_log and not self.execute("PRAGMA page_count")[0][0]:
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._enter_wal_mode()
        self.execute(f"PRAGMA synchronous = {'NORMAL' if is_log else 'FULL'}")
        self.execute("PRAGMA cache_size = -128")  # KiB; the system caches the file for all
        if is_log:  # for when `settle` falls behind
            self.execute("PRAGMA wal_autocheckpoint = 4000")
            self.execute(f"PRAGMA journal_size_limit = {16 << 20}")
        self.execute(FORMATS_TABLE)

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._error(error) from None

    @contextmanager
    def transaction(self, scope: str = "") -> Iterator[None]:
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.execute("COMMIT")
            finally:
                self._connection.rollback()

    def version(self) -> object:
        return self.execute("PRAGMA data_version")[0][0], self._connection.total_changes

    def check(self) -> None:
        with suppress(OSError):
            if os.path.samestat(self._file, self._path.stat()):
                return
        raise StoreError(f"{self._path} was deleted or replaced while in use", "restart Pinfold")

    def settle(self) -> None:
        is_busy = self._checkpointer is not None and self._checkpointer.is_alive()
        if not is_busy and time.monotonic() >= self._checkpoint_due:
            self._checkpoint_due = time.monotonic() + _CHECKPOINT_EVERY
            self._checkpointer = threading.Thread(target=self._checkpoint, name="checkpoint")
            self._checkpointer.start()

    def compact(self) -> None:
        # In steps, so that no writer waits for long.
        for _ in range(0, self.execute("PRAGMA freelist_count")[0][0], 2000):
            with self._lock:
                try:  # `execute` would stop after the first page
                    self._connection.executescript("PRAGMA incremental_vacuum(2000)")
                except sqlite3.Error as error:
                    raise self._error(error) from None
        self.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _checkpoint(self) -> None:
        """Do the slow part beside the writer. The WAL starts anew only once all of it is copied
        and synced, so the writer waits for the last few pages."""
        checkpoint = "PRAGMA wal_checkpoint(PASSIVE)"
        existing = f"{self._path.absolute().as_uri()}?mode=rw"
        with (
            suppress(OSError, sqlite3.Error),
            closing(sqlite3.connect(existing, uri=True)) as helper,
        ):
            helper.execute(checkpoint).fetchall()
            os.fsync(_descriptor(self._path))
            helper.execute(checkpoint).fetchall()
            with self._lock:
                helper.execute(checkpoint).fetchall()

    def _enter_wal_mode(self) -> None:
        """SQLite does not wait for the lock that this takes on a new database."""
        deadline = time.monotonic() + _LOCK_WAIT
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise self._error(error) from None
            time.sleep(0.005)

    def _error(self, error: Exception) -> StoreError:
        kind = Conflict if isinstance(error, sqlite3.IntegrityError) else StoreError
        advice = "check the disk's free space and the file's owner"
        if type(error) is sqlite3.DatabaseError:
            advice = "the file is damaged: move it aside and restore it from a backup"
        return kind(f"cannot use {self._path}: {error}", advice)


@cache
def _descriptor(path: Path) -> int:
    """Never closed: on POSIX that would drop all of this process's locks on the file."""
    return os.open(path, os.O_RDWR)


def open_database(folder: Path, name: str, is_log: bool = False) -> Database:
    """A log is written all the time. Nobody watches its `version`, and on SQLite its commits
    survive the death of their process, but the last ones may not survive a power cut."""
    if not (url := database_url(folder)):
        return Sqlite(folder / f"{name}.db", is_log)
    try:
        from pinfold_runtime.host.postgres import Postgres
    except ImportError as error:
        raise StoreError(
            f"this host is set to use PostgreSQL, but has no driver: {error}",
            "install Pinfold with its `postgres` extra",
        ) from None
    return Postgres(url, name, is_log)


def database_url(folder: Path) -> str:
    """The PostgreSQL database that this host shares with others. Empty for SQLite."""
    if url := os.environ.get("PINFOLD_DATABASE_URL", "").strip():
        return url
    path = folder / "database-url"
    try:
        if url := path.read_text("utf-8-sig").strip():
            return url
    except FileNotFoundError:
        return ""
    except (OSError, ValueError) as error:
        raise StoreError(f"cannot read {path}: {error}", "save it as UTF-8 text") from None
    raise StoreError(f"{path} is empty", "write a postgresql:// URL in it, or delete it")
