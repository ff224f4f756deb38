"""Appending to the journal. This is on every call's path."""

import time
from collections.abc import Iterable, Sequence

import msgspec

from pinfold_runtime.host.home import Host, account_name
from pinfold_runtime.host.journal.keeping import keep
from pinfold_runtime.host.journal.records import Entry
from pinfold_runtime.host.journal.store import open_store, own_chain
from pinfold_runtime.host.redaction import Redactor


class Journal:
    def __init__(self, host: Host) -> None:
        self._chain = own_chain(open_store(host))
        self._account = msgspec.json.encode(account_name())
        self._redactor = Redactor()

    def set_known_secrets(self, values: Iterable[str]) -> None:
        self._redactor = Redactor(values)

    def append(self, entries: Sequence[Entry]) -> None:
        """Store all of the entries, or none and raise StoreError."""
        if entries:
            kept = [keep(entry, self._redactor) for entry in entries]
            stamp = b'"time":%.3f,"account":%b' % (time.time(), self._account)
            self._chain.extend(stamp, kept)


def record(host: Host, entry: Entry) -> None:
    """Write one event."""
    Journal(host).append([entry])
