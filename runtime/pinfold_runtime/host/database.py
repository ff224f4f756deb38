"""The one interface to a host's store. Write SQL that both SQLite and PostgreSQL accept."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from pinfold_runtime.core.errors import PinfoldError

Row = tuple[Any, ...]


class StoreError(PinfoldError):
    """The store cannot be read or written. Whatever needed it is refused."""


class Database(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Run one statement, with `?` for each value."""

    def transaction(self) -> AbstractContextManager[None]:
        """Exclude other writers until the block ends. All of it is stored, or none. It nests."""

    def version(self) -> object:
        """A cheap value that changes when anyone, in any process, has written."""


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
    def __init__(self, path: Path, durable: bool = True) -> None:
        self._path = path
        self._lock = threading.RLock()
        try:
            path.touch(mode=0o600)
            self._connection = sqlite3.connect(
                path, timeout=10, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._error(error) from None
        self._enter_wal_mode()
        self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self.execute("CREATE TABLE IF NOT EXISTS formats (part TEXT PRIMARY KEY, version INTEGER)")

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._error(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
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

    def _enter_wal_mode(self) -> None:
        """SQLite does not wait for the lock that this takes on a new database."""
        deadline = time.monotonic() + 10
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if (
                    error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise self._error(error) from None
            time.sleep(0.005)

    def _error(self, error: Exception) -> StoreError:
        return StoreError(
            f"cannot use {self._path}: {error}", "check the disk's free space and the file's owner"
        )


def open_database(folder: Path, name: str, durable: bool = True) -> Database:
    """Unless `durable`, a commit survives the death of its process but not a power cut."""
    return Sqlite(folder / f"{name}.db", durable)
