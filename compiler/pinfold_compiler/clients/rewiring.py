"""Changing client files so that it can be undone. Originals hold secrets, so they are sealed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pinfold_compiler.clients.files import ConfigText, Route
from pinfold_compiler.clients.reading import CONNECTION_KEYS
from pinfold_compiler.clients.wiring import pinfold_arguments
from pinfold_compiler.edit.policy_edit import write_together
from pinfold_compiler.edit.splice import spliced
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.atomic import write_atomically
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.sealing import seal, unseal

_CONTEXT = "a client file's original"


class _Record(Struct, frozen=True):
    version: Literal[1]
    path: str
    original: bytes | None
    wired: bytes
    routes: list[Route]


class Undone(Struct, frozen=True):
    path: str
    restored: list[str] = []
    kept: list[str] = []  # entries that have been edited since, and still start Pinfold
    error: str | None = None


def rewire(host: Host, config: ConfigText, entries: Mapping[Route, Json | None]) -> bool:
    """Gives each entry this connection; None removes it. False if that changes nothing."""
    wired = config
    for route, connection in entries.items():
        wired = _connected(wired, route, connection)
    if wired.data == config.data:
        return False
    original = config.content if config.path.exists() else None
    record = _Record(1, str(config.path), original, wired.content, list(entries))
    number = max((int(path.stem) for path in _records(host)), default=0) + 1
    stored = host.folder("originals") / f"{number:06}.sealed"
    write_atomically(stored, seal(host, msgspec.json.encode(record), _CONTEXT), private=True)
    try:
        write_together({config.path: (original, wired.content)})
    except PinfoldError:
        stored.unlink()
        raise
    return True


def undo(host: Host) -> Iterator[Undone]:
    """Newest first. A record stays until nothing of it is left to undo."""
    for stored in reversed(_records(host)):
        try:
            record = msgspec.json.decode(unseal(host, stored.read_bytes(), _CONTEXT), type=_Record)
        except msgspec.DecodeError:
            raise PinfoldError(f"a newer Pinfold wrote {stored}", "upgrade Pinfold") from None
        if not os.path.exists(record.path):
            continue  # it may come back, with a branch or a volume
        try:
            undone = _undo(record)
        except PinfoldError as error:
            undone = Undone(record.path, error=error.message)
        if not (undone.kept or undone.error):
            stored.unlink()
        yield undone


def _records(host: Host) -> list[Path]:
    return sorted(host.folder("originals").glob("[0-9]*.sealed"))


def _undo(record: _Record) -> Undone:
    path = Path(record.path)
    current = ConfigText.read(path)
    if current.content == record.wired:
        write_together({path: (current.content, record.original)})
        return Undone(record.path, [route[-1] for route in record.routes])
    original, wired = ConfigText(path, record.original or b""), ConfigText(path, record.wired)
    result, restored, kept = current, [], []
    for route in record.routes:
        now = _connection(current, route)
        if _in_essence(now) == _in_essence(_connection(wired, route)):
            result = _connected(result, route, _connection(original, route))
            restored.append(route)
        elif now and pinfold_arguments(now):
            kept.append(route[-1])
    with suppress(PinfoldError):
        # The same data with the original's layout and comments, where the lines allow it.
        exact = _with_original_text(original, wired, current, restored)
        result = exact if exact.data == result.data else result
    write_together({path: (current.content, result.content)})
    return Undone(record.path, [route[-1] for route in restored], kept)


def _connection(config: ConfigText, route: Route) -> Json | None:
    if route[-1] not in config.at(route[:-1]):
        return None
    return {key: value for key, value in config.at(route).items() if key in CONNECTION_KEYS}


def _in_essence(connection: Json | None) -> Json | None:
    """A client that saves its file may spell out the defaults."""
    return connection and {k: v for k, v in connection.items() if v and (k, v) != ("type", "stdio")}


def _connected(config: ConfigText, route: Route, connection: Json | None) -> ConfigText:
    if connection == _connection(config, route):
        return config
    if connection is None:
        return config.changed(route[:-1], [route[-1]], {})
    return config.changed(route, CONNECTION_KEYS, connection)


def _with_original_text(
    original: ConfigText, wired: ConfigText, current: ConfigText, routes: list[Route]
) -> ConfigText:
    """Entry by entry, since comparing the lines of a large file takes quadratic time."""
    versions, splices = (original, wired, current), set()
    for route in routes:
        if all(version.at(route) for version in versions):
            spans = [version.span(route) for version in versions]
            texts = (v.text[start:end] for v, (start, end) in zip(versions, spans, strict=True))
            splices.add((*spans[-1], _reverted_lines(*texts)))
    return current.with_text(spliced(current.text, splices))


def _reverted_lines(original: str, wired: str, current: str) -> str:
    """Takes back each change from `original` to `wired` whose lines are still in `current`."""
    old, base, lines = (text.splitlines(keepends=True) for text in (original, wired, current))
    intact = SequenceMatcher(None, base, lines).get_matching_blocks()
    for kind, start, end, old_start, old_end in SequenceMatcher(None, base, old).get_opcodes()[
        ::-1
    ]:
        moves = [b - a for a, b, size in intact if size and a <= start and end <= a + size]
        if kind != "equal" and moves:
            lines[start + moves[0] : end + moves[0]] = old[old_start:old_end]
    return "".join(lines)
