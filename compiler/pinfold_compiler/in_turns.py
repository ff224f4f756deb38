"""Starting many servers without starting them all at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

_SERVERS_AT_ONCE = 8

T = TypeVar("T")
R = TypeVar("R")


def in_turns(job: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """The results, in the order of the items."""

    async def all_of_them() -> list[R]:
        slots = asyncio.Semaphore(_SERVERS_AT_ONCE)

        async def one(item: T) -> R:
            async with slots:
                return await job(item)

        return await asyncio.gather(*map(one, items))

    return asyncio.run(all_of_them())
