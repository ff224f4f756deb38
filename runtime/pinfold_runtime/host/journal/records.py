"""What a record holds, and how it is chained to the one before.

A record is one line of JSON whose last member is `hash`: the SHA-256, in hex, of the previous
record's hash followed by this line up to the comma before `"hash"`.
"""

from hashlib import sha256
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta, Struct

from pinfold_runtime.core.values import Json

SEAL_SIZE = len(b',"hash":""}') + 64
# What parsing a line can raise once someone has edited it.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Line = tuple[int, bytes]  # a record's number, and the record as it is stored
Time = Annotated[float, Meta(ge=0, le=2**37)]  # Unix seconds that can be shown as a date
Encoded: TypeAlias = Any  # JSON in bytes, a memoryview or a msgspec.Raw


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    kind: str
    call: str | None = None  # shared by a decision and all that follows from it
    connection: str | None = None
    caller: str | None = None
    audiences: tuple[str, ...] = ()
    workflow: str | None = None
    server: str | None = None
    method: str | None = None
    name: str | None = None  # a tool, a prompt or a URI
    arguments: Json | None = None
    decision: str | None = None  # the mode; for an outcome ok, error, cancelled or lost
    rule: str | None = None
    reason: str | None = None
    bundle: str | None = None
    duration_ms: float | None = None
    detail: Json | None = None


class Entry(Event, kw_only=True, gc=False):
    """An event as it is handed to the journal, secrets and all."""

    result: Encoded | None = None


class Original(Struct, gc=False):
    """What identifies a value of which only the start is kept."""

    size: int
    digest: str


class KeptResult(Original, gc=False):
    text: str  # the start of the encoded result, or all of it


class Record(Event, kw_only=True, gc=False):
    """An event as the journal keeps it. Marks are JSON pointers, such as `/arguments/body`."""

    seq: int = 0
    time: Time = 0
    account: str = ""
    result: KeptResult | None = None
    redacted: tuple[str, ...] = ()
    shortened: dict[str, Original] | None = None
    hash: str = ""
    host: str | None = None  # not stored: set by readers of a store that hosts share


class Head(Struct, frozen=True):
    """A point in a chain. Its hash stands for every record up to it."""

    seq: int
    hash: str


decode_record = msgspec.json.Decoder(Record).decode


def stamp(time: float, account: bytes) -> bytes:
    """The members that say when a record was written, and by which account (given as JSON)."""
    return b'"time":%.3f,"account":%b' % (time, account)


def origin(chain_id: str) -> Head:
    return Head(0, sha256(f"pinfold journal 1 {chain_id}".encode()).hexdigest())


def link(previous: bytes, body: bytes) -> bytes:
    return sha256(previous + body).hexdigest().encode()


def stated_hash(line: bytes) -> bytes:
    return line[-66:-2]


def pointer(field: str, key: str) -> str:
    return f"/{field}/{key.replace('~', '~0').replace('/', '~1')}"


def read_line(seq: int, line: bytes) -> Record:
    try:
        return msgspec.structs.replace(decode_record(line), seq=seq)
    except UNREADABLE:
        return Record(seq=seq, kind="damaged", reason="see `pinfold journal verify`")
