"""Reading the journal: this host's, or that of all hosts which share its database."""

import heapq
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from operator import attrgetter

import msgspec
from msgspec import Struct, structs

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import blocks
from pinfold_runtime.host.journal.blocks import DAY, INDEXED_FIELDS, Keys
from pinfold_runtime.host.journal.records import Record, read_line
from pinfold_runtime.host.journal.store import SPAN, Chain, all_chains, open_store


class Filter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A record must match all that is given."""

    kind: str | None = None
    caller: str | None = None
    server: str | None = None
    name: str | None = None
    decision: str | None = None
    rule: str | None = None
    connection: str | None = None
    call: str | None = None
    since: float | None = None
    until: float | None = None  # the first moment that is left out
    host: str | None = None  # a host's name, or its chain's id

    def wanted(self) -> dict[str, str]:
        return {f: value for f in INDEXED_FIELDS if (value := getattr(self, f)) is not None}

    def matcher(self) -> Callable[[Record | Keys], bool]:
        since = -math.inf if self.since is None else self.since
        until = math.inf if self.until is None else self.until
        if not (wanted := self.wanted()):
            return lambda record: since <= record.time < until
        fields = attrgetter(*wanted)
        values = fields(self)
        return lambda record: fields(record) == values and since <= record.time < until


EVERYTHING = Filter()


class Page(Struct):
    records: list[Record]  # newest first
    older: str | None  # the cursor of the next page


class Connection(Struct):
    id: str
    opened: Record
    closed: Record | None  # None while it is open, or if its enforcer was killed


class Day(Struct):
    day: str  # as 2027-01-31, in UTC
    server: str  # empty for calls that named no known server
    calls: int
    refused: int
    errors: int


class Extent(Struct):
    """How far one host's chain reaches."""

    chain: str
    host: str
    first: int
    seq: int
    hash: str


