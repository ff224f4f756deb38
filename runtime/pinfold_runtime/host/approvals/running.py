"""Calls that have been with their server for a while, and the requests to cancel them."""

import time

import msgspec
from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.approvals.actors import Actor
from pinfold_runtime.host.approvals.store import LIFE_SECONDS, live_store, marks
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, record


class RunningCall(Struct, frozen=True):
    id: str  # as in the journal
    since: float
    host: str
    caller: str
    server: str
    tool: str


def running_calls(host: Host) -> list[RunningCall]:
    sql = "SELECT summary FROM running WHERE alive_until > ? AND stopped_by IS NULL"
    rows = live_store(host).execute(sql, (time.time(),))
    found = (msgspec.json.decode(summary, type=RunningCall) for (summary,) in rows)
    return sorted(found, key=lambda call: (call.since, call.id))


def publish(host: Host, new: list[RunningCall], alive: list[str], ended: list[str]) -> None:
    store, now = live_store(host), time.time()
    with store.transaction("running"):
        store.execute(
            f"DELETE FROM running WHERE id IN ({marks(ended)}) OR alive_until < ?",
            (*ended, now - 86_400),
        )
        for call in new:
            store.execute(
                "INSERT INTO running VALUES (?, ?, NULL, ?) ON CONFLICT (id) DO NOTHING",
                (call.id, now + LIFE_SECONDS, msgspec.json.encode(call)),
            )
        store.execute(
            f"UPDATE running SET alive_until = ? WHERE id IN ({marks(alive)})",
            (now + LIFE_SECONDS, *alive),
        )


def stop_requests(host: Host) -> dict[str, str]:
    """Who asked, by call."""
    sql = "SELECT id, stopped_by FROM running WHERE stopped_by IS NOT NULL"
    return dict(live_store(host).execute(sql))


def cancel(host: Host, id: str, actor: Actor) -> RunningCall:
    actor.require("operator")
    rows = live_store(host).execute(
        """UPDATE running SET stopped_by = ? WHERE id = ? AND alive_until > ?
        AND stopped_by IS NULL RETURNING summary""",
        (actor.name, id, time.time()),
    )
    if not rows:
        raise PinfoldError("that call is no longer running", "the journal has its outcome")
    call = msgspec.json.decode(rows[0][0], type=RunningCall)
    entry = Entry(
        kind="cancel",
        call=id,
        caller=call.caller,
        server=call.server,
        name=call.tool,
        detail={"by": actor.name},
    )
    record(host, entry)
    return call
