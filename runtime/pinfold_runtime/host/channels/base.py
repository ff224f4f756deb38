"""What every kind of channel offers."""

from collections.abc import Callable
from typing import Protocol

from pinfold_runtime.core.errors import PinfoldError

BUNDLE_FILE = "bundle.pinfold"
TIME_LIMIT = 60.0

# Gives `user:password`, a bearer token, or nothing.
ReadCredential = Callable[[], str]


class ChannelError(PinfoldError):
    """The channel is out of reach, or answered with something else than was asked for."""


class NothingPublished(ChannelError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no bundle at {name}", "check the address, or publish one")


class ChangedMeanwhile(ChannelError):
    def __init__(self, name: str) -> None:
        super().__init__(f"another bundle was just published at {name}", "publish again")


class Channel(Protocol):
    name: str  # its address, safe to show and store

    def fetch(self) -> bytes:
        """The published bytes. Asked again, it downloads them only if they have changed."""

    def store(self, data: bytes) -> None:
        """Replace what `fetch` last found: where the channel can tell, only if it still stands."""
