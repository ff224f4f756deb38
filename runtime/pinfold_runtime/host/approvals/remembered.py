"""Each yes that a rule's `remember` extends to further calls."""

import time

import msgspec
from msgspec import Struct

from pinfold_runtime.host.approvals.model import Vote
from pinfold_runtime.host.approvals.store import live_store
from pinfold_runtime.host.home import Host


class Yes(Struct, frozen=True):
    caller: str
    server: str
    tool: str
    call: str  # the one that it was given for
    votes: tuple[Vote, ...]
    until: float


def remember(host: Host, scope: str, yes: Yes) -> None:
    store = live_store(host)
    store.execute("DELETE FROM remembered WHERE expires <= ?", (time.time(),))
    store.execute(
        """INSERT INTO remembered VALUES (?, ?, ?)
        ON CONFLICT (scope) DO UPDATE SET expires = excluded.expires, yes = excluded.yes""",
        (scope, yes.until, msgspec.json.encode(yes)),
    )


def recall(host: Host, scope: str) -> Yes | None:
    sql = "SELECT yes FROM remembered WHERE scope = ? AND expires > ?"
    rows = live_store(host).execute(sql, (scope, time.time()))
    return msgspec.json.decode(rows[0][0], type=Yes) if rows else None


def forget_all(host: Host) -> list[Yes]:
    """Returns those that were still in force."""
    rows = live_store(host).execute("DELETE FROM remembered RETURNING yes")
    ended = (msgspec.json.decode(yes, type=Yes) for (yes,) in rows)
    return [yes for yes in ended if yes.until > time.time()]
