"""A turn is the handling of all that was read at once. What it gives rise to is done together."""

import asyncio
import threading
from collections.abc import Callable


class _Turn(threading.local):
    deferred: list[Callable[[], None]] | None = None


_turn = _Turn()


def take_turn(receive: Callable[[bytes], None], data: bytes) -> None:
    if _turn.deferred is not None:
        receive(data)
        return
    deferred: list[Callable[[], None]] = []
    _turn.deferred = deferred
    try:
        receive(data)
        while deferred:  # it grows: storing the decisions lets their calls be written
            deferred.pop(0)()
    finally:
        _turn.deferred = None
        for work in deferred:
            defer(work)


def defer(work: Callable[[], None]) -> None:
    """Run it at the end of this turn, which spares a round of the loop, or else soon."""
    if (deferred := _turn.deferred) is None:
        asyncio.get_running_loop().call_soon(work)
    else:
        deferred.append(work)
