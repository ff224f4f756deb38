"""Every host that the console knows, and each drift with the hosts that see it."""

import time
from typing import Literal

import msgspec
from msgspec import Struct

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.fleet.messages import QUIET_SECONDS, SeenDrift, Standing
from pinfold_runtime.console.fleet.standing import standings
from pinfold_runtime.host.approvals.store import live_store
from pinfold_runtime.host.database import Database, migrate
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.identity import host_id
from pinfold_runtime.report.quarantine import Export

FORGET_SECONDS = 30 * 86_400

_FLAGGED_SECONDS = 7 * 86_400
_SILENT_SECONDS = 4 * QUIET_SECONDS
_FORMATS = [
    [
        """CREATE TABLE hosts (
            id TEXT PRIMARY KEY, seen DOUBLE PRECISION NOT NULL, member BYTEA NOT NULL)""",
        "CREATE INDEX hosts_by_seen ON hosts (seen)",
        "CREATE TABLE host_drifts (drift TEXT, host TEXT, PRIMARY KEY (drift, host))",
        "CREATE TABLE drift_listings (drift TEXT PRIMARY KEY, listing BYTEA NOT NULL)",
    ]
]

Health = Literal["rewritten", "not enforcing", "behind", "silent", "current"]


class Member(Struct, frozen=True):
    id: str
    link: str  # "this host", "database", or the name of its reporting key
    standing: Standing
    seen: float | None = None  # its last report
    anchored: float = 0  # when the console's journal last took its head
    rewritten: float | None = None  # when its journal was found to have gone back

    def health(self, serial: int | None) -> Health:
        """`serial` is that of the console's own bundle."""
        if self.rewritten and time.time() - self.rewritten < _FLAGGED_SECONDS:
            return "rewritten"
        if self.seen and time.time() - self.seen > _SILENT_SECONDS:
            return "silent"
        if self.standing.problem:
            return "not enforcing"
        return "behind" if (self.standing.serial or 0) < (serial or 0) else "current"


class SharedDrift(Struct, frozen=True):
    drift: SeenDrift  # as the host that saw it first has it
    hosts: list[str]


class Roster(Struct, frozen=True):
    hosts: list[Member]
    drifts: list[SharedDrift]
    serial: int | None


def fleet_store(host: Host) -> Database:
    migrate(live_store(host), "fleet", _FORMATS)
    return live_store(host)


def roster(desk: Desk) -> Roster:
    own, near = host_id(desk.host), standings(desk)
    sql = "SELECT member FROM hosts WHERE seen > ?"
    rows = fleet_store(desk.host).execute(sql, (time.time() - FORGET_SECONDS,))
    members = [
        *(Member(id, "this host" if id == own else "database", one) for id, one in near.items()),
        *(msgspec.json.decode(member, type=Member) for (member,) in rows),
    ]
    members.sort(key=lambda member: (member.id != own, member.standing.name, member.id))
    sightings = [(drift, m.standing.name) for m in members for drift in m.standing.drifts]
    drifts: dict[str, SharedDrift] = {}
    for drift, name in sorted(sightings, key=lambda sighting: sighting[0].since):
        drifts.setdefault(drift.key, SharedDrift(drift, [])).hosts.append(name)
    return Roster(members, list(drifts.values()), near[own].serial)


def reported_listing(host: Host, key: str) -> Export | None:
    """What the first host to report this drift was given by the server."""
    rows = fleet_store(host).execute("SELECT listing FROM drift_listings WHERE drift = ?", (key,))
    return msgspec.json.decode(rows[0][0], type=Export) if rows else None
