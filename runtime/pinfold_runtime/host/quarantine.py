"""Quarantines and holds, shared by every enforcer on the host."""

import time

import msgspec
from msgspec import Struct

from pinfold_runtime.core.drift import Drift, pin_identity
from pinfold_runtime.core.pin import Snapshot
from pinfold_runtime.core.policy import Policy, Server
from pinfold_runtime.host.database import migrate
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal import Entry, record

_FORMATS = [
    [
        """CREATE TABLE quarantines (
            server TEXT, identity TEXT, since DOUBLE PRECISION, drift BYTEA, snapshot BYTEA,
            PRIMARY KEY (server, identity))""",
        """CREATE TABLE holds (
            server TEXT PRIMARY KEY, since DOUBLE PRECISION, account TEXT, reason TEXT)""",
    ]
]


class Quarantine(Struct, frozen=True):
    server: str
    since: float
    drift: Drift  # under `on_drift: tool`, only these names are out of use


class Hold(Struct, frozen=True):
    server: str
    since: float
    account: str
    reason: str


def identity_of(server: Server) -> str:
    return pin_identity(bytes(server.pin), server.drift)


class Quarantines:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._state = host.state
        migrate(self._state, "quarantine", _FORMATS)

    def in_force(self, policy: Policy) -> dict[str, Quarantine]:
        """Those that belong to this policy's pins and drift settings, by server."""
        rows = self._state.execute("SELECT server, identity, since, drift FROM quarantines")
        return {
            name: Quarantine(name, since, msgspec.json.decode(drift, type=Drift))
            for name, identity, since, drift in rows
            if name in policy.servers and identity == identity_of(policy.servers[name])
        }

    def holds(self) -> dict[str, Hold]:
        rows = self._state.execute("SELECT server, since, account, reason FROM holds")
        return {row[0]: Hold(*row) for row in rows}

    def snapshot(self, name: str, server: Server) -> Snapshot | None:
        """What the server listed when it last differed from this pin."""
        rows = self._state.execute(
            "SELECT snapshot FROM quarantines WHERE server = ? AND identity = ?",
            (name, identity_of(server)),
        )
        return msgspec.json.decode(rows[0][0], type=Snapshot) if rows else None

    def impose(self, name: str, server: Server, drift: Drift, live: Snapshot) -> bool:
        """Whether this is news. What drifted stays out of use, even if it changes back."""
        key = (name, identity_of(server))
        with self._state.transaction():
            rows = self._state.execute(
                "SELECT drift FROM quarantines WHERE server = ? AND identity = ?", key
            )
            known = msgspec.json.decode(rows[0][0], type=Drift) if rows else Drift()
            if known | drift == known:
                return False
            self._state.execute(
                """INSERT INTO quarantines VALUES (?, ?, ?, ?, ?) ON CONFLICT (server, identity)
                DO UPDATE SET drift = excluded.drift, snapshot = excluded.snapshot""",
                (*key, time.time(), msgspec.json.encode(known | drift), msgspec.json.encode(live)),
            )
        self._record(name, "quarantined", drift.summary(), None)
        from pinfold_runtime.host.webhook import announce_drift, drift_key

        change = known | drift
        announce_drift(self._host, name, drift_key(*key, change), change.summary())
        return True

    def hold(self, name: str, reason: str = "", by: str | None = None) -> None:
        self._state.execute(
            "INSERT INTO holds VALUES (?, ?, ?, ?) ON CONFLICT (server) DO NOTHING",
            (name, time.time(), by or account_name(), reason),
        )
        self._record(name, "held", reason, by)
        from pinfold_runtime.host.webhook import announce_hold

        announce_hold(self._host, name, reason, by or account_name())

    def lift(self, name: str, by: str | None = None) -> None:
        """Ends the quarantine and the hold. Check first that live equals pinned."""
        self._record(name, "released", "", by)
        with self._state.transaction():
            self._state.execute("DELETE FROM quarantines WHERE server = ?", (name,))
            self._state.execute("DELETE FROM holds WHERE server = ?", (name,))
        from pinfold_runtime.host.webhook import forget_drift

        forget_drift(self._host, name)

    def _record(self, name: str, event: str, reason: str, by: str | None) -> None:
        entry = Entry(
            kind="quarantine", server=name, decision=event, reason=reason or None, caller=by
        )
        record(self._host, entry)
