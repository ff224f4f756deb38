"""Long texts and files that tools returned, kept for each caller within its quota and time."""

import os
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Results
from pinfold_runtime.host.database import Row, migrate, open_database
from pinfold_runtime.host.home import Host

Kind = Literal["text", "file"]

_CHUNK_BYTES = 256 << 10
# What even an empty item costs of a quota, so that their number is bounded too.
_LEAST_COST = 512
_MEDIA_TYPE = re.compile(r"[a-z0-9.+-]{1,50}/[a-z0-9.+-]{1,100}")
_FORMATS = [
    [
        """CREATE TABLE kept (
            caller TEXT, run TEXT, workflow TEXT, call TEXT, server TEXT, tool TEXT,
            id TEXT PRIMARY KEY, time DOUBLE PRECISION, expires DOUBLE PRECISION,
            kind TEXT, media_type TEXT, name TEXT, size BIGINT)""",
        "CREATE INDEX kept_by_caller ON kept (caller, time)",
        "CREATE INDEX kept_by_time ON kept (time)",
        "CREATE INDEX kept_by_expiry ON kept (expires)",
        "CREATE TABLE chunks (id TEXT, start BIGINT, data BYTEA, PRIMARY KEY (id, start))",
        "CREATE TABLE quota_use (caller TEXT PRIMARY KEY, used BIGINT)",
    ]
]


class Content(Struct, frozen=True):
    kind: Kind
    media_type: str
    data: bytes
    uri: str = ""


class Origin(Struct, frozen=True):
    caller: str
    run: str  # the connection's id in the journal
    workflow: str
    call: str
    server: str
    tool: str


class Kept(Origin, frozen=True):
    id: str
    time: float
    expires: float
    kind: Kind
    media_type: str
    name: str  # unique, and safe as a file's name
    size: int


class ResultStore:
    """A database of its own, as its writes must neither wake enforcers nor delay the journal."""

    def __init__(self, host: Host) -> None:
        self._database = open_database(host.folder(), "results", is_log=True)
        migrate(self._database, "results", _FORMATS)
        self.expire()

    def keep(self, origin: Origin, contents: Sequence[Content], limits: Results) -> list[Kept]:
        """As many as the quota can hold. The caller's oldest items make room for them."""
        kept, room = [], limits.quota
        self.expire()
        with self._database.transaction():
            for content in contents:
                if (cost := _cost(len(content.data))) <= room:
                    room -= cost
                    self._make_room(origin.caller, limits.quota - cost)
                    kept.append(self._insert(origin, content, limits.keep))
        return kept

    def find(self, id: str) -> Kept | None:
        return next(iter(self.listed(id=id)), None)

    def listed(
        self, limit: int | None = None, before: float | None = None, **equal: str | None
    ) -> list[Kept]:
        """Newest first. `equal` takes the fields of `Kept`."""
        wanted = {key: equal[key] for key in Kept.__struct_fields__ if equal.get(key) is not None}
        conditions = "".join(f" AND {key} = ?" for key in wanted)
        now = time.time()
        rows = self._database.execute(
            f"SELECT * FROM kept WHERE expires > ? AND time < ?{conditions} "
            "ORDER BY time DESC LIMIT ?",
            (now, before or float("inf"), *wanted.values(), limit or 2**62),
        )
        return [Kept(*row) for row in rows]

    def read(self, kept: Kept, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """Raises PinfoldError if the item is removed meanwhile."""
        end = kept.size if end is None else min(end, kept.size)
        for at in range(start - start % _CHUNK_BYTES, end, _CHUNK_BYTES):
            statement = "SELECT data FROM chunks WHERE id = ? AND start = ?"
            if not (rows := self._database.execute(statement, (kept.id, at))):
                raise PinfoldError(f'the result "{kept.id}" is no longer kept')
            yield bytes(rows[0][0][max(start - at, 0) : end - at])

    def expire(self) -> None:
        statement = "SELECT id, caller, size FROM kept WHERE expires <= ?"
        if self._database.execute(f"{statement} LIMIT 1", (time.time(),)):
            with self._database.transaction():
                for row in self._database.execute(statement, (time.time(),)):
                    self._remove(*row)
            self._database.compact()

    def _make_room(self, caller: str, most_used: int) -> None:
        oldest = "SELECT id, caller, size FROM kept WHERE caller = ? ORDER BY time LIMIT 1"
        is_over = "SELECT 1 FROM quota_use WHERE caller = ? AND used > ?"
        while self._database.execute(is_over, (caller, most_used)):
            self._remove(*self._database.execute(oldest, (caller,))[0])

    def _insert(self, origin: Origin, content: Content, keep: float) -> Kept:
        id, now, data = os.urandom(12).hex(), time.time(), content.data
        media_type = content.media_type.partition(";")[0].strip().lower()
        if not _MEDIA_TYPE.fullmatch(media_type):
            media_type = "application/octet-stream"
        name = _file_name(id, content.uri or origin.tool, media_type)
        about = (id, now, now + keep, content.kind, media_type, name, len(data))
        row: Row = astuple(origin) + about
        self._database.execute(f"INSERT INTO kept VALUES ({', '.join('?' * len(row))})", row)
        for at in range(0, len(data), _CHUNK_BYTES):
            chunk = data[at : at + _CHUNK_BYTES]
            self._database.execute("INSERT INTO chunks VALUES (?, ?, ?)", (id, at, chunk))
        self._count(origin.caller, _cost(len(data)))
        return Kept(*row)

    def _remove(self, id: str, caller: str, size: int) -> None:
        self._database.execute("DELETE FROM chunks WHERE id = ?", (id,))
        self._database.execute("DELETE FROM kept WHERE id = ?", (id,))
        self._count(caller, -_cost(size))

    def _count(self, caller: str, change: int) -> None:
        self._database.execute(
            """INSERT INTO quota_use VALUES (?, ?) ON CONFLICT (caller)
            DO UPDATE SET used = quota_use.used + excluded.used""",
            (caller, change),
        )


@lru_cache(maxsize=1)
def result_store(host: Host) -> ResultStore:
    return ResultStore(host)


def _cost(size: int) -> int:
    return max(size, _LEAST_COST)


def _file_name(id: str, hint: str, media_type: str) -> str:
    """The server's name for it is only a hint: it must not choose a path, or a hidden file."""
    import mimetypes

    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", posixpath.basename(hint))[-80:].strip("._") or "file"
    suffix = "" if "." in name else mimetypes.guess_extension(media_type) or ""
    return f"{id[:8]}-{name}{suffix}"
