"""The journal's tables. A record is stored once, as the line that its hash covers."""

import os
import platform
from collections.abc import Sequence

from pinfold_runtime.host.database import Database, migrate, open_database
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal.records import Head, link, origin

# A row's id is its chain's number times this, plus the record's number. One integer key keeps
# each chain in order and costs an append no second index.
SPAN = 10**12


def open_store(host: Host) -> Database:
    database = open_database(host.folder(), "journal", durable=False)
    tables = [
        "CREATE TABLE journal (id INTEGER PRIMARY KEY, line TEXT NOT NULL)",
        """CREATE TABLE journal_chains (
            number BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, host TEXT NOT NULL)""",
    ]
    migrate(database, "journal", [tables])
    return database


class Chain:
    def __init__(self, database: Database, number: int, id: str, host: str) -> None:
        self.database = database
        self.id = id
        self.host = host
        self.offset = number * SPAN

    def head(self) -> Head:
        rows = self.database.execute(
            "SELECT id, substr(line, length(line) - 65, 64) FROM journal"
            " WHERE id > ? AND id < ? ORDER BY id DESC LIMIT 1",
            (self.offset, self.offset + SPAN),
        )
        return Head(rows[0][0] - self.offset, rows[0][1]) if rows else origin(self.id)

    def extend(self, stamp: bytes, objects: Sequence[bytes]) -> int:
        """Number, chain and store these JSON objects, each behind the members in `stamp`."""
        with self.database.transaction():
            head = self.head()
            seq, previous = head.seq, head.hash.encode()
            values: list[int | str] = []
            for encoded in objects:
                seq += 1
                body = b'{"seq":%d,%b,%b' % (seq, stamp, encoded[1:-1])
                previous = link(previous, body)
                values += self.offset + seq, (b'%b,"hash":"%b"}' % (body, previous)).decode()
            rows = "(?,?)," * len(objects)
            self.database.execute(f"INSERT INTO journal VALUES {rows[:-1]}", values)
        return seq


def own_chain(database: Database) -> Chain:
    select = "SELECT number, id, host FROM journal_chains"
    if not (rows := database.execute(select)):
        database.execute(
            "INSERT INTO journal_chains VALUES (0, ?, ?) ON CONFLICT DO NOTHING",
            (os.urandom(8).hex(), platform.node()),
        )
        rows = database.execute(select)
    return Chain(database, *rows[0])
