"""How much the journal keeps. Hosts that share a database share these."""

import msgspec
from msgspec import Struct

from pinfold_runtime.host.database import Database, StoreError


class Settings(Struct, frozen=True):
    whole_results: bool = False
    retention: float | None = None  # seconds
    max_size: int | None = 1 << 30  # bytes of records, for each host


def read_settings(database: Database) -> Settings:
    rows = database.execute("SELECT value FROM journal_settings")
    try:
        return msgspec.json.decode(rows[0][0], type=Settings) if rows else Settings()
    except msgspec.DecodeError as error:
        raise StoreError(
            f"the journal's settings are damaged: {error}", "restore the journal from a backup"
        ) from None


def write_settings(database: Database, settings: Settings) -> None:
    database.execute(
        "INSERT INTO journal_settings VALUES (1, ?)"
        " ON CONFLICT (id) DO UPDATE SET value = excluded.value",
        (msgspec.json.encode(settings).decode(),),
    )
