"""The journal's tables. A record is stored once, as the line that its hash covers."""

import os
from collections.abc import Iterator, Sequence

from pinfold_runtime.host.database import Conflict, Database, migrate, open_database
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.identity import host_id, host_name
from pinfold_runtime.host.journal.records import Head, Line, link, origin, stated_hash

# A row's id is its chain's number times this, plus the record's number. One integer key keeps
# each chain in order and costs an append no second index.
SPAN = 10**12

_PAGE_SIZE = 4 << 20


def open_store(host: Host) -> Database:
    database = open_database(host.folder(), "journal", is_log=True)
    key = database.dialect.row_key
    tables = [
        f"CREATE TABLE journal (id {key}, line TEXT NOT NULL)",
        f"""CREATE TABLE journal_chains (
            number {key}, id TEXT NOT NULL UNIQUE, host TEXT NOT NULL,
            pruned BIGINT NOT NULL, pruned_hash TEXT NOT NULL)""",
        f"""CREATE TABLE journal_blocks (
            id {key}, first BIGINT NOT NULL, size BIGINT NOT NULL, total BIGINT NOT NULL,
            earliest DOUBLE PRECISION NOT NULL, latest DOUBLE PRECISION NOT NULL,
            terms TEXT NOT NULL)""",
        """CREATE TABLE journal_days (
            day BIGINT, chain BIGINT, server TEXT, calls BIGINT, refused BIGINT, errors BIGINT,
            PRIMARY KEY (day, chain, server))""",
        "CREATE TABLE journal_settings (id INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    ]
    migrate(database, "journal", [tables])
    return database


class Chain:
    """One host's records."""

    def __init__(self, database: Database, number: int, id: str, host: str) -> None:
        self.database = database
        self.number = number
        self.id = id
        self.host = host
        self.offset = number * SPAN
        self._written: tuple[int, bytes] | None = None  # the head, as this writer left it
        self._line = database.dialect.as_bytes.format("line")
        self._this = f"FROM journal_chains WHERE number = {number}"
        # A stale head collides with a newer row or, if that row is pruned, gives a NULL.
        self._insert = (
            f"INSERT INTO journal VALUES (?, (SELECT CAST(? AS TEXT) {self._this}"
            f" AND pruned <= ?{database.dialect.for_update}))"
        )

    def start(self) -> Head:
        """The point just before the oldest record that is kept."""
        return Head(*self.database.execute(f"SELECT pruned, pruned_hash {self._this}")[0])

    def head(self, until: int = SPAN - 1) -> Head:
        rows = self.database.execute(
            f"SELECT id, {self._line} FROM journal WHERE id > ? AND id <= ?"
            " ORDER BY id DESC LIMIT 1",
            (self.offset, self.offset + until),
        )
        if not rows:
            return self.start()
        return Head(rows[0][0] - self.offset, stated_hash(rows[0][1]).decode(errors="replace"))

    def lines(
        self, first: int, last: int, holding: Sequence[str] = (), backwards: bool = False
    ) -> Iterator[list[Line]]:
        """The records in this range that hold all of these texts, in pages of bounded size."""
        tests = f" AND {self.database.dialect.position}(line, ?) > 0" * len(holding)
        sql = (
            f"SELECT id - {self.offset}, {self._line} FROM journal WHERE id >= ? AND id <= ?"
            f"{tests} ORDER BY id {'DESC' if backwards else ''} LIMIT ?"
        )
        count = 16
        while first <= last:
            values = (self.offset + first, self.offset + last, *holding, count)
            if not (page := self.database.execute(sql, values)):
                return
            yield page
            if len(page) < count:
                return
            first, last = (first, page[-1][0] - 1) if backwards else (page[-1][0] + 1, last)
            size = sum([len(line) for _, line in page])
            count = max(1, min(count * 8, 512, count * _PAGE_SIZE // (size + 1)))

    def extend(self, stamp: bytes, objects: Sequence[bytes]) -> int:
        """Number, chain and store JSON objects, each behind the members in `stamp`.

        Returns the last one's number. Without other writers, a few take a single statement.
        """
        written, self._written = self._written, None
        most = self.database.dialect.most_rows
        if written and len(objects) <= most:
            try:
                self._written = self._store(written, stamp, objects)
                return self._written[0]
            except Conflict:
                pass
        with self.database.transaction(self.id):
            self.database.execute(f"SELECT 1 {self._this}{self.database.dialect.for_update}")
            head = self.head()
            written = head.seq, head.hash.encode()
            for at in range(0, len(objects), most):
                written = self._store(written, stamp, objects[at : at + most])
        self._written = written
        return written[0]

    def fresh(self) -> "Chain":
        """The same chain, for a write inside a transaction that may yet be undone."""
        return Chain(self.database, self.number, self.id, self.host)

    def _store(
        self, head: tuple[int, bytes], stamp: bytes, objects: Sequence[bytes]
    ) -> tuple[int, bytes]:
        seq, previous = head
        values: list[int | str] = []
        for encoded in objects:
            seq += 1
            body = b'{"seq":%d,%b,%b' % (seq, stamp, encoded[1:-1])
            previous = link(previous, body)
            values += self.offset + seq, (b'%b,"hash":"%b"}' % (body, previous)).decode()
        values.insert(2, head[0])
        self.database.execute(self._insert + ",(?,?)" * (len(objects) - 1), values)
        return seq, previous


def all_chains(database: Database) -> list[Chain]:
    rows = database.execute("SELECT number, id, host FROM journal_chains ORDER BY number")
    return [Chain(database, *row) for row in rows]


def own_chain(host: Host, database: Database) -> Chain:
    """A file of its own holds one chain, whichever host it was restored to."""
    id = host_id(host) if database.shared else None
    select = "SELECT number, id, host FROM journal_chains WHERE id = COALESCE(?, id)"
    if not (rows := database.execute(select, (id,))):
        with database.transaction():
            if not database.execute(select, (id,)):
                _add_chain(database, id or os.urandom(8).hex())
        rows = database.execute(select, (id,))
    return Chain(database, *rows[0])


def _add_chain(database: Database, id: str) -> None:
    number = database.execute("SELECT COALESCE(MAX(number) + 1, 0) FROM journal_chains")[0][0]
    database.execute(
        "INSERT INTO journal_chains VALUES (?, ?, ?, 0, ?)",
        (number, id, host_name(), origin(id).hash),
    )
