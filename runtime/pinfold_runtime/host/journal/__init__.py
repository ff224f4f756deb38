"""The journal: one hash chain per host. Importing this loads only what writing needs."""

from pinfold_runtime.host.journal.records import Entry, Record
from pinfold_runtime.host.journal.writer import Journal, record

__all__ = ["Entry", "Journal", "Record", "record"]
