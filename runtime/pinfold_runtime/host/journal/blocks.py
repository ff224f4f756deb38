"""The journal's index. An index entry for each record would double what an append costs, so
records are indexed in blocks: a block's row says which values and times occur in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from pinfold_runtime.host.journal.records import UNREADABLE, Line, Time
from pinfold_runtime.host.journal.store import SPAN, Chain

BLOCK_RECORDS = 512
BLOCK_SIZE = 256 << 10
DAY = 86_400
# Each of these is in nearly every block, so alone it would narrow no search.
_USUAL = frozenset(["allow", "ok", None])


class Keys(Struct, gc=False):
    """The fields that records are found by."""

    time: Time = 0
    kind: str | None = None
    caller: str | None = None
    server: str | None = None
    name: str | None = None
    decision: str | None = None
    rule: str | None = None
    connection: str | None = None
    call: str | None = None


class Block(NamedTuple):
    first: int
    last: int
    size: int  # of its records, in bytes
    total: int  # of its records and all before them, pruned or not
    earliest: float
    latest: float


class Run(Struct):
    """Records that follow each other, as far as the index needs them."""

    first: int
    last: int
    size: int = 0
    rows: list[tuple[Any, ...]] = []
    times: list[float] = []


INDEXED_FIELDS = Keys.__struct_fields__[1:]

indexed_fields = attrgetter(*INDEXED_FIELDS)
decode_keys = msgspec.json.Decoder(Keys).decode
_decode_many_keys = msgspec.json.Decoder(list[Keys]).decode


class Summary:
    """What a block's row says of some records."""

    def __init__(self) -> None:
        self.last = self.size = 0
        self.times: list[float] = []
        self.terms: set[Any] = set()
        self.events: Counter[tuple[float, str, str, str]] = Counter()

    def add_lines(self, page: Sequence[Line]) -> None:
        lines = [line for _, line in page]
        keys = keys_of(lines)
        rows, times = list(map(indexed_fields, keys)), [each.time for each in keys]
        self.add(Run(page[0][0], page[-1][0], sum(map(len, lines)), rows, times))

    def add(self, run: Run) -> None:
        self.last = run.last
        self.size += run.size
        if run.rows:
            columns = kinds, _, servers, _, decisions, *_ = list(zip(*run.rows, strict=True))
            self.times += min(run.times), max(run.times)
            self.terms |= terms_of(*columns)
            days = [time // DAY for time in run.times]
            self.events.update(zip(days, servers, kinds, decisions, strict=True))

    def tallies(self) -> dict[tuple[int, str], list[int]]:
        """Calls, refusals and errors, by day and server."""
        tallies: dict[tuple[int, str], list[int]] = {}
        for (day, server, kind, decision), count in self.events.items():
            if kind in ("decision", "outcome"):
                tally = tallies.setdefault((int(day), server or ""), [0, 0, 0])
                tally[0] += count * (kind == "decision")
                tally[1] += count * (kind == "decision" and decision == "deny")
                tally[2] += count * (kind == "outcome" and decision in ("error", "lost"))
        return tallies


def terms_of(*columns: Sequence[str | None]) -> set[Any]:
    """Each value in the columns of `INDEXED_FIELDS`, and the pairs that people search by."""
    _, callers, servers, names, decisions, *_ = columns
    terms: set[Any] = set().union(*columns)
    terms.update(zip(callers, servers, strict=True), zip(callers, names, strict=True))
    if any(is_unusual := [decision not in _USUAL for decision in decisions]):
        for column in (callers, servers, names):
            terms.update(compress(zip(column, decisions, strict=True), is_unusual))
    return terms


def summarize(chain: Chain, first: int, last: int) -> Summary:
    summary = Summary()
    for page in chain.lines(first, last):
        summary.add_lines(page)
    return summary


def blocks(
    chain: Chain,
    first: int = 0,
    last: int = SPAN - 1,
    backwards: bool = False,
    terms: Sequence[str] = (),
    times: tuple[float | None, float | None] = (None, None),
) -> Iterator[Block]:
    """The blocks that end in this range, have all of these terms, and overlap these times."""
    tests = {"latest >= ?": times[0], "earliest < ?": times[1]}
    tests = {test: time for test, time in tests.items() if time is not None}
    has_term = f"{chain.database.dialect.position}(terms, ?) > 0"
    where = " AND ".join(["id >= ?", "id <= ?", *tests, *[has_term] * len(terms)])
    sql = (
        f"SELECT first, id - {chain.offset}, size, total, earliest, latest FROM journal_blocks"
        f" WHERE {where} ORDER BY id {'DESC' if backwards else ''} LIMIT ?"
    )
    count = 1
    while True:
        values = (chain.offset + first, chain.offset + last, *tests.values(), *terms, count)
        page = [Block(*row) for row in chain.database.execute(sql, values)]
        yield from page
        if len(page) < count:
            return
        first, last = (first, page[-1].last - 1) if backwards else (page[-1].last + 1, last)
        count = min(count * 8, 512)


def newest_block(chain: Chain) -> Block | None:
    return next(blocks(chain, backwards=True), None)


def indexed_through(chain: Chain) -> int:
    newest = newest_block(chain)
    return newest.last if newest else chain.start().seq


def index_new_records(chain: Chain, through: int, own: Run | None = None) -> None:
    """Put the records up to `through` that are in no block yet into one.

    A writer gives the last of them as `own`, which saves reading them back.
    """
    with chain.database.transaction(chain.id):
        newest = newest_block(chain)
        first = (newest.last if newest else chain.start().seq) + 1
        if own and own.first >= first:
            summary = summarize(chain, first, own.first - 1)
            summary.add(own)
        else:
            summary = summarize(chain, first, through)
        if summary.last:
            write_block(chain, first, (newest.total if newest else 0) + summary.size, summary)
            _count_calls(chain, summary)


def write_block(chain: Chain, first: int, total: int, summary: Summary) -> None:
    times = summary.times or [0.0]
    terms = msgspec.json.encode(summary.terms).decode()
    chain.database.execute(
        "INSERT INTO journal_blocks VALUES (?, ?, ?, ?, ?, ?, ?)",
        (chain.offset + summary.last, first, summary.size, total, min(times), max(times), terms),
    )


def _count_calls(chain: Chain, summary: Summary) -> None:
    rows = [(day, chain.number, server, *n) for (day, server), n in summary.tallies().items()]
    for at in range(0, len(rows), most := chain.database.dialect.most_rows):
        some = rows[at : at + most]
        chain.database.execute(
            f"""INSERT INTO journal_days VALUES {",".join(["(?,?,?,?,?,?)"] * len(some))}
            ON CONFLICT (day, chain, server) DO UPDATE SET
            calls = journal_days.calls + excluded.calls,
            refused = journal_days.refused + excluded.refused,
            errors = journal_days.errors + excluded.errors""",
            [value for row in some for value in row],
        )


def keys_of(lines: Sequence[bytes]) -> list[Keys]:
    """A damaged record is left for `verify` to report. It must not stop the writing."""
    with suppress(*UNREADABLE):
        return _decode_many_keys(b"[%b]" % b",".join(lines))
    return [keys for line in lines for keys in keys_of([line])] if len(lines) > 1 else []
