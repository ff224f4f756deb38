"""How `pinfold journal` prints records and verdicts."""

import itertools
import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from pinfold.output import print_table, say
from pinfold_runtime.core.units import moment
from pinfold_runtime.core.values import Json, visible
from pinfold_runtime.host.journal import Record
from pinfold_runtime.host.journal.query import Connection, Extent, Filter
from pinfold_runtime.host.journal.settings import Settings
from pinfold_runtime.host.journal.wording import event, subject, summary

if TYPE_CHECKING:
    from pinfold_runtime.host.journal.checking import Report
    from pinfold_runtime.host.journal.verifying import Verdict

_DECISIONS = ("allow", "confirm", "approve", "deny", "ok", "error", "cancelled", "lost")
_HEADER = ("NO.", "TIME (UTC)", "EVENT", "WHO", "ABOUT", "DETAILS")
_SHOWN_APART = ("duration_ms", "seq", "time", "kind", "decision", "hash", "result", "shortened")


class RecordTable:
    """Prints in batches, so that a million rows need no more memory than a thousand."""

    def __init__(self, with_hosts: bool) -> None:
        self._header = ("HOST", *_HEADER) if with_hosts else _HEADER
        self._widths: list[int] = []

    def print(self, records: Iterable[Record]) -> None:
        rows = map(self._cells, records)
        while batch := list(itertools.islice(rows, 1000)):
            is_first = not self._widths
            widths = [max(map(len, column)) for column in zip(self._header, *batch, strict=True)]
            self._widths = list(map(max, widths, self._widths or widths))
            if is_first:
                say(self._line(self._header), bold=True)
            print("\n".join(map(self._line, batch)), flush=True)

    def _line(self, cells: Sequence[str]) -> str:
        return "  ".join(map(str.ljust, cells, self._widths)).rstrip()

    def _cells(self, record: Record) -> list[str]:
        cells = (
            record.host or "",
            str(record.seq),
            _time(record),
            event(record),
            record.caller or record.account,
            subject(record)[:60],
            summary(record),
        )
        return [visible(cell) for cell in cells[-len(self._header) :]]


def print_json_array(records: Iterable[Record]) -> None:
    """One record a line, in flat memory."""
    sys.stdout.write("[")
    for number, record in enumerate(records):
        sys.stdout.write((",\n" if number else "\n") + _json(record))
    print("\n]")


def print_json_lines(records: Iterable[Record]) -> None:
    for record in records:
        print(_json(record))
    sys.stdout.flush()


def print_records(records: Iterable[Record]) -> None:
    """In full, but for what a record has in common with the one before it."""
    before: Json = {}
    for record in records:
        fields = {k: v for k, v in msgspec.to_builtins(record).items() if k not in _SHOWN_APART}
        _print_record(record, {k: v for k, v in fields.items() if before.get(k) != v})
        before = fields


def _print_record(record: Record, fields: Json) -> None:
    say(visible(f"Record {record.seq}: {event(record)}, {moment(record.time)}"), bold=True)
    if record.duration_ms is not None:
        fields["duration"] = f"{record.duration_ms:,.1f} ms"
    for place, original in (record.shortened or {}).items():
        fields[f"all of {place}"] = f"{original.size:,} bytes, {original.digest}"
    if result := record.result:
        fields["result"] = result.text + ("…" if len(result.text.encode()) < result.size else "")
        fields["all of result"] = f"{result.size:,} bytes, {result.digest}"
    for name, value in fields.items():
        if isinstance(value, dict):
            text = json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\n" + " " * 16)
        else:
            text = visible(", ".join(value) if isinstance(value, tuple) else str(value))
        if text:
            say(f"  {visible(name):<13} {text}")


def print_no_match(where: Filter) -> None:
    say("The journal is empty." if where == Filter() else "No record matches.")
    server, pooled, tool = (where.name or "").partition("__")
    if pooled:
        say(f"A tool goes by its own name. Try: --server {server} --tool {tool}")
    if where.decision and where.decision not in _DECISIONS:
        say(f"A call's decision or outcome is one of: {', '.join(_DECISIONS)}.")


def print_connections(connections: Sequence[Connection]) -> None:
    print_table(
        ("ID", "OPENED (UTC)", "CLOSED", "WHO", "ACCOUNT", "DETAILS"),
        (
            (
                each.id,
                _time(each.opened),
                _time(each.closed) if each.closed else "-",
                each.opened.caller or "",
                "@".join(filter(None, [each.opened.account, each.opened.host])),
                summary(each.opened),
            )
            for each in connections
        ),
    )


def print_verdict(verdict: "Verdict") -> None:
    if export := verdict.export:
        say(f"The signature holds. {export.account} made this export at {moment(export.time)}.")
        if filters := msgspec.to_builtins(export.filter):
            say(f"It holds only the records that match {json.dumps(filters)}.")
    for report in verdict.chains:
        _print_report(report)
    for fault in verdict.faults:
        say(fault.message, "red")
    if verdict.ok and not verdict.chains:
        say("The journal is empty.")


def note_anchored(heads: Sequence[Extent], signer: str) -> None:
    for head in heads:
        print(visible(f"Anchored record {head.seq} of {head.host} with {signer}."), file=sys.stderr)


def print_settings(settings: Settings) -> None:
    age, size = settings.retention, settings.max_size
    say(f"results    {'whole' if settings.whole_results else 'start'}")
    say(f"retention  {'none' if age is None else f'{age / 86_400:g} days'}")
    say(f"max-size   {'none' if size is None else f'{size / 2**20:,.0f} MiB'}")


def counted(records: int) -> str:
    return "1 record" if records == 1 else f"{records:,} records"


def _print_report(report: "Report") -> None:
    for fault in report.faults:
        say(f"{report.host}: {fault.message}", "red")
    if not report.faults:
        span = f" ({report.first} to {report.head.seq})" if report.records > 1 else ""
        say(f"{report.host}: verified {counted(report.records)}{span}.", "green")
        say(f"  head     {report.head.hash}")
        if report.pruned:
            say(f"  pruned   up to record {report.pruned}")
        if report.anchored is not None:
            say(f"  anchored up to record {report.anchored}")


def _time(record: Record) -> str:
    return moment(record.time).removesuffix(" UTC")


def _json(record: Record) -> str:
    text = msgspec.json.encode(record).decode()
    return text if text.isascii() and "\x7f" not in text else visible(text)
