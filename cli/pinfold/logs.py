"""The log of a command that keeps running. What a server or client wrote stays text in it."""

import logging

from pinfold_runtime.core.values import visible

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def log_to_stderr(as_json: bool = False) -> None:
    """Pinfold's own notes, and the errors of its libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if as_json else _PlainText())
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("pinfold").setLevel(logging.INFO)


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
