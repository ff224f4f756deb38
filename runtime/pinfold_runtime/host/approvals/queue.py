"""The queue of waiting calls. Each step is one conditional write, so a race has one winner."""

import time
from collections.abc import Sequence
from contextlib import closing

import msgspec
from msgspec.structs import replace

from pinfold_runtime.host.approvals.model import Approval, EarlierRun, State, Vote, state_after
from pinfold_runtime.host.approvals.store import LIFE_SECONDS, live_store, marks
from pinfold_runtime.host.database import Row
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Journal
from pinfold_runtime.host.sealing import seal, unseal

KEEP_ANSWER_SECONDS = 300
_KEEP_HISTORY_SECONDS = 7 * 86_400
_ABANDONED_SECONDS = 600
_FELL_SILENT = "its enforcer fell silent"

# The earlier run is looked up at each reading: an identical call may be sent while this one waits.
_SELECT = """SELECT a.state, a.votes, a.question, run.id, run.sent, run.outcome
    FROM approvals a LEFT JOIN approvals run ON run.id = (
        SELECT id FROM approvals WHERE fingerprint = a.fingerprint AND id <> a.id
        AND sent IS NOT NULL ORDER BY sent DESC LIMIT 1)"""
_LIVE = "('waiting', 'approved', 'sent', 'detached')"


