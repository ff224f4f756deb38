"""Appending to the journal. This is on every call's path."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

import msgspec

from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal import blocks
from pinfold_runtime.host.journal.floods import Floods
from pinfold_runtime.host.journal.keeping import keep
from pinfold_runtime.host.journal.pruning import enforce_limits
from pinfold_runtime.host.journal.records import Entry, stamp
from pinfold_runtime.host.journal.settings import read_settings
from pinfold_runtime.host.journal.store import open_store, own_chain
from pinfold_runtime.host.redaction import Redactor

_REFUSALS = frozenset(["deny", "refused"])
_LINE_OVERHEAD = 128  # number, time, account and hash
_SETTINGS_EVERY = 1.0
_LIMITS_EVERY = 60.0


class Journal:
    def __init__(self, host: Host) -> None:
        self._database = open_store(host)
        self._chain = own_chain(host, self._database)
        self._account = msgspec.json.encode(account_name())
        self._lock = threading.Lock()
        self._redactor = Redactor()
        self._floods = Floods()
        self._settings = read_settings(self._database)
        self._settings_due = time.monotonic() + _SETTINGS_EVERY
        self._limits_due = 0.0
        self._unindexed_size = 0

    def set_known_secrets(self, values: Iterable[str]) -> None:
        self._redactor = Redactor(values)

    def append(self, entries: Sequence[Entry]) -> None:
        """Store all of the entries, or none and raise StoreError."""
        with self._lock:
            now = time.monotonic()
            if now >= self._settings_due:
                self._settings = read_settings(self._database)
                self._settings_due = now + _SETTINGS_EVERY
            kept = []
            for entry in entries:
                encoded = keep(entry, self._redactor, self._settings.whole_results)
                is_refusal = entry.decision in _REFUSALS and entry.kind != "approval"
                if not is_refusal or self._floods.admits(entry, len(encoded) + _LINE_OVERHEAD):
                    kept.append(encoded)
            self._store(kept, self._floods.reports(), now)

    def close(self) -> None:
        """Store what has only been counted so far."""
        with self._lock, closing(self._database), suppress(StoreError):
            self._store([], self._floods.reports(final=True), time.monotonic())

    def _store(self, kept: list[bytes], reports: list[Entry], now: float) -> None:
        if reports:
            kept += [keep(report, self._redactor) for report in reports]
        if not kept:
            return
        last = self._chain.extend(stamp(self._account), kept)
        if reports:
            self._floods.reported()
        self._unindexed_size += sum(map(len, kept))
        # Whichever writer passes a multiple of the block length indexes for all of them.
        is_block_full = (
            last % blocks.BLOCK_RECORDS < len(kept) or self._unindexed_size >= blocks.BLOCK_SIZE
        )
        if is_block_full or now >= self._limits_due:
            # The entries are stored, so the append has not failed. The next turn catches up.
            with suppress(StoreError):
                self._limits_due = now + _LIMITS_EVERY
                if is_block_full:
                    self._unindexed_size = 0
                    blocks.index_new_records(self._chain, last)
                    self._database.settle()
                enforce_limits(self._chain, self._settings)


def record(host: Host, entry: Entry) -> None:
    """Write one event."""
    from pinfold_runtime.host.secrets import known_values

    with closing(Journal(host)) as journal:
        journal.set_known_secrets(known_values(host))
        journal.append([entry])
