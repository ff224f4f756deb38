"""What was done through `files`, from the journal: a row for each call, with how it ended."""

import posixpath
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from pinfold_runtime.core.folders import FILES, upwards
from pinfold_runtime.host.journal import Record
from pinfold_runtime.host.journal.query import Filter, Reader

_READING = ("list", "read", "search")


class Action(Struct, frozen=True):
    time: float
    caller: str
    action: str  # a tool, "restore" or "purge"
    path: str
    destination: str  # of a move
    outcome: str  # "ok", "denied", "error", "cancelled", "lost" or "unfinished"
    why: str
    call: str

    @property
    def paths(self) -> str:
        return f"{self.path} -> {self.destination}" if self.destination else self.path

    def touches(self, folder: str) -> bool:
        """Also true of a move or delete of a folder above."""
        paths = [posixpath.normpath(p) for p in (self.path, self.destination) if p.startswith("/")]
        is_whole = self.action in ("move", "delete", "restore")
        return any(folder in upwards(p) or (is_whole and p in upwards(folder)) for p in paths)


def actions(
    reader: Reader, caller: str | None = None, since: float | None = None
) -> Iterator[Action]:
    """Newest first."""
    outcomes: dict[str | None, Record] = {}
    for record in reader.records(Filter(server=FILES, caller=caller, since=since), backwards=True):
        if record.kind == "outcome":
            outcomes[record.call] = record
        elif record.kind == "trash":
            yield _action(record, "ok", "")
        elif record.kind == "decision" and record.method == "tools/call":
            if outcome := outcomes.pop(record.call, None):
                yield _action(record, outcome.decision or "", _said(outcome))
            elif record.decision == "deny":
                yield _action(record, "denied", record.reason or "")
            else:
                yield _action(record, "unfinished", "")


def only(found: Iterator[Action], path: str | None, changes: bool) -> Iterator[Action]:
    """Those that touch the path, if one is given; with `changes`, none that only reads."""
    if path:
        found = (action for action in found if action.touches(posixpath.normpath(path)))
    return (action for action in found if not (changes and action.action in _READING))


def _action(record: Record, outcome: str, why: str) -> Action:
    args = record.arguments or {}
    return Action(
        time=record.time,
        caller=record.caller or "",
        action=record.name or "",
        path=str(args.get("path", args.get("source", ""))),
        destination=str(args.get("destination", "")),
        outcome=outcome,
        why=why,
        call=record.call or "",
    )


def _said(outcome: Record) -> str:
    """The server's sentence, unless it is a file's content."""
    if outcome.result is None or (outcome.decision == "ok" and outcome.name in _READING):
        return ""
    try:
        return str(msgspec.json.decode(outcome.result.text)["content"][0]["text"])
    except (msgspec.DecodeError, LookupError):  # the journal keeps only the start of a long one
        return ""