class Reader:
    """Cheap to keep open, and safe to share between threads."""

    def __init__(self, host: Host) -> None:
        self.database = open_store(host)

    def close(self) -> None:
        self.database.close()

    def chains(self, host: str | None = None) -> list[Chain]:
        chains = all_chains(self.database)
        chosen = [chain for chain in chains if host in (None, chain.id, chain.host)]
        if host is not None and not chosen:
            known = ", ".join(sorted({chain.host for chain in chains})[:20]) or "none"
            raise PinfoldError(f'the journal has no host "{host}"', f"it has: {known}")
        return chosen

    def heads(self) -> list[Extent]:
        return [
            Extent(chain.id, chain.host, chain.start().seq + 1, *structs.astuple(chain.head()))
            for chain in self.chains()
        ]

    def page(self, where: Filter = EVERYTHING, limit: int = 50, cursor: str | None = None) -> Page:
        below = _read_cursor(cursor)
        records: list[Record] = []
        for number, record in self._merged(where, {}, below, backwards=True):
            if len(records) >= limit:
                return Page(records, _write_cursor(below))
            records.append(record)
            below[number] = record.seq
        return Page(records, None)

    def records(
        self, where: Filter = EVERYTHING, backwards: bool = False, cursor: str | None = None
    ) -> Iterator[Record]:
        """Every match from that page on back, oldest first unless `backwards`, in flat memory."""
        return (record for _, record in self._merged(where, {}, _read_cursor(cursor), backwards))

    def now(self) -> str:
        """The cursor from which `newer` gives what is written after this moment."""
        return _write_cursor({chain.number: chain.head().seq for chain in self.chains()})

    def up_to(self, now: str) -> str:
        """The cursor of the first page as it was at that moment."""
        heads = _read_cursor(now)
        return _write_cursor({c.number: heads.get(c.number, 0) + 1 for c in self.chains()})

    def newer(self, where: Filter, cursor: str, limit: int = 1000) -> tuple[list[Record], str]:
        """The matches since the cursor, oldest first, and the cursor to ask with next."""
        above, now = _read_cursor(cursor), self.now()
        below = _read_cursor(self.up_to(now))
        records: list[Record] = []
        for number, record in self._merged(where, dict(above), below, backwards=False):
            if len(records) >= limit:
                return records, _write_cursor(above)
            records.append(record)
            above[number] = record.seq
        return records, now

    def numbered(self, seq: int, host: str | None = None) -> list[Record]:
        """The record of this number: one for each host that has it."""
        if not 0 < seq < SPAN:
            return []
        return [
            record
            for chain in self.chains(host)
            for record in _search(chain, EVERYTHING, seq, seq, backwards=False)
        ]

    def story(self, id: str, host: str | None = None) -> Filter | Record:
        """The call or connection that an id or a record's number leads to, or the lone record."""
        found = self.numbered(int(id), host) if id.isdecimal() and len(id) < 13 else []
        if len(found) > 1:
            hosts = ", ".join(sorted(f"{chain.id} ({chain.host})" for chain in self.chains())[:20])
            raise UsageError(f"several hosts have a record {id}", f"add --host; there are {hosts}")
        for record in found:
            if record.call:
                return Filter(call=record.call)
            if record.kind == "connection" and record.connection:
                return Filter(connection=record.connection)
            return record
        for where in (Filter(connection=id), Filter(call=id)):
            if next(self.records(where, backwards=True), None):
                return where
        raise PinfoldError(
            f'the journal has no record, call or connection "{id}"',
            "see `pinfold journal list` and `pinfold journal connections`",
        )

    def call(self, id: str) -> list[Record]:
        """A call's decision and all that followed from it, oldest first."""
        return list(self.records(Filter(call=id)))

    def connections(self, where: Filter = EVERYTHING, limit: int = 50) -> list[Connection]:
        """Newest first. The filter's times are about when they were opened."""
        closed: dict[str | None, Record] = {}
        found: list[Connection] = []
        is_wanted = where.matcher()
        events = structs.replace(where, kind="connection", until=None)
        for record in self.records(events, backwards=True):
            if len(found) >= limit:
                break
            if record.decision == "closed":
                closed[record.connection] = record
            elif record.connection is not None:
                end = closed.pop(record.connection, None)
                if is_wanted(record):
                    found.append(Connection(record.connection, record, end))
        return found

    def daily(self, days: int = 30) -> list[Day]:
        """Calls by day and server, up to today, pruned ones too. Days with none are left out."""
        first_day = int(time.time() // DAY) - days + 1
        totals: dict[tuple[int, str], list[int]] = {}
        for chain in self.chains():
            for day, server, *counts in _tallies(chain, first_day):
                before = totals.get((day, server), (0, 0, 0))
                totals[day, server] = [a + b for a, b in zip(before, counts, strict=True)]
        return [
            Day(f"{datetime.fromtimestamp(day * DAY, UTC):%Y-%m-%d}", server, *counts)
            for (day, server), counts in sorted(totals.items())
        ]

    def _merged(
        self, where: Filter, above: Mapping[int, int], below: Mapping[int, int], backwards: bool
    ) -> Iterator[tuple[int, Record]]:
        searches = []
        for chain in self.chains(where.host):
            first, last = above.get(chain.number, 0) + 1, below.get(chain.number, SPAN) - 1
            records = _search(chain, where, first, last, backwards)
            searches.append(zip(itertools.repeat(chain.number), records))
        return heapq.merge(*searches, key=lambda found: found[1].time, reverse=backwards)


def _search(
    chain: Chain, where: Filter, first: int, last: int, backwards: bool
) -> Iterator[Record]:
    members = [f'"{field}":{_json(value)}' for field, value in where.wanted().items()]
    is_wanted = where.matcher()
    first = max(first, chain.start().seq + 1)
    for low, high in _ranges(chain, where, first, last, backwards) if first <= last else ():
        for page in chain.lines(max(low, first), min(high, last), members, backwards):
            for seq, line in page:
                record = read_line(seq, line)
                if is_wanted(record):
                    record.host = chain.host if chain.database.shared else None
                    yield record


def _ranges(
    chain: Chain, where: Filter, first: int, last: int, backwards: bool
) -> Iterator[tuple[int, int]]:
    """The stretches of the chain that can hold a match."""
    if structs.replace(where, host=None) == EVERYTHING:
        yield first, last
        return
    indexed = blocks.indexed_through(chain)
    end = next(blocks.blocks(chain, last), None)
    terms = blocks.terms_of(*([getattr(where, field)] for field in INDEXED_FIELDS))
    given = [t for t in terms if t is not None and (isinstance(t, str) or None not in t)]
    found = blocks.blocks(
        chain,
        first,
        min(end.last, indexed) if end else indexed,
        backwards,
        sorted(map(_json, given), key=len, reverse=True),  # the rarest are likely the longest
        (where.since, where.until),
    )
    ranges, tail = map(attrgetter("first", "last"), found), [(indexed + 1, last)]
    yield from itertools.chain(tail, ranges) if backwards else itertools.chain(ranges, tail)


def _tallies(chain: Chain, first_day: int) -> list[tuple[int, str, int, int, int]]:
    while True:
        indexed = blocks.indexed_through(chain)
        stored = chain.database.execute(
            "SELECT day, server, calls, refused, errors FROM journal_days"
            " WHERE day >= ? AND chain = ?",
            (first_day, chain.number),
        )
        if blocks.indexed_through(chain) == indexed:  # else some would be counted twice
            break
    recent = blocks.summarize(chain, indexed + 1, SPAN - 1).tallies()
    return stored + [(*key, a, b, c) for key, (a, b, c) in recent.items() if key[0] >= first_day]


def _json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        raise UsageError("a filter's value is not valid text", "check its encoding") from None


def _write_cursor(places: Mapping[int, int]) -> str:
    return "_".join(f"{number}-{seq}" for number, seq in places.items())


def _read_cursor(cursor: str | None) -> dict[int, int]:
    try:
        pairs = (part.split("-") for part in (cursor or "").split("_") if part)
        return {int(number): min(int(seq), SPAN) for number, seq in pairs}
    except ValueError:
        raise UsageError("this is not a cursor of the journal", "start at the first page") from None
