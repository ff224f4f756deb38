"""One suite for both stores, and what only a database across the network can do."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinfold_runtime.host import postgres as driver
from pinfold_runtime.host.database import Conflict, StoreError, migrate, open_database
from tests.support.client import eventually
from tests.support.stores import PostgresServer

TABLE = [["CREATE TABLE things (name TEXT PRIMARY KEY, n BIGINT, f DOUBLE PRECISION, b BYTEA)"]]


@pytest.fixture
def connect(tmp_path):
    opened = []

    def connect():
        opened.append(database := open_database(tmp_path, "state"))
        migrate(database, "things", TABLE)
        return database

    yield connect
    for database in opened:
        database.close()


def add(database, name, n=0):
    database.execute("INSERT INTO things (name, n) VALUES (?, ?)", (name, n))


def names(database):
    return [name for (name,) in database.execute("SELECT name FROM things ORDER BY name")]


def works(database):
    try:
        return names(database) is not None
    except StoreError:
        return False


def test_values_come_back_as_they_went_in(store, connect):
    row = ("é?%s'", 2**62, 0.1, b"\x00\xff")
    assert connect().execute("INSERT INTO things VALUES (?, ?, ?, ?) RETURNING n", row) == [
        (2**62,)
    ]
    assert connect().execute("SELECT * FROM things WHERE name <> '?' AND n > ?", (0,)) == [row]


def test_a_transaction_stores_all_or_nothing(store, connect):
    database = connect()
    with pytest.raises(Conflict), database.transaction():
        add(database, "a")
        with database.transaction():
            add(database, "a")
    with database.transaction():
        add(database, "b")
    assert names(connect()) == ["b"]


def test_transactions_exclude_each_other(store, connect):
    add(connect(), "count")

    def increase(database):
        for _ in range(20):
            with database.transaction():
                [(n,)] = database.execute("SELECT n FROM things")
                database.execute("UPDATE things SET n = ?", (n + 1,))

    with ThreadPoolExecutor() as pool:
        list(pool.map(increase, [connect() for _ in range(4)]))
    assert connect().execute("SELECT n FROM things") == [(80,)]


def test_the_version_changes_with_writes_alone(store, connect):
    watcher, other = connect(), connect()
    first = watcher.version()
    with other.transaction():
        names(other)
    assert watcher.version() == first
    add(other, "a")
    second = watcher.version()
    add(watcher, "b")
    assert len({first, second, watcher.version()}) == 3


def test_a_newer_format_is_refused(store, connect):
    migrate(connect(), "things", [*TABLE, ["ALTER TABLE things ADD COLUMN more TEXT"]])
    with pytest.raises(StoreError, match="a newer Pinfold"):
        connect()


def test_many_processes_open_a_new_store_at_once(store, tmp_path):
    code = (
        "from pinfold_runtime.host.home import Host\n"
        "from pinfold_runtime.host.journal import Entry, Journal\n"
        "print(flush=True); input(); journal = Journal(Host())\n"
        "for _ in range(60): journal.append([Entry(kind='decision')])"
    )
    count = 20 if store == "sqlite" else 4
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(count)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * count
    journal = open_database(tmp_path / "state", "journal", is_log=True)
    assert journal.execute("SELECT COUNT(*), MAX(id) FROM journal") == [(60 * count, 60 * count)]


def test_an_outage_fails_every_use_and_then_mends(connect, monkeypatch):
    with PostgresServer() as server:
        monkeypatch.setenv("PINFOLD_DATABASE_URL", server.new_database())
        busy, idle = connect(), connect()
        add(busy, "kept")
        with pytest.raises(StoreError), busy.transaction():
            add(busy, "lost")
            server.crash()
        with pytest.raises(StoreError, match="PostgreSQL"):
            busy.version()
        server.start()
        eventually(lambda: works(busy))
        assert names(idle) == ["kept"]  # it slept through the outage, and sees no error

        with server.frozen(), monkeypatch.context() as patch:
            patch.setattr(driver, "ANSWER_WAIT", 0.3)
            for _ in range(3):
                assert not works(busy)
        eventually(lambda: works(busy))


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@127.0.0.1/x", "postgresql://u:hunter2%zz@127.0.0.1/x"]
)
def test_a_bad_url_is_refused_without_its_password(pinfold, url):
    done = pinfold("secret", "list", exits=1, env={"PINFOLD_DATABASE_URL": url})
    assert "database URL cannot be read" in done.output
    assert "hunter2" not in done.output


def test_the_url_may_stand_in_a_file(postgres, tmp_path):
    (tmp_path / "database-url").write_text(f"\ufeff{postgres.new_database()}\r\n", "utf-8")
    assert open_database(tmp_path, "state").execute("SELECT current_user") == [("pinfold",)]
    (tmp_path / "database-url").write_text("\n")
    with pytest.raises(StoreError, match="is empty"):
        open_database(tmp_path, "state")
