"""The tables of the present moment. They are apart from the state, as heartbeats write often."""

from weakref import WeakKeyDictionary

from pinfold_runtime.host.database import Database, migrate, open_database
from pinfold_runtime.host.home import Host

BEAT_SECONDS = 1.0
LIFE_SECONDS = 5.0  # how long a row outlives its last heartbeat

_FORMATS = [
    [
        """CREATE TABLE approvals (
            id TEXT PRIMARY KEY, state TEXT NOT NULL, reporter TEXT NOT NULL,
            fingerprint TEXT NOT NULL, since DOUBLE PRECISION NOT NULL,
            alive_until DOUBLE PRECISION NOT NULL, votes BYTEA NOT NULL,
            sent DOUBLE PRECISION, outcome TEXT, question BYTEA NOT NULL, sealed BYTEA)""",
        "CREATE INDEX approvals_by_state ON approvals (state, alive_until)",
        "CREATE INDEX approvals_by_fingerprint ON approvals (fingerprint, sent)",
        """CREATE TABLE remembered (
            scope TEXT PRIMARY KEY, expires DOUBLE PRECISION NOT NULL, yes BYTEA NOT NULL)""",
        """CREATE TABLE running (
            id TEXT PRIMARY KEY, alive_until DOUBLE PRECISION NOT NULL, stopped_by TEXT,
            summary BYTEA NOT NULL)""",
        "CREATE TABLE announced (event TEXT PRIMARY KEY, expires DOUBLE PRECISION NOT NULL)",
    ]
]

_open: WeakKeyDictionary[Host, Database] = WeakKeyDictionary()


def live_store(host: Host) -> Database:
    if host not in _open:
        database = open_database(host.folder(), "approvals", is_log=True)
        migrate(database, "approvals", _FORMATS)
        _open[host] = database
    return _open[host]


def marks(values: list[str]) -> str:
    """The placeholders of an `IN (…)`, which may not be empty."""
    return ", ".join("?" * len(values)) or "NULL"
