"""The log of a command that keeps running. What a server or client wrote stays text in it."""

import contextlib
import logging
import os
import threading
from queue import SimpleQueue

from pinfold_runtime.core.values import visible

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_MAX_WAITING_LINES = 2000
_EXIT_SECONDS = 1.0


def log_to_stderr(as_json: bool = False) -> None:
    """Pinfold's own notes, and the errors of its libraries."""
    handler = _NeverBlocking()
    handler.setFormatter(_JsonLines() if as_json else _PlainText())
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("pinfold").setLevel(logging.INFO)


class _NeverBlocking(logging.Handler):
    """A client may pipe stderr and never read it. Lines are then dropped, and calls go on."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() < _MAX_WAITING_LINES:
            try:
                self._lines.put(f"{self.format(record)}\n".encode(errors="backslashreplace"))
            except Exception:
                self.handleError(record)

    def close(self) -> None:
        """`logging` calls this at exit."""
        self._lines.put(b"")
        self._writer.join(_EXIT_SECONDS)
        super().close()

    def _write(self) -> None:
        # Not through sys.stderr, whose lock a stuck thread would hold at exit.
        while line := self._lines.get():
            with contextlib.suppress(OSError):
                while line:
                    line = line[os.write(2, line) :]


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "pinfold: " + visible(super().format(record), keep="\n\t")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        import json
        from datetime import UTC, datetime

        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": super().format(record),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        return json.dumps(line, default=str)
