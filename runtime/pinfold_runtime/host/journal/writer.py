"""Appending to the journal. This is on every call's path."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

import msgspec

from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal.blocks import (
    BLOCK_RECORDS,
    BLOCK_SIZE,
    Run,
    index_new_records,
    indexed_fields,
)
from pinfold_runtime.host.journal.floods import Floods
from pinfold_runtime.host.journal.keeping import Kept, keep
from pinfold_runtime.host.journal.pruning import enforce_limits
from pinfold_runtime.host.journal.records import Entry, stamp
from pinfold_runtime.host.journal.settings import read_settings
from pinfold_runtime.host.journal.store import open_store, own_chain
from pinfold_runtime.host.redaction import Redactor

_REFUSALS = frozenset(["deny", "refused"])
_LINE_OVERHEAD = 136  # number, time, account and hash
_SETTINGS_EVERY = 1.0
_LIMITS_EVERY = 60.0


class Journal:
    def __init__(self, host: Host) -> None:
        self._database = open_store(host)
        self._chain = own_chain(host, self._database)
        self._account = msgspec.json.encode(account_name())
        self._lock = threading.Lock()
        self._secrets: frozenset[str] = frozenset()
        self._redactor = Redactor()
        self._floods = Floods()
        self._settings = read_settings(self._database)
        self._settings_due = time.monotonic() + _SETTINGS_EVERY
        self._limits_due = 0.0
        self._run = Run(1, 0)  # what this writer has stored since the last block, or another writer
        self._unindexed_size = 0

    def set_known_secrets(self, values: Iterable[str]) -> None:
        if (secrets := frozenset(values)) != self._secrets:
            self._secrets, self._redactor = secrets, Redactor(secrets)

    def append(self, entries: Sequence[Entry]) -> None:
        """Store all of the entries, or none and raise StoreError."""
        with self._lock:
            now = time.monotonic()
            if now >= self._settings_due:
                self._database.check()
                self._settings = read_settings(self._database)
                self._settings_due = now + _SETTINGS_EVERY
            kept = keep(entries, self._redactor, self._settings.whole_results)
            for entry in entries:
                if entry.decision in _REFUSALS:
                    kept = list(filter(self._is_stored, kept))
                    break
            self._store(kept, self._floods.reports(), now)

    def close(self) -> None:
        """Store what has only been counted so far."""
        with self._lock, closing(self._database), suppress(StoreError):
            self._store([], self._floods.reports(final=True), time.monotonic())

    def _is_stored(self, kept: Kept) -> bool:
        event, encoded = kept
        is_refusal = event.decision in _REFUSALS
        return not is_refusal or self._floods.admits(event, len(encoded) + _LINE_OVERHEAD)

    def _store(self, kept: list[Kept], reports: list[Entry], now: float) -> None:
        if reports:
            kept += keep(reports, self._redactor)
        if not kept:
            return
        events, objects = zip(*kept, strict=True)
        count, moment = len(kept), int(time.time() * 1000) / 1000
        last = self._chain.extend(stamp(moment, self._account), objects)
        if reports:
            self._floods.reported()
        size = sum(map(len, objects)) + count * _LINE_OVERHEAD
        self._unindexed_size += size
        if (run := self._run).last != last - count:  # another writer came between
            run = self._run = Run(last - count + 1, last)
        run.last = last
        run.size += size
        run.rows += map(indexed_fields, events)
        run.times += [moment] * count
        # Whichever writer passes a multiple of the block length indexes for all of them.
        is_block_full = last % BLOCK_RECORDS < count or self._unindexed_size >= BLOCK_SIZE
        if is_block_full or now >= self._limits_due:
            self._limits_due = now + _LIMITS_EVERY
            # The entries are stored, so the append has not failed. The next turn catches up.
            with suppress(StoreError):
                if is_block_full:
                    self._index(run)
                enforce_limits(self._chain, self._settings)

    def _index(self, run: Run) -> None:
        self._run, self._unindexed_size = Run(run.last + 1, run.last), 0
        index_new_records(self._chain, run.last, run)
        self._database.settle()


def record(host: Host, entry: Entry) -> None:
    """Write one event."""
    from pinfold_runtime.host.secrets import known_values

    with closing(Journal(host)) as journal:
        journal.set_known_secrets(known_values(host))
        journal.append([entry])