class Queue:
    """A row's `sealed` holds the arguments while it waits, and later a kept answer."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.store = live_store(host)

    def add(
        self,
        approval: Approval,
        fingerprint: str = "",
        reporter: str = "",
        life: float = LIFE_SECONDS,
    ) -> bool:
        """`reporter` is the other host on which the call waits. False if the id is taken."""
        self._sweep()
        arguments = seal(self.host, msgspec.json.encode(approval.arguments), _name(approval.id))
        question = msgspec.json.encode(replace(approval, arguments={}))
        alive_until, content = time.time() + life, (question, arguments)
        added = self.store.execute(
            """INSERT INTO approvals VALUES (?, 'waiting', ?, ?, ?, ?, ?, NULL, NULL, ?, ?)
            ON CONFLICT (id) DO NOTHING RETURNING id""",
            (approval.id, reporter, fingerprint, approval.since, alive_until, b"[]", *content),
        )
        return bool(added)

    def waiting(self) -> list[Approval]:
        """Oldest first, and without their arguments."""
        return self._read("a.state = 'waiting' AND a.alive_until > ?", [time.time()])

    def count(self) -> int:
        sql = "SELECT COUNT(*) FROM approvals WHERE state = 'waiting' AND alive_until > ?"
        return int(self.store.execute(sql, (time.time(),))[0][0])

    def with_arguments(self, approvals: Sequence[Approval]) -> list[Approval]:
        """Those of them that still wait."""
        found = []
        for approval in approvals:
            sql = "SELECT sealed FROM approvals WHERE id = ? AND state = 'waiting'"
            for (sealed,) in self.store.execute(sql, (approval.id,)):
                arguments = msgspec.json.decode(unseal(self.host, sealed, _name(approval.id)))
                found.append(replace(approval, arguments=arguments))
        return found

    def get(self, id: str) -> Approval | None:
        """A call whose enforcer has fallen silent reads as closed."""
        for approval in self._read("a.id = ?", [id]):
            sql = "SELECT 1 FROM approvals WHERE id = ? AND alive_until > ?"
            is_gone = approval.state == "waiting" and not self.store.execute(sql, (id, time.time()))
            return replace(approval, state="closed") if is_gone else approval
        return None

    def answered(self, ids: list[str]) -> list[Approval]:
        return self._read(f"a.id IN ({marks(ids)}) AND a.state <> 'waiting'", ids)

    def reported_by(self, reporter: str) -> list[Approval]:
        where = "a.reporter = ? AND a.state IN ('waiting', 'approved', 'denied')"
        return self._read(where, [reporter])

    def set_earlier_run(self, approval: Approval, run: EarlierRun) -> None:
        """For a reported call, whose history is on its own host."""
        question = msgspec.json.encode(replace(approval, already_ran=run))
        self.store.execute(
            "UPDATE approvals SET question = ? WHERE id = ?", (question, approval.id)
        )

    def set_votes(self, approval: Approval, votes: tuple[Vote, ...]) -> Approval:
        state = state_after(approval.needs, votes)
        self.store.execute(
            """UPDATE approvals SET votes = ?, state = ?,
            sealed = CASE WHEN ? = 'waiting' THEN sealed END WHERE id = ? AND state = 'waiting'""",
            (msgspec.json.encode(votes), state, state, approval.id),
        )
        return replace(approval, votes=votes, state=state)

    def beat(self, ids: list[str], life: float = LIFE_SECONDS) -> None:
        self.store.execute(
            f"UPDATE approvals SET alive_until = ? WHERE id IN ({marks(ids)}) AND state IN {_LIVE}",
            (time.time() + life, *ids),
        )

    def mark_sent(self, id: str) -> bool:
        """True once for each approval."""
        sql = """UPDATE approvals SET state = 'sent', sent = ?, outcome = 'unknown'
            WHERE id = ? AND state = 'approved' RETURNING id"""
        return bool(self.store.execute(sql, (time.time(), id)))

    def detach(self, id: str) -> None:
        sql = "UPDATE approvals SET state = 'detached' WHERE id = ? AND state = 'sent'"
        self.store.execute(sql, (id,))

    def close(self, id: str) -> None:
        """It was not sent, and never will be."""
        with self.store.transaction():  # so as not to fall between a vote's read and its write
            sql = "UPDATE approvals SET state = 'closed', sent = NULL, sealed = NULL WHERE id = ?"
            self.store.execute(sql, (id,))

    def finish(self, id: str, outcome: str, undelivered: bytes | None = None) -> None:
        sealed, state = None, "ran"
        if undelivered is not None:
            sealed, state = seal(self.host, undelivered, _name(id)), "kept"
        self.store.execute(
            "UPDATE approvals SET state = ?, outcome = ?, sealed = ?, alive_until = ? WHERE id = ?",
            (state, outcome, sealed, time.time() + KEEP_ANSWER_SECONDS, id),
        )

    def undelivered(self) -> dict[str, tuple[str, State]]:
        """By fingerprint, the id and state of each call whose answer has reached nobody."""
        rows = self.store.execute(
            """SELECT fingerprint, id, state FROM approvals
            WHERE state IN ('detached', 'kept') AND alive_until > ? ORDER BY sent DESC""",
            (time.time(),),
        )
        return {fingerprint: (id, state) for fingerprint, id, state in rows}

    def take_answer(self, id: str) -> bytes | None:
        """One taker gets it."""
        with self.store.transaction():
            sql = "SELECT sealed FROM approvals WHERE id = ? AND state = 'kept'"
            for (sealed,) in self.store.execute(sql, (id,)):
                answer = unseal(self.host, sealed, _name(id))
                sql = "UPDATE approvals SET state = 'ran', sealed = NULL WHERE id = ?"
                self.store.execute(sql, (id,))
                return answer
        return None

    def _read(self, where: str, values: Sequence[object]) -> list[Approval]:
        rows = self.store.execute(f"{_SELECT} WHERE {where} ORDER BY a.since, a.id", values)
        return [_approval(row) for row in rows]

    def _sweep(self) -> None:
        """Until this, a silent call can return: its host may have slept, or lost the store."""
        now = time.time()
        cutoff = now - _ABANDONED_SECONDS
        with self.store.transaction():
            # A reported call that was approved may have been sent.
            unsent = "(a.state = 'waiting' OR (a.state = 'approved' AND a.reporter = ''))"
            if silent := self._read(f"{unsent} AND a.alive_until < ?", [cutoff]):
                with closing(Journal(self.host)) as journal:
                    journal.append([each.entry("closed", {}, _FELL_SILENT) for each in silent])
            self.store.execute(
                """UPDATE approvals SET state = 'closed', sealed = NULL
                WHERE state IN ('waiting', 'approved', 'denied', 'sent', 'detached', 'kept')
                AND alive_until < ?""",
                (cutoff,),
            )
            self.store.execute(
                "DELETE FROM approvals WHERE state IN ('closed', 'ran') AND alive_until < ?",
                (now - _KEEP_HISTORY_SECONDS,),
            )


def _name(id: str) -> str:
    return f"approval {id}"


def _approval(row: Row) -> Approval:
    state, votes, question, *run = row
    asked = msgspec.json.decode(question, type=Approval)
    return replace(
        asked,
        state=state,
        already_ran=EarlierRun(*run) if run[0] else asked.already_ran,
        votes=msgspec.json.decode(votes, type=tuple[Vote, ...]),
    )
