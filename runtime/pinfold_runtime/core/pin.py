"""What a server offers, and the reviewed record of it."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from pinfold_runtime.core.values import Json

PIN_VERSION = 1
MAX_DEFINITION_DEPTH = 100


class Listing(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """Every definition that a model may read, whole and by name."""

    tools: dict[str, Json] = {}
    prompts: dict[str, Json] = {}
    instructions: str | None = None


class Snapshot(Struct, frozen=True):
    """All that a live server said of itself."""

    protocol: str
    capabilities: dict[str, Any]
    listing: Listing


class Previous(Struct, frozen=True, forbid_unknown_fields=True):
    """An earlier listing that still passes while a vendor rolls a change out."""

    until: Annotated[int, Meta(ge=0, le=2**37)]  # Unix seconds
    listing: Listing


class Pin(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """The content of `pins/<server>.json`, and of each server in a bundle."""

    version: int
    launch: str  # digest of how the server is started
    protocol: str  # the version that it spoke
    capabilities: dict[str, Any] = {}
    listing: Listing
    previous: Previous | None = None

    def listings(self, now: float | None) -> list[Listing]:
        """The listings that pass at `now`, newest first. None ignores the deadline."""
        if self.previous and (now is None or now < self.previous.until):
            return [self.listing, self.previous.listing]
        return [self.listing]


def is_deeper(value: Json | list[Any], levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(is_deeper(i, levels - 1) for i in items if isinstance(i, (dict, list)))
