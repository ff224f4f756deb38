"""An export's readable page: totals over all of its records, and the latest of them in full."""

import heapq
from collections import Counter, deque
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from msgspec import structs

from pinfold_runtime.core.values import visible
from pinfold_runtime.host.journal.attestation import Manifest
from pinfold_runtime.host.journal.blocks import Keys
from pinfold_runtime.host.journal.records import Line, Record, read_line
from pinfold_runtime.host.journal.wording import event, subject, summary

LISTED = 500
_MOST_ROWS = 5000
_LONGEST_LISTED = 16 << 10
_ROUTINE = frozenset(["decision", "outcome", "connection"])


class Digest:
    """What the page needs of an export's records, in bounded memory."""

    def __init__(self) -> None:
        self.count = 0
        self.earliest, self.latest = float("inf"), 0.0
        self.tallies: dict[tuple[str | None, str | None], Counter[str | None]] = {}
        self.lists: dict[str, list[Record]] = {"events": [], "refusals": [], "calls": []}
        self._host = ""
        self._recent: dict[str, deque[Line | Record]] = {
            name: deque(maxlen=LISTED) for name in self.lists
        }

    def add(self, host: str, keys: Keys, line: Line) -> None:
        if host is not self._host:
            self.settle()
            self._host = host
        self.count += 1
        if keys.time < self.earliest:
            self.earliest = keys.time
        if keys.time > self.latest:
            self.latest = keys.time
        if keys.kind == "decision":
            self._tally(keys)["deny" if keys.decision == "deny" else "sent"] += 1
            self._list("refusals" if keys.decision == "deny" else "calls", line)
        elif keys.kind == "outcome" and keys.decision != "ok":
            self._tally(keys)[keys.decision] += 1
        elif keys.kind not in _ROUTINE:
            self._list("events", line)

    def settle(self) -> None:
        """Merge one host's latest records with those of the hosts before it."""
        for name, recent in self._recent.items():
            records = [r if isinstance(r, Record) else _brief(r) for r in reversed(recent)]
            for record in records:
                record.host = self._host
            both = self.lists[name] + records
            self.lists[name] = heapq.nlargest(LISTED, both, key=lambda record: record.time)
            recent.clear()

    def _tally(self, keys: Keys) -> Counter[str | None]:
        row = keys.caller, keys.server
        if row not in self.tallies:
            row = row if len(self.tallies) < _MOST_ROWS else ("(others)", None)
            self.tallies.setdefault(row, Counter())
        return self.tallies[row]

    def _list(self, name: str, line: Line) -> None:
        self._recent[name].append(line if len(line[1]) <= _LONGEST_LISTED else _brief(line))


def _brief(line: Line) -> Record:
    """The record with its summary in place of all that can be long."""
    record = read_line(*line)
    return Record(
        kind=event(record),
        seq=record.seq,
        time=record.time,
        account=record.account,
        caller=record.caller,
        name=subject(record)[:200],
        reason=summary(record, 400),
    )


def render_page(manifest: Manifest, digest: Digest, signer: str) -> str:
    digest.settle()
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else visible(str(value)),
    )
    environment.filters["moment"] = lambda time: f"{datetime.fromtimestamp(time, UTC):%F %T}"
    environment.filters["number"] = "{:,}".format
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    page = environment.from_string(template).render(
        manifest=manifest,
        digest=digest,
        signer=signer,
        listed=LISTED,
        filters={k: v for k, v in structs.asdict(manifest.filter).items() if v is not None},
        rows=sorted(digest.tallies.items(), key=lambda row: (row[0][0] or "", row[0][1] or "")),
        total=sum(digest.tallies.values(), Counter[str | None]()),
    )
    # Verifying ignores blank lines and line ends, so the signed form has one kind of each.
    return "".join(f"{line.strip()}\n" for line in page.split("\n") if line.strip())
