"""What agents have asked for. A request is a note for people: no decision ever reads one."""

import os
import time
from typing import Literal

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.database import migrate
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal import Entry, record

MAX_OPEN_PER_CALLER = 20

State = Literal["open", "accepted", "dismissed"]

_KEEP_CLOSED_SECONDS = 90 * 86_400
_FORMATS = [
    [
        """CREATE TABLE access_requests (
            server TEXT, tool TEXT, url TEXT, reason TEXT, id TEXT PRIMARY KEY,
            time DOUBLE PRECISION, caller TEXT, state TEXT, closed_by TEXT, branch TEXT)"""
    ]
]


class Wish(Struct, frozen=True):
    server: str  # empty where a new server has only its URL
    tool: str  # empty for the whole server
    url: str
    reason: str

    @property
    def subject(self) -> str:
        server = f"a new server at {self.url}" if self.url else f"the server {self.server}"
        return f"the tool {self.tool} of {server}" if self.tool else server


class AccessRequest(Wish, frozen=True):
    id: str
    time: float
    caller: str
    state: State
    closed_by: str
    branch: str


class AccessRequests:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._state = host.state
        migrate(self._state, "access requests", _FORMATS)

    def file(self, caller: str, wish: Wish) -> tuple[str, bool]:
        """The request's id, and whether it is new."""
        with self._state.transaction():
            waiting = self._select("state = 'open' AND caller = ?", caller)
            for one in waiting:
                if (one.server, one.tool, one.url) == (wish.server, wish.tool, wish.url):
                    return one.id, False
            if len(waiting) >= MAX_OPEN_PER_CALLER:
                raise PinfoldError(f"{len(waiting)} of your requests are waiting, so file no more")
            id, now = os.urandom(5).hex(), time.time()
            self._state.execute(
                "DELETE FROM access_requests WHERE state <> 'open' AND time < ?",
                (now - _KEEP_CLOSED_SECONDS,),
            )
            reason = wish.reason.replace("\0", " ")  # PostgreSQL's text cannot hold it
            self._state.execute(
                "INSERT INTO access_requests VALUES (?, ?, ?, ?, ?, ?, ?, 'open', '', '')",
                (wish.server, wish.tool, wish.url, reason, id, now, caller),
            )
        return id, True

    def listed(self, closed_too: bool = False) -> list[AccessRequest]:
        """Oldest first."""
        return self._select("1 = 1" if closed_too else "state = 'open'")

    def waiting(self, id: str) -> AccessRequest:
        found = self._select("id = ?", id) if id.isascii() and id.isalnum() else []
        if not found:
            raise PinfoldError(f'there is no request "{id}"', "see `pinfold requests list`")
        if (request := found[0]).state != "open":
            help = f"its change is on the branch {request.branch}" if request.branch else ""
            raise PinfoldError(f"{request.closed_by} has already {request.state} {id}", help)
        return request

    def close(self, id: str, state: State, by: str | None = None, branch: str = "") -> None:
        by = by or account_name()
        with self._state.transaction():
            request = self.waiting(id)
            self._state.execute(
                "UPDATE access_requests SET state = ?, closed_by = ?, branch = ? WHERE id = ?",
                (state, by, branch, id),
            )
        detail = {"id": id, "by": by, "branch": branch}
        entry = Entry(
            kind="request",
            caller=request.caller,
            decision=state,
            reason=request.subject,
            detail=detail,
        )
        record(self._host, entry)

    def _select(self, condition: str, *values: str) -> list[AccessRequest]:
        statement = f"SELECT * FROM access_requests WHERE {condition} ORDER BY time, id"
        return [AccessRequest(*row) for row in self._state.execute(statement, values)]
