"""A record in a few words, for tables. The texts are plain: whoever shows them escapes them."""

import msgspec

from pinfold_runtime.host.journal.records import Record


def event(record: Record) -> str:
    """Such as `deny`, `outcome ok` or `connection opened`."""
    kind = None if record.kind == "decision" and record.decision else record.kind
    return " ".join(filter(None, [kind, record.decision]))


def subject(record: Record) -> str:
    """What the record is about, such as `fs/read_text_file`."""
    return "/".join(filter(None, [record.server, record.name])) or record.method or ""


def summary(record: Record, width: int = 120) -> str:
    """The rule and arguments of a decision, the cost of an outcome, the reason for the rest."""
    parts = [f"[{record.rule}]" if record.rule else ""]
    if record.arguments:
        parts.append(_cut(_plain(record.arguments), width // 2 if record.reason else width))
    if record.duration_ms is not None:
        parts.append(f"{record.duration_ms:,.1f} ms")
    if record.result is not None:
        parts.append(f"{record.result.size:,} bytes")
    parts.append(record.reason or "")
    detail = record.detail or {}
    parts += (f"{key}={_plain(value)}" for key, value in detail.items() if value is not None)
    return _cut("  ".join(filter(None, parts)), width)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _plain(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
