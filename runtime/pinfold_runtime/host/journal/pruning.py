"""Dropping the oldest records. A record in the chain says where the rest begins."""

import time

import msgspec

from pinfold_runtime.host.home import account_name
from pinfold_runtime.host.journal import blocks
from pinfold_runtime.host.journal.records import UNREADABLE, Entry, stamp
from pinfold_runtime.host.journal.settings import Settings
from pinfold_runtime.host.journal.store import SPAN, Chain

# An enforcer prunes a little more than it must, so that it need not prune at every turn.
_SPARE_SIZE = 2 << 20
_SPARE_TIME = 3600
_MOST_BLOCKS_A_TURN = 64
_ROWS_A_DELETE = 4096


def prune(chain: Chain, through: int, reason: str, by: str | None = None) -> int:
    """Drop the records up to this number, and return how many those were."""
    database = chain.database
    with database.transaction(chain.id):
        start, cut = chain.start(), chain.head(through)
        if cut.seq <= start.seq:
            return 0
        _cut_index(chain, cut.seq)
        detail = {"through": cut.seq, "hash": cut.hash, "records": cut.seq - start.seq}
        entry = Entry(kind="prune", caller=by, reason=reason, detail=detail)
        account = msgspec.json.encode(account_name())
        chain.fresh().extend(stamp(time.time(), account), [msgspec.json.encode(entry)])
        database.execute(
            "UPDATE journal_chains SET pruned = ?, pruned_hash = ? WHERE number = ?",
            (cut.seq, cut.hash, chain.number),
        )
    # Readers now skip these rows. They go in steps, so that no writer waits for long.
    for seq in range(start.seq, cut.seq, _ROWS_A_DELETE):
        last = chain.offset + min(seq + _ROWS_A_DELETE, cut.seq)
        database.execute("DELETE FROM journal WHERE id > ? AND id <= ?", (chain.offset, last))
    return cut.seq - start.seq


def last_before(chain: Chain, moment: float) -> int:
    """The number of the last record such that it and all before it are older than `moment`."""
    newer = next(blocks.blocks(chain, times=(moment, None)), None)
    last = newer.first - 1 if newer else blocks.indexed_through(chain)
    for page in chain.lines(last + 1, SPAN - 1):
        for seq, line in page:
            try:
                if blocks.decode_keys(line).time >= moment:
                    return last
            except UNREADABLE:
                continue
            last = seq
    return last


def last_beyond(chain: Chain, size: int) -> int:
    """The number of the last record to drop, so that the indexed rest takes at most `size`."""
    last = 0
    if newest := blocks.newest_block(chain):
        for block in blocks.blocks(chain):
            if newest.total - block.total + block.size <= size:
                break
            last = block.last
    return last


def enforce_limits(chain: Chain, settings: Settings) -> None:
    """One turn of pruning, short enough to take between two calls."""
    if (size := settings.max_size) is not None and last_beyond(chain, size):
        _prune_some(chain, last_beyond(chain, size - min(size // 8, _SPARE_SIZE)), "size cap")
    if (age := settings.retention) is not None:
        cutoff = time.time() - age
        if last_before(chain, cutoff - min(age / 8, _SPARE_TIME)) > chain.start().seq:
            _prune_some(chain, last_before(chain, cutoff), "retention")


def _prune_some(chain: Chain, through: int, reason: str) -> None:
    most = chain.start().seq + _MOST_BLOCKS_A_TURN * blocks.BLOCK_RECORDS
    prune(chain, min(through, most), reason)


def _cut_index(chain: Chain, through: int) -> None:
    blocks.index_new_records(chain, through)  # so that the daily counts include them
    split = next(blocks.blocks(chain, through + 1), None)
    last = split.last if split and split.first <= through else through
    chain.database.execute(
        "DELETE FROM journal_blocks WHERE id > ? AND id <= ?", (chain.offset, chain.offset + last)
    )
    if split and (rest := blocks.summarize(chain, through + 1, last)).last:
        blocks.write_block(chain, through + 1, split.total, rest)
