"""The table of sealed credentials: secrets by name, and OAuth sign-ins by server."""

import os
import time
from typing import Literal
from weakref import WeakSet

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.database import Database, migrate
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.sealing import seal, unseal

# A "token" is one that client credentials earned: a cache, which nobody signs in for.
Kind = Literal["secret", "sign-in", "token"]
Revisions = dict[tuple[str, str, str], str]  # by kind, name and agent

_STEPS = [
    [
        """CREATE TABLE credentials (
            kind TEXT NOT NULL, name TEXT NOT NULL, agent TEXT NOT NULL, sealed BYTEA NOT NULL,
            origin TEXT, revision TEXT NOT NULL, set_at DOUBLE PRECISION NOT NULL, issuer TEXT,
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


def revisions(host: Host) -> Revisions:
    return {(each.kind, each.name, each.agent): each.revision for each in all_credentials(host)}


def find(host: Host, kind: Kind, name: str, agent: str | None) -> Credential | None:
    """The agent's own, else the shared one."""
    rows = _table(host).execute(
        f"{_SELECT} WHERE kind = ? AND name = ? AND agent IN (?, '') ORDER BY agent DESC",
        (kind, name, agent or ""),
    )
    return Credential(*rows[0]) if rows else None


def store(host: Host, kind: Kind, name: str, agent: str | None, data: bytes) -> None:
    sealed = seal(host, data, _context(kind, name, agent or ""))
    _table(host).execute(
        """INSERT INTO credentials VALUES (?, ?, ?, ?, NULL, ?, ?, NULL)
        ON CONFLICT (kind, name, agent) DO UPDATE SET sealed = excluded.sealed, issuer = NULL,
        origin = NULL, revision = excluded.revision, set_at = excluded.set_at""",
        (kind, name, agent or "", sealed, os.urandom(8).hex(), time.time()),
    )


def rewrite(host: Host, old: Credential, data: bytes) -> None:
    """Change the data and keep the revision, so that no server reconnects."""
    sealed = seal(host, data, _context(old.kind, old.name, old.agent))
    sql = f"UPDATE credentials SET sealed = ? WHERE {_ONE}"
    _table(host).execute(sql, (sealed, old.kind, old.name, old.agent))


def bind(
    host: Host, secret: Credential, place: str, role: Literal["origin", "issuer"] = "origin"
) -> None:
    """Bind a secret to the first place that uses it, and refuse any other.

    An OAuth client's secret has two: the server's origin, and the issuer that it is sent to.
    """
    bound = secret.origin if role == "origin" else None
    if bound is None:
        rows = _table(host).execute(
            f"""UPDATE credentials SET {role} = COALESCE({role}, ?)
            WHERE {_ONE} AND revision = ? RETURNING {role}""",
            (place, secret.kind, secret.name, secret.agent, secret.revision),
        )
        if not rows:
            raise PinfoldError(f'the secret "{secret.name}" has just changed', "try again")
        bound = rows[0][0]
    if bound != place:
        whose = f" --agent {secret.agent}" if secret.agent else ""
        raise PinfoldError(
            f'the secret "{secret.name}" is bound to {bound}, not to {place}',
            f"if the move is intended, run `pinfold secret set {secret.name}{whose}` again;"
            " to use one value in both places, store it under two names",
        )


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
