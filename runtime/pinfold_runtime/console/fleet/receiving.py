"""Taking in one host's report. What it says changes its own rows, and no other host's."""

import time

import msgspec
from msgspec.structs import asdict, replace

from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.fleet.keys import ReportingKey
from pinfold_runtime.console.fleet.messages import JournalHead, Reply, Report, Standing
from pinfold_runtime.console.fleet.roster import FORGET_SECONDS, Member, fleet_store
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import digest
from pinfold_runtime.host import webhook
from pinfold_runtime.host.approvals.model import Approval
from pinfold_runtime.host.approvals.store import marks
from pinfold_runtime.host.database import Database
from pinfold_runtime.host.journal import Entry

_CALL_LIFE_SECONDS = 15
_ANCHOR_SECONDS = 3600
_MAX_HOSTS = 50_000
_MAX_QUESTION_BYTES = 64 << 10  # all of a call but its arguments


def receive(desk: Desk, key: ReportingKey, report: Report) -> Reply:
    standing, policy = report.standing, desk.policy.name
    if standing.policy not in (None, policy):
        raise PinfoldError(
            f'this console is for policy "{policy}", not "{standing.policy}"', "check its address"
        )
    id = digest([key.name, report.token]).removeprefix("sha256:")[:16]
    store = fleet_store(desk.host)
    with store.transaction():
        before = _member(store, id)
        _store_member(desk, store, before, Member(id, key.name, standing, time.time()))
        wanted = _store_drifts(desk, store, id, before.standing if before else None, report)
        lapsed = _store_calls(desk, id, key, report)
    votes = {call.id: call.votes for call in desk.queue.reported_by(id)}
    return Reply(votes, lapsed, wanted)


def _member(store: Database, id: str) -> Member | None:
    rows = store.execute("SELECT member FROM hosts WHERE id = ?", (id,))
    return msgspec.json.decode(rows[0][0], type=Member) if rows else None


def _store_member(desk: Desk, store: Database, before: Member | None, member: Member) -> None:
    now, head = time.time(), member.standing.journal
    if before is None:
        _forget_old_hosts(store)
        if store.execute("SELECT COUNT(*) FROM hosts")[0][0] >= _MAX_HOSTS:
            raise PinfoldError(f"the console knows {_MAX_HOSTS:,} hosts, and takes no more")
    else:
        member = replace(member, anchored=before.anchored, rewritten=before.rewritten)
    earlier = before.standing.journal if before else None
    if earlier and _has_gone_back(earlier, head):
        member = replace(member, rewritten=now)
        _record_head(desk, member, "rewritten", earlier)
        text = f"The journal of {member.standing.name} no longer holds its record {earlier.seq}."
        facts, once = {"host": member.standing.name}, (f"rewritten {member.id}", _ANCHOR_SECONDS)
        webhook.announce(desk.host, "journal.rewritten", text, facts, once)
    elif head and head != earlier and now - member.anchored > _ANCHOR_SECONDS:
        member = replace(member, anchored=now)
        _record_head(desk, member, "journal head", head)
    store.execute(
        """INSERT INTO hosts VALUES (?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET seen = excluded.seen, member = excluded.member""",
        (member.id, now, msgspec.json.encode(member)),
    )


def _has_gone_back(earlier: JournalHead, head: JournalHead | None) -> bool:
    if head is None or head.chain != earlier.chain:
        return True
    return head.seq < earlier.seq or (head.seq == earlier.seq and head.hash != earlier.hash)


def _record_head(desk: Desk, member: Member, event: str, head: JournalHead) -> None:
    detail = {"host": member.id, **asdict(head)}
    desk.record(Entry(kind="host", name=member.standing.name, decision=event, detail=detail))


def _forget_old_hosts(store: Database) -> None:
    sql = "DELETE FROM hosts WHERE seen < ? RETURNING id"
    for (id,) in store.execute(sql, (time.time() - FORGET_SECONDS,)):
        store.execute("DELETE FROM host_drifts WHERE host = ?", (id,))
        store.execute(
            "DELETE FROM drift_listings WHERE drift NOT IN (SELECT drift FROM host_drifts)"
        )


def _store_drifts(
    desk: Desk, store: Database, id: str, before: Standing | None, report: Report
) -> list[str]:
    """Returns the drifts whose listing the console lacks."""
    old = {drift.key: drift for drift in (before.drifts if before else ())}
    new = {drift.key: drift for drift in report.standing.drifts}
    for key in old.keys() - new.keys():
        store.execute("DELETE FROM host_drifts WHERE drift = ? AND host = ?", (key, id))
        if not store.execute("SELECT 1 FROM host_drifts WHERE drift = ? LIMIT 1", (key,)):
            store.execute("DELETE FROM drift_listings WHERE drift = ?", (key,))
            webhook.forget_drift(desk.host, old[key].server, key)
    for key in new.keys() - old.keys():
        store.execute("INSERT INTO host_drifts VALUES (?, ?) ON CONFLICT DO NOTHING", (key, id))
        drift = new[key]
        webhook.announce_drift(desk.host, drift.server, key, drift.summary, report.standing.name)
    for key in new.keys() & report.new_listings.keys():
        listing = msgspec.json.encode(replace(report.new_listings[key], server=new[key].server))
        sql = "INSERT INTO drift_listings VALUES (?, ?) ON CONFLICT DO NOTHING"
        store.execute(sql, (key, listing))
    keys = list(new)
    known = store.execute(f"SELECT drift FROM drift_listings WHERE drift IN ({marks(keys)})", keys)
    return sorted(new.keys() - {key for (key,) in known})


def _store_calls(desk: Desk, id: str, key: ReportingKey, report: Report) -> list[str]:
    """Returns the calls that cannot be queued, as they are too long or their id has been used."""
    queue, lapsed = desk.queue, []
    known = {call.id: call for call in queue.reported_by(id)}
    for call in known.values():
        if call.id not in report.waiting:
            queue.close(call.id)
            if call.state == "waiting":
                desk.record(call.entry("closed", {}, "it no longer waits on its host"))
        elif (run := report.earlier_runs.get(call.id)) and run != call.already_ran:
            queue.set_earlier_run(call, run)
    queue.beat(list(known.keys() & report.waiting), _CALL_LIFE_SECONDS)
    for sent in report.new_calls:
        if sent.id in report.waiting and sent.id not in known:
            call = _as_queued_here(sent, id, key, report.standing)
            is_short = len(msgspec.json.encode(replace(call, arguments={}))) <= _MAX_QUESTION_BYTES
            if is_short and queue.add(call, reporter=id, life=_CALL_LIFE_SECONDS):
                desk.record(_waiting_entry(call))
                webhook.announce_waiting(desk.host, call)
            else:
                lapsed.append(call.id)
    return lapsed


def _as_queued_here(sent: Approval, id: str, key: ReportingKey, standing: Standing) -> Approval:
    people = {*sent.people, sent.account, standing.account, key.person} - {""}
    return replace(
        sent,
        call=f"{id}:{sent.call}",
        since=min(sent.since, time.time()),
        host=standing.name,
        people=tuple(sorted(people)),
    )


def _waiting_entry(call: Approval) -> Entry:
    entry = call.entry("waiting", {"host": call.host, "account": call.account})
    entry.arguments = call.arguments
    return entry
