"""Spreads long work over turns of the event loop, so that calls are served in between.

A turn is one pass of the loop, which runs every task and callback that is ready. These functions
suit work that a caller waits for, and a store's own upkeep. A background job uses `WorkBudget`
instead, because there can be thousands of jobs in one turn.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from fanq.core.runtime.work_budget import RESTING_TURNS

T = TypeVar("T")
R = TypeVar("R")

_READ_TOGETHER = 64


async def rest() -> None:
    """Go between long steps. A call takes several turns, and should not wait in each of them."""
    for _ in range(RESTING_TURNS):
        await asyncio.sleep(0)


async def in_turns(
    items: Iterable[T], per_turn: int = 100, *, resting: bool = False
) -> AsyncIterator[T]:
    """Yield so many items in each turn. A collection is copied first, as it may change."""
    for number, item in enumerate(items if isinstance(items, Iterator) else list(items), 1):
        yield item
        if number % per_turn == 0:
            await (rest() if resting else asyncio.sleep(0))


async def gather_in_turns(items: Sequence[T], read: Callable[[T], Awaitable[R]]) -> list[R]:
    """The result for each item. Several are read at once, as each may wait for the store."""
    if len(items) == 1:  # which needs no task
        return [await read(items[0])]
    results: dict[int, R] = {}
    unread: deque[int] = deque()

    async def read_the_unread() -> None:
        while unread:
            index = unread.popleft()
            results[index] = await read(items[index])

    async def help_if_it_waits() -> None:
        """A task costs more than a read that does not wait, so one task tries them all first."""
        await asyncio.gather(*[read_the_unread() for _ in unread])

    for start in range(0, len(items), _READ_TOGETHER):
        unread.extend(range(start, min(start + _READ_TOGETHER, len(items))))
        await asyncio.gather(read_the_unread(), help_if_it_waits())
    return [results[index] for index in range(len(items))]


def run_in_turns(work: Iterator[None]) -> None:
    """For code that cannot await: run up to the first `yield` now, and one more in each turn."""
    for _ in work:
        asyncio.get_running_loop().call_soon(run_in_turns, work)
        return
