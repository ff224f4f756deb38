"""PostgreSQL as the store of many hosts. While it is away, every use fails at once."""

import itertools
import re
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pinfold_runtime.host.database import FORMATS_TABLE, Conflict, Dialect, Row, StoreError

ANSWER_WAIT = 5.0
_RETRY_EVERY = 0.25
_RETRY_WAIT = 0.05  # how long a caller waits for an attempt to reconnect
_DEFAULTS = {"application_name": "pinfold", "connect_timeout": "5", "keepalives_idle": "30"}
_LOCK_SPACE = zlib.crc32(b"pinfold") << 31
# A replica that freezes inside a transaction must not hold its lock for ever.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '4s';
    SET LOCAL idle_in_transaction_session_timeout = '15s'; SELECT pg_advisory_xact_lock({})"""
# A transaction has an id only once it has written.
_NOTE_CHANGE = """UPDATE changes SET latest = txid_current_if_assigned()
    WHERE txid_current_if_assigned() IS NOT NULL; """
_SET_UP = f"""{FORMATS_TABLE}; CREATE TABLE IF NOT EXISTS changes (latest BIGINT NOT NULL);
    INSERT INTO changes SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM changes)"""


class _Connection(psycopg.Connection[Row]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """The server's own timeouts do not help when it is the server that hangs."""
        return super().wait(gen, interval, timeout or ANSWER_WAIT)


class Postgres:
    shared = True
    dialect = Dialect("BIGINT PRIMARY KEY", "convert_to({}, 'UTF8')", "strpos", " FOR UPDATE", 256)

    def __init__(self, url: str, name: str, is_log: bool = False) -> None:
        self._options: dict[str, Any] = {**_DEFAULTS, **_parse(url), "client_encoding": "utf8"}
        self._name = name
        self._is_log = is_log
        self._lock = threading.RLock()
        self._connection: _Connection | None = None
        self._in_transaction = False
        self._attempt: Future[_Connection] | None = None
        self._retry_at = 0.0
        self._fault: Exception | None = None  # why the database counts as away

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self._lock:
            if self._in_transaction or self._is_log or sql.lstrip()[:6].upper() == "SELECT":
                return self._run(sql, values)
            with self.transaction():
                return self._run(sql, values)

    @contextmanager
    def transaction(self, scope: str = "") -> Iterator[None]:
        with self._lock:
            if self._in_transaction:
                yield
                return
            self._connect()
            self._in_transaction = True
            try:
                self._run(_BEGIN.format(_lock_key(f"{self._name} {scope}")))
                yield
                self._run("COMMIT" if self._is_log else _NOTE_CHANGE + "COMMIT")
            except BaseException:
                with suppress(StoreError):
                    self._run("ROLLBACK")
                raise
            finally:
                self._in_transaction = False

    def version(self) -> object:
        return self.execute("SELECT latest FROM changes")[0][0]

    def check(self) -> None:
        """A database cannot be dropped under a connection."""

    def settle(self) -> None:
        """The server does it."""

    def compact(self) -> None:
        """Autovacuum does it."""

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        if not self._in_transaction:
            self._connect()
        if (connection := self._connection) is None:
            raise self._error(self._fault)
        try:
            cursor = connection.execute(_numbered(sql), values or None)
            return cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            if error.sqlstate is None and isinstance(error, psycopg.OperationalError):
                # It is unknown whether the statement ran, so it is never sent again.
                self._fault = error
                self.close()
            raise self._error(error) from None

    def _connect(self) -> None:
        """Connecting runs in a thread, so that a silent network holds up one caller, not all."""
        if self._connection is not None and _is_open(self._connection):
            return
        self.close()
        if self._attempt is None and time.monotonic() >= self._retry_at:
            self._attempt = Future()
            threading.Thread(target=self._open, args=[self._attempt], daemon=True).start()
            wait([self._attempt], _RETRY_WAIT if self._fault else ANSWER_WAIT)
        if self._attempt is None:
            raise self._error(self._fault)
        if not self._attempt.done():
            self._fault = self._fault or TimeoutError("it does not answer")
            raise self._error(self._fault)
        attempt, self._attempt = self._attempt, None
        try:
            self._connection, self._fault = attempt.result(), None
        except psycopg.Error as error:
            self._fault, self._retry_at = error, time.monotonic() + _RETRY_EVERY
            raise self._error(error) from None

    def _open(self, attempt: Future[_Connection]) -> None:
        try:
            connection = _Connection.connect(
                autocommit=True, cursor_factory=psycopg.RawCursor, **self._options
            )
            if connection.execute("SELECT to_regclass('changes')").fetchall() == [(None,)]:
                connection.execute(f"{_BEGIN.format(_lock_key('set-up'))}; {_SET_UP}; COMMIT")
            attempt.set_result(connection)
        except Exception as error:
            attempt.set_exception(error)

    def _error(self, error: Exception | None) -> StoreError:
        kind = Conflict if isinstance(error, psycopg.IntegrityError) else StoreError
        cause = str(error).partition("\n")[0]  # later lines can quote a row
        return kind(
            f"cannot use the PostgreSQL database: {cause}",
            "check that it is running, and this host's database URL",
        )


def _parse(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, ValueError):  # the error would quote the password
        if url.startswith(("postgresql://", "postgres://")):
            options = conninfo_to_dict(url)
            if "@" not in str(options.get("host", ""))[1:]:
                return options
    raise StoreError(
        "this host's database URL cannot be read",
        "write it like postgresql://USER:PASSWORD@HOST/NAME, with the password percent-encoded",
    )


def _is_open(connection: _Connection) -> bool:
    """Notice without a round trip that the server has left: its last words, then the end."""
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.OperationalError:
        return False
    return True


def _lock_key(name: str) -> int:
    return _LOCK_SPACE ^ zlib.crc32(name.encode())


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or f"${next(numbers)}", sql)
