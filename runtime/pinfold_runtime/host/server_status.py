"""How each server last fared on this host, for `status`, `doctor` and the console."""

import time
from typing import Literal

from msgspec import Struct

from pinfold_runtime.host.database import migrate
from pinfold_runtime.host.home import Host

Reach = Literal["connected", "needs sign-in", "unreachable"]

_FORMATS = [
    [
        """CREATE TABLE server_status (
            server TEXT PRIMARY KEY, reach TEXT, detail TEXT, since DOUBLE PRECISION)"""
    ]
]


class ServerStatus(Struct, frozen=True):
    reach: Reach
    detail: str
    since: float


def server_statuses(host: Host) -> dict[str, ServerStatus]:
    """A server that no enforcer has tried yet has no entry."""
    migrate(host.state, "server status", _FORMATS)
    rows = host.state.execute("SELECT server, reach, detail, since FROM server_status")
    return {row[0]: ServerStatus(*row[1:]) for row in rows}


def note_status(host: Host, server: str, reach: Reach, detail: str = "") -> None:
    known = server_statuses(host).get(server)
    if known is None or known.reach != reach:  # every write wakes every enforcer
        host.state.execute(
            """INSERT INTO server_status VALUES (?, ?, ?, ?) ON CONFLICT (server) DO UPDATE
            SET reach = excluded.reach, detail = excluded.detail, since = excluded.since""",
            (server, reach, detail, time.time()),
        )
