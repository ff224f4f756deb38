"""What a host stores about bundles: whom it trusts, the active one, and the serial floors."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from pinfold_runtime.core.trust import Floor, Trust, Verified
from pinfold_runtime.host.database import StoreError, migrate
from pinfold_runtime.host.home import Host

T = TypeVar("T")

_STEPS = [["CREATE TABLE deployment (name TEXT PRIMARY KEY, value BYTEA NOT NULL)"]]


class KeylessResult(Struct, frozen=True):
    payload: bytes = b""
    fault: str = ""


class Seal(Struct, frozen=True):
    """All of the active bundle but its policy, which is large and stored apart."""

    signatures: tuple[bytes, ...]
    keyless: dict[str, KeylessResult]
    verified: Verified  # for reports, never for a decision
    source: str
    activated: float


class Deployment:
    """Wrap changes that belong together in `host.state.transaction()`."""

    def __init__(self, host: Host) -> None:
        self._state = host.state
        migrate(self._state, "deployment", _STEPS)

    def read(self, *names: str) -> dict[str, bytes]:
        """In one statement, so that the values belong together."""
        marks = ", ".join("?" * len(names))
        sql = f"SELECT name, value FROM deployment WHERE name IN ({marks})"
        return dict(self._state.execute(sql, names))

    def get(self, name: str, kind: type[T]) -> T | None:
        stored = self.read(name)
        return decode(stored[name], kind) if stored else None

    def put(self, name: str, value: Any) -> None:
        self._state.execute(
            "INSERT INTO deployment VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            (name, value if isinstance(value, bytes) else msgspec.msgpack.encode(value)),
        )

    def delete(self, *names: str) -> None:
        for name in names:
            self._state.execute("DELETE FROM deployment WHERE name = ?", (name,))

    def trust(self) -> Trust | None:
        return self.get("trust", Trust)

    def seal(self) -> Seal | None:
        return self.get("seal", Seal)

    def floors(self) -> dict[str, Floor]:
        """By policy name. They outlast the trust, so that trusting anew is no way back."""
        return self.get("floors", dict[str, Floor]) or {}

    def raise_floor(self, policy: str, floor: Floor) -> None:
        floors = self.floors()
        self.put("floors", {**floors, policy: max(floor, floors.get(policy, floor))})


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(
            f"this host's record of its bundle is damaged: {error}",
            "restore it with `pinfold backup restore`",
        ) from None
