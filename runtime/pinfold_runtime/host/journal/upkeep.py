"""What an operator does to the journal. Each of these is itself recorded."""

from contextlib import closing

from msgspec import structs

from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import blocks, pruning
from pinfold_runtime.host.journal.query import Reader
from pinfold_runtime.host.journal.records import Entry
from pinfold_runtime.host.journal.settings import Settings, write_settings
from pinfold_runtime.host.journal.store import SPAN, open_store
from pinfold_runtime.host.journal.writer import record

SMALLEST_CAP = 10**6


def prune(
    host: Host,
    before: float | None = None,
    max_size: int | None = None,
    by: str | None = None,
    only_host: str | None = None,
    dry_run: bool = False,
) -> int:
    """Drop the records older than `before`, and the oldest beyond `max_size` bytes for each host.

    Returns how many. `by` names the admin who asked.
    """
    count = 0
    with closing(Reader(host)) as reader:
        for chain in reader.chains(only_host):
            through = 0 if before is None else pruning.last_before(chain, before)
            if max_size is not None:
                blocks.index_new_records(chain, SPAN - 1)
                through = max(through, pruning.last_beyond(chain, max_size))
            if dry_run:
                count += max(0, through - chain.start().seq)
            else:
                count += pruning.prune(chain, through, "on request", by)
        if not dry_run:
            reader.database.compact()
    return count


def change_settings(host: Host, settings: Settings, by: str | None = None) -> None:
    if settings.max_size is not None and settings.max_size < SMALLEST_CAP:
        raise UsageError("the size cap is too small", "give at least 1MB, or `none`")
    if settings.retention == 0:
        raise UsageError("a retention of 0 would delete all", "to keep all, give `none`")
    record(host, Entry(kind="settings", caller=by, detail=structs.asdict(settings)))
    with closing(open_store(host)) as database:
        write_settings(database, settings)
