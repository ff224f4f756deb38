"""The queue of waiting calls. Each step is one conditional write, so a race has one winner."""

import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from pinfold_runtime.core.values import Json
from pinfold_runtime.host.approvals.model import Approval, EarlierRun, State, Vote, state_after
from pinfold_runtime.host.approvals.store import LIFE_SECONDS, live_store, marks
from pinfold_runtime.host.database import Row
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.sealing import seal, unseal

KEEP_ANSWER_SECONDS = 300
_KEEP_HISTORY_SECONDS = 7 * 86_400
_ABANDONED_SECONDS = 600

_SELECT = "SELECT state, votes, question FROM approvals"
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
        sql = f"{_SELECT} WHERE state = 'waiting' AND alive_until > ? ORDER BY since, id"
        return [_approval(row) for row in self.store.execute(sql, (time.time(),))]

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
        sql = "SELECT state, votes, question, alive_until FROM approvals WHERE id = ?"
        for *row, alive_until in self.store.execute(sql, (id,)):
            approval = _approval(tuple(row))
            is_gone = approval.state == "waiting" and alive_until <= time.time()
            return replace(approval, state="closed") if is_gone else approval
        return None

    def answered(self, ids: list[str]) -> list[Approval]:
        sql = f"{_SELECT} WHERE id IN ({marks(ids)}) AND state <> 'waiting'"
        return [_approval(row) for row in self.store.execute(sql, ids)]

    def reported_by(self, reporter: str) -> list[Approval]:
        sql = f"{_SELECT} WHERE reporter = ? AND state IN ('waiting', 'approved', 'denied')"
        return [_approval(row) for row in self.store.execute(sql, (reporter,))]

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

    def finish(self, id: str, outcome: str, undelivered: Json | None = None) -> None:
        sealed, state = None, "ran"
        if undelivered is not None:
            sealed, state = seal(self.host, msgspec.json.encode(undelivered), _name(id)), "kept"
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

    def take_answer(self, id: str) -> Json | None:
        """One taker gets it."""
        with self.store.transaction():
            sql = "SELECT sealed FROM approvals WHERE id = ? AND state = 'kept'"
            for (sealed,) in self.store.execute(sql, (id,)):
                answer: Json = msgspec.json.decode(unseal(self.host, sealed, _name(id)))
                sql = "UPDATE approvals SET state = 'ran', sealed = NULL WHERE id = ?"
                self.store.execute(sql, (id,))
                return answer
        return None

    def last_run(self, fingerprint: str) -> EarlierRun | None:
        rows = self.store.execute(
            """SELECT id, sent, outcome FROM approvals WHERE fingerprint = ? AND sent IS NOT NULL
            ORDER BY sent DESC LIMIT 1""",
            (fingerprint,),
        )
        return EarlierRun(*rows[0]) if rows else None

    def _sweep(self) -> None:
        now = time.time()
        self.store.execute(
            """UPDATE approvals SET state = 'closed', sealed = NULL
            WHERE state IN ('waiting', 'approved', 'denied', 'sent', 'detached', 'kept')
            AND alive_until < ?""",
            (now - _ABANDONED_SECONDS,),
        )
        self.store.execute(
            "DELETE FROM approvals WHERE state IN ('closed', 'ran') AND alive_until < ?",
            (now - _KEEP_HISTORY_SECONDS,),
        )


def _name(id: str) -> str:
    return f"approval {id}"


def _approval(row: Row) -> Approval:
    state, votes, question = row
    return replace(
        msgspec.json.decode(question, type=Approval),
        state=state,
        votes=msgspec.json.decode(votes, type=tuple[Vote, ...]),
    )
