"""The gate's way into the journal: one transaction for all the calls that were read together."""

import asyncio
import logging
from collections.abc import Callable

from pinfold_runtime.host.database import StoreError
from pinfold_runtime.host.journal import Entry, Journal
from pinfold_runtime.wire.turns import defer

log = logging.getLogger("pinfold")

_NOTE_DELAY_SECONDS = 0.05
_LARGE_RESULT_BYTES = 64 << 10
_MAX_WAITING_NOTES = 200


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.on_stored: Callable[[list[Entry]], None] | None = None
        self._loop = asyncio.get_running_loop()
        self._entries: list[Entry] = []
        self._notes: list[Entry] = []
        self._waiting: list[Callable[[StoreError | None], None]] = []
        self._timer: asyncio.TimerHandle | None = None

    def record(self, entry: Entry) -> asyncio.Future[None]:
        """Await this before acting on the entry. Raises StoreError."""
        written: asyncio.Future[None] = self._loop.create_future()

        def report(failure: StoreError | None) -> None:
            if not written.done():
                written.set_exception(failure) if failure else written.set_result(None)

        self.record_then(entry, report)
        return written

    def record_then(self, entry: Entry, act: Callable[[StoreError | None], None]) -> None:
        """`act` is called once the entry is stored, or with why it is not. Never from in here."""
        if not self._entries:
            defer(self._flush)
        self._entries.append(entry)
        self._waiting.append(act)

    def _flush(self) -> None:
        entries, self._entries = self._entries, []
        waiting, self._waiting = self._waiting, []
        failure = self._append(entries, "calls are refused")
        for act in waiting:
            try:
                act(failure)
            except Exception:
                log.exception("a call could not be sent")

    def note(self, entry: Entry) -> None:
        """Record what has already happened, off the path of any call."""
        self._notes.append(entry)
        if len(self._notes) == _MAX_WAITING_NOTES or len(entry.result or b"") > _LARGE_RESULT_BYTES:
            self._write_notes_in(0.001)
        elif self._timer is None:
            self._write_notes_in(_NOTE_DELAY_SECONDS)

    def write_notes(self) -> None:
        notes, self._notes, self._timer = self._notes, [], None
        if notes and self._append(notes, "outcomes are kept for later"):
            self._notes = notes[: _MAX_WAITING_NOTES * 4]
            self._write_notes_in(1)

    def _write_notes_in(self, seconds: float) -> None:
        if self._timer:
            if self._timer.when() <= self._loop.time() + seconds:
                return
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self.write_notes)

    def _append(self, entries: list[Entry], consequence: str) -> StoreError | None:
        try:
            self.journal.append(entries)
        except Exception as error:  # whatever went wrong, no call may wait for ever or leave
            failure = error if isinstance(error, StoreError) else StoreError(repr(error))
            log.error("the journal cannot be written, so %s: %s", consequence, failure.message)
            return failure
        if self.on_stored:
            self.on_stored(entries)
        return None
