"""Checking a chain, record by record and in flat memory."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.journal import blocks
from pinfold_runtime.host.journal.query import Filter, Reader
from pinfold_runtime.host.journal.records import (
    SEAL_SIZE,
    UNREADABLE,
    Head,
    Line,
    link,
    origin,
    stated_hash,
)
from pinfold_runtime.host.journal.store import SPAN, Chain

MOST_FAULTS = 20

_NUMBER = re.compile(rb'\{"seq":([0-9]{1,12}),')


class Fault(Struct):
    seq: int | None  # the first record that it concerns
    message: str


class Report(Struct):
    """What checking one chain found."""

    chain: str
    host: str
    records: int
    first: int
    head: Head
    anchored: int | None  # the newest record that an anchor vouches for
    faults: list[Fault]
    pruned: int = 0  # the last record that was


class ChainCheck:
    """Takes a chain's lines in the order in which they are stored."""

    def __init__(self, chain: str, host: str, anchors: Sequence[Head] = ()) -> None:
        self.faults: list[Fault] = []
        self.skipped = origin(chain)
        self._chain, self._host = chain, host
        self._seq, self._hash = 0, self.skipped.hash.encode()
        self._other_hash = b""  # after an altered record: the hash that it has now
        self._first = self._count = 0
        self._anchors = anchors
        self._hash_at: dict[int, bytes | None] = {anchor.seq: None for anchor in anchors}
        self._passed()

    def skip_to(self, head: Head) -> None:
        """The records up to here are absent on purpose."""
        self.skipped = head
        self._seq, self._hash = head.seq, head.hash.encode()
        self._passed()

    def take(self, line: bytes, stored_as: int | None = None) -> None:
        seq = self._seq + 1
        hash = link(self._hash, line[:-SEAL_SIZE])
        if (
            line[-SEAL_SIZE:] == b',"hash":"%b"}' % hash
            and line.startswith(b'{"seq":%d,' % seq)
            and stored_as in (None, seq)
        ):
            self._seq, self._hash = seq, hash
        else:
            self._take_odd(line, hash, stored_as)
        self._count += 1
        self._first = self._first or seq
        if seq in self._hash_at:
            self._passed()

    def must_reach(self, seq: int) -> None:
        if seq > self._seq:
            self.fault(self._seq + 1, f"{_are(self._seq + 1, seq)} missing from the end")

    def fault(self, seq: int | None, message: str) -> None:
        if len(self.faults) < MOST_FAULTS:
            self.faults.append(Fault(seq, message))

    def report(self) -> Report:
        anchored = self._check_anchors()
        head = Head(self._seq, self._hash.decode(errors="replace"))
        first = self._first or self._seq + 1
        return Report(self._chain, self._host, self._count, first, head, anchored, self.faults)

    def _take_odd(self, line: bytes, hash: bytes, stored_as: int | None) -> None:
        expected = self._seq + 1
        stated = int(found[1]) if (found := _NUMBER.match(line)) else None
        seq = stored_as or stated or expected
        if seq < expected:
            self.fault(seq, f"record {seq} is out of order or repeated")
            return
        if seq > expected:
            self.fault(expected, f"{_are(expected, seq - 1)} missing or out of order")
        elif stated not in (None, seq):
            self.fault(seq, f"record {seq} is out of order: it is numbered {stated}")
        elif not self._other_hash or link(self._other_hash, line[:-SEAL_SIZE]) != stated_hash(line):
            self.fault(seq, f"record {seq} was altered, or no longer follows the one before it")
        self._seq, self._hash, self._other_hash = seq, stated_hash(line), hash

    def _passed(self) -> None:
        if self._seq in self._hash_at:
            self._hash_at[self._seq] = self._hash

    def _check_anchors(self) -> int | None:
        matched, faults = [], len(self.faults)
        for anchor in sorted(self._anchors, key=lambda anchor: anchor.seq):
            found = self._hash_at[anchor.seq]
            if found == anchor.hash.encode():
                matched.append(anchor.seq)
            elif found is not None:
                problem = f"record {anchor.seq} differs from its anchor: the history was rewritten"
                self.fault(anchor.seq, problem)
            elif anchor.seq > self._seq:
                problem = f"the anchor is at record {anchor.seq}, but the history ends at"
                self.fault(self._seq + 1, f"{problem} {self._seq}: it was shortened")
        # Else whoever rewrites the history need only claim to have pruned past the anchor.
        if self._anchors and not matched and len(self.faults) == faults:
            seq = max(self._hash_at)
            self.fault(seq, f"the anchor's record {seq} is not here, so it vouches for nothing")
        return max(matched, default=None)


def checked_pages(reader: Reader, chain: Chain, check: ChainCheck) -> Iterator[list[Line]]:
    """All of a chain's records, each passed through `check`."""
    indexed, start, head = blocks.indexed_through(chain), chain.start(), chain.head()
    _check_start(reader, chain, start, check)
    check.skip_to(start)
    for page in chain.lines(start.seq + 1, head.seq):
        for seq, line in page:
            check.take(line, seq)
        yield page
    check.must_reach(indexed)
    _refuse_if_pruned(chain, start, check)


def check_chain(reader: Reader, chain: Chain, anchors: Sequence[Head] = ()) -> Report:
    check = ChainCheck(chain.id, chain.host, anchors)
    for _ in checked_pages(reader, chain, check):
        pass
    if not check.faults:
        _check_index(chain, check.skipped.seq + 1, check)
        _refuse_if_pruned(chain, check.skipped, check)
    return msgspec.structs.replace(check.report(), pruned=check.skipped.seq)


def _check_start(reader: Reader, chain: Chain, start: Head, check: ChainCheck) -> None:
    if start != origin(chain.id) and not any(
        (record.detail or {}).get("through") == start.seq
        and (record.detail or {}).get("hash") == start.hash
        for record in reader.records(Filter(kind="prune", host=chain.id), backwards=True)
    ):
        check.fault(start.seq, f"records up to {start.seq} are gone, and no prune says so")


def _check_index(chain: Chain, first: int, check: ChainCheck) -> None:
    """An edited index could hide sound records from every search."""
    for block in blocks.blocks(chain, first, SPAN - 1):
        summary = blocks.summarize(chain, first, block.last)
        if block.first > first or not _covers(chain, block, summary):
            problem = f"the index of records {first} to {block.last} was altered"
            check.fault(first, f"{problem}: searches may miss them")
        first = block.last + 1


def _covers(chain: Chain, block: blocks.Block, summary: blocks.Summary) -> bool:
    sql = f"SELECT {chain.database.dialect.as_bytes.format('terms')} FROM journal_blocks"
    rows = chain.database.execute(f"{sql} WHERE id = ?", (chain.offset + block.last,))
    try:
        stored = rows[0][0] if rows else b"[]"
        terms = msgspec.json.decode(stored, type=list[str | tuple[str | None, str | None] | None])
        in_time = all(block.earliest <= time <= block.latest for time in summary.times)
    except (*UNREADABLE, TypeError):
        return False
    return in_time and summary.terms.issubset(terms) and msgspec.json.encode(terms) == stored


def _refuse_if_pruned(chain: Chain, start: Head, check: ChainCheck) -> None:
    if check.faults and chain.start() != start:
        raise PinfoldError("the journal was pruned while it was read", "run the command again")


def _are(first: int, last: int) -> str:
    return f"record {first} is" if first == last else f"records {first} to {last} are"
