"""The keys with which hosts report. Such a key reads nothing and approves nothing."""

import secrets
import time

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.approvals.actors import key_digest
from pinfold_runtime.host.database import Database, migrate
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, record

_FORMATS = [
    [
        """CREATE TABLE reporting_keys (
            name TEXT PRIMARY KEY, person TEXT NOT NULL, made DOUBLE PRECISION NOT NULL,
            digest TEXT NOT NULL UNIQUE)"""
    ]
]
_SELECT = "SELECT name, person, made FROM reporting_keys"


class ReportingKey(Struct, frozen=True):
    name: str
    person: str  # whose hosts use it; empty if it is shared
    made: float


def issue_key(host: Host, name: str, person: str = "") -> str:
    if not (0 < len(name) <= 100 and name.isprintable() and person.isprintable()):
        raise UsageError("a key's name is 1 to 100 printable characters", "such as: laptops")
    key = f"pinfold_host_{secrets.token_urlsafe(32)}"
    added = _table(host).execute(
        "INSERT INTO reporting_keys VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING name",
        (name, person, time.time(), key_digest(key)),
    )
    if not added:
        raise PinfoldError(
            f'there is a reporting key "{name}" already',
            f"choose another name, or first run `pinfold hosts revoke {name}`",
        )
    record(host, Entry(kind="host", decision="key issued", name=name))
    return key


def revoke_key(host: Host, name: str) -> None:
    sql = "DELETE FROM reporting_keys WHERE name = ? RETURNING name"
    if not (name.isprintable() and _table(host).execute(sql, (name,))):
        known = ", ".join(key.name for key in reporting_keys(host)[:20]) or "none"
        raise PinfoldError(f'there is no reporting key "{name}"', f"there are: {known}")
    record(host, Entry(kind="host", decision="key revoked", name=name))


def reporting_keys(host: Host) -> list[ReportingKey]:
    return [ReportingKey(*row) for row in _table(host).execute(f"{_SELECT} ORDER BY name")]


def reporting_key(host: Host, digest: str) -> ReportingKey | None:
    rows = _table(host).execute(f"{_SELECT} WHERE digest = ?", (digest,))
    return ReportingKey(*rows[0]) if rows else None


def _table(host: Host) -> Database:
    migrate(host.state, "reporting keys", _FORMATS)
    return host.state
