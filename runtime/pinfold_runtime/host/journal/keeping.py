"""What is kept of an entry: no secrets, and only the start of what is long."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import structs

from pinfold_runtime.core.values import Json, sha256
from pinfold_runtime.host.journal.records import (
    Encoded,
    Entry,
    Event,
    KeptResult,
    Original,
    Record,
    pointer,
)
from pinfold_runtime.host.redaction import HIDDEN, Redactor, label

LONGEST_VALUE = 4096
KEPT_OF_VALUE = 512
KEPT_OF_RESULT = 256
MOST_MEMBERS = 64
_ROOM = 16 << 10  # once whole values have taken this, the others keep only their start
_LONGEST_KEY = 128
_MOST_BRACKETS = 128  # bounds nesting, so that every record can be parsed again
_FREE_TEXT = ("connection", "workflow", "server", "method", "name", "reason")

Kept = tuple[Event, bytes]  # an event whose texts are fit to store, and its JSON

_encode = msgspec.json.Encoder(enc_hook=str).encode


def keep(entries: Sequence[Entry], redactor: Redactor, whole_results: bool = False) -> list[Kept]:
    """Usual entries are short and hold no hint of a secret, so one scan clears them all."""
    plain = [_plain(entry, redactor, whole_results) for entry in entries]
    if all(plain) and not redactor.suspects(b"".join(plain)):
        return list(zip(entries, plain, strict=True))
    return [
        (entry, encoded)
        if encoded and not redactor.suspects(encoded)
        else keep_with_care(entry, redactor, whole_results)
        for entry, encoded in zip(entries, plain, strict=True)
    ]


def _plain(entry: Entry, redactor: Redactor, whole_results: bool) -> bytes:
    """The entry encoded as it is. Empty if some of it must be cut."""
    if arguments := entry.arguments:
        for value in arguments.values():
            if type(value) is str and len(value) > LONGEST_VALUE:
                return b""
    if (result := entry.result) is not None:
        start = result
        if len(result) > KEPT_OF_RESULT:
            start = _start(result, KEPT_OF_RESULT + redactor.reach)
            if whole_results or redactor.suspects(start):
                return b""
            start = start[:KEPT_OF_RESULT]
        kept = KeptResult(len(result), sha256(result), str(start, "utf-8", "ignore"))
        entry = structs.replace(entry, result=kept)
    try:
        encoded = _encode(entry)
    except (UnicodeEncodeError, RecursionError):
        return b""
    if len(encoded) > LONGEST_VALUE or ((arguments or entry.detail) and _may_be_deep(encoded)):
        return b""
    return encoded


def keep_with_care(entry: Entry, redactor: Redactor, whole_results: bool) -> Kept:
    record = _Keeper(redactor).record(entry, whole_results)
    return record, _encode(record)


def _may_be_deep(encoded: bytes) -> bool:
    return encoded.count(b"[") + encoded.count(b"{") > _MOST_BRACKETS


def _start(data: Encoded, size: int) -> bytes:
    return bytes(memoryview(data)[:size])


class _Keeper:
    """Goes through one entry value by value, and marks what it changes."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._room = _ROOM
        self._redacted: list[str] = []
        self._shortened: dict[str, Original] = {}

    def record(self, entry: Entry, whole_results: bool) -> Record:
        fields = structs.asdict(entry)
        for name in _FREE_TEXT:
            fields[name] = self._value(fields[name], f"/{name}")
        for name in ("arguments", "detail"):
            if fields[name]:
                fields[name] = self._members(fields[name], name)
        if entry.result is not None:
            size = len(entry.result) if whole_results else KEPT_OF_RESULT
            fields["result"] = self._result(entry.result, size)
        return Record(**fields, redacted=tuple(self._redacted), shortened=self._shortened or None)

    def _members(self, members: Json, field: str) -> Json:
        """Each keeps at least its start, so that padding one cannot push another out."""
        kept: Json = {}
        for number, (key, value) in enumerate(members.items()):
            if number == MOST_MEMBERS:
                self._shortened[f"/{field}"] = _original(_encode_deep(members))
                break
            shown, _ = self._redactor.start(key.encode(errors="replace"), _LONGEST_KEY)
            if shown != key:
                self._mark_redacted(f"/{field}")
            kept[shown] = self._value(value, pointer(field, shown), label(members, key))
        return kept

    def _value(self, value: Any, place: str, key: str = "") -> Any:
        if value is None or isinstance(value, bool) or value == "":
            return value
        if self._redactor.is_telling(key):
            self._mark_redacted(place)
            return HIDDEN
        is_text = isinstance(value, str)
        data = value.encode(errors="replace") if is_text else _encode_deep(value)
        longest = max(KEPT_OF_VALUE, min(LONGEST_VALUE, self._room))
        if len(data) > longest or (not is_text and _may_be_deep(data)):
            self._shortened[place] = _original(data)
            return self._start(data, KEPT_OF_VALUE, place) + "…"
        self._room -= len(data)
        if is_text:
            return self._start(data, len(data), place)
        plain = msgspec.json.decode(data)
        if self._redactor.suspects(data) and (hidden := self._redactor.value(plain)) != plain:
            self._mark_redacted(place)
            return hidden
        return plain

    def _result(self, result: Encoded, size: int) -> KeptResult:
        text = self._start(_start(result, size + self._redactor.reach), size, "/result")
        # Beside all the rest of the text, a true digest would let a weak secret be guessed.
        guessable = "/result" in self._redacted and len(result) <= size + self._redactor.reach
        return KeptResult(len(result), sha256(text.encode() if guessable else result), text)

    def _start(self, data: bytes, size: int, place: str) -> str:
        text, had_secrets = self._redactor.start(data, size)
        if had_secrets:
            self._mark_redacted(place)
        return text

    def _mark_redacted(self, place: str) -> None:
        if place not in self._redacted:
            self._redacted.append(place)


def _original(data: bytes) -> Original:
    return Original(len(data), sha256(data))


def _encode_deep(value: Any) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, RecursionError):
        return b'"(cannot be encoded)"'
