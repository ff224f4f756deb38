"""The table of sealed credentials: secrets by name, and OAuth sign-ins by server."""

import os
import time
from typing import Literal
from weakref import WeakSet

from msgspec import Struct

from pinfold_runtime.host.database import Database, migrate
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.sealing import seal, unseal

Kind = Literal["secret", "sign-in"]

_STEPS = [
    [
        """CREATE TABLE credentials (
            kind TEXT NOT NULL, name TEXT NOT NULL, agent TEXT NOT NULL, sealed BYTEA NOT NULL,
            origin TEXT, revision TEXT NOT NULL, set_at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (kind, name, agent))"""
    ]
]
_SELECT = "SELECT kind, name, agent, sealed, origin, revision, set_at FROM credentials"
_ONE = "kind = ? AND name = ? AND agent = ?"

_migrated: WeakSet[Host] = WeakSet()


class Credential(Struct, frozen=True):
    kind: Kind
    name: str
    agent: str  # empty: it serves every agent that has none of its own
    sealed: bytes
    origin: str | None  # the only place that it may be sent to; None until its first use
    revision: str  # changes when a person sets it anew, not when a token is refreshed
    set_at: float

    def open(self, host: Host) -> bytes:
        return unseal(host, self.sealed, _context(self.kind, self.name, self.agent))


def all_credentials(host: Host) -> list[Credential]:
    return [Credential(*row) for row in _table(host).execute(f"{_SELECT} ORDER BY name, agent")]


def find(host: Host, kind: Kind, name: str, agent: str | None) -> Credential | None:
    """The agent's own, else the shared one."""
    rows = _table(host).execute(
        f"{_SELECT} WHERE kind = ? AND name = ? AND agent IN (?, '') ORDER BY agent DESC",
        (kind, name, agent or ""),
    )
    return Credential(*rows[0]) if rows else None


def store(
    host: Host, kind: Kind, name: str, agent: str | None, data: bytes, origin: str | None = None
) -> None:
    sealed = seal(host, data, _context(kind, name, agent or ""))
    _table(host).execute(
        """INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (kind, name, agent) DO UPDATE SET sealed = excluded.sealed,
        origin = excluded.origin, revision = excluded.revision, set_at = excluded.set_at""",
        (kind, name, agent or "", sealed, origin, os.urandom(8).hex(), time.time()),
    )


def rewrite(host: Host, old: Credential, data: bytes) -> bool:
    """Change the data of one revision. False if anyone has changed it since `old` was read."""
    sealed = seal(host, data, _context(old.kind, old.name, old.agent))
    sql = f"UPDATE credentials SET sealed = ? WHERE {_ONE} AND sealed = ? RETURNING name"
    return bool(_table(host).execute(sql, (sealed, old.kind, old.name, old.agent, old.sealed)))


def bind(host: Host, credential: Credential, origin: str) -> str | None:
    """Bind it to `origin` unless it is bound already. Returns the origin that it is bound to."""
    if credential.origin is not None:
        return credential.origin
    rows = _table(host).execute(
        f"""UPDATE credentials SET origin = COALESCE(origin, ?)
        WHERE {_ONE} AND revision = ? RETURNING origin""",
        (origin, credential.kind, credential.name, credential.agent, credential.revision),
    )
    return str(rows[0][0]) if rows else None


def remove(host: Host, kind: Kind, name: str, agent: str | None) -> bool:
    sql = f"DELETE FROM credentials WHERE {_ONE} RETURNING name"
    return bool(_table(host).execute(sql, (kind, name, agent or "")))


def _context(kind: Kind, name: str, agent: str) -> str:
    return f'the {kind} "{name}"' + (f' of agent "{agent}"' if agent else "")


def _table(host: Host) -> Database:
    if host not in _migrated:
        migrate(host.state, "credentials", _STEPS)
        _migrated.add(host)
    return host.state
