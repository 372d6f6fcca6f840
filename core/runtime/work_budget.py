"""Limits the work that background jobs do in one turn of the event loop, so calls stay quick.

A turn runs every task that is ready. If each job only yielded now and then, a thousand jobs would
still make one long turn. So before each step, a job takes the step's cost from the node's one
budget, and waits if that is spent. Costs are in bytes.
"""

import asyncio
import gc
from collections import deque
from collections.abc import Iterator
from typing import TypeAlias, TypeVar

T = TypeVar("T")
_Waiters: TypeAlias = deque[tuple[asyncio.Future[None], int]]

TURN_BYTES = 512 * 1024
"""To read, hash, encode or write this much takes a few milliseconds."""
STEP_BYTES = TURN_BYTES // 2
"""Where a job stops adding to one step of the store, which copies each byte several times."""
MESSAGE_BYTES = 512
"""What a step costs for each message, besides its size."""
WRITE_BYTES = 64 * 1024
"""What a change costs that shares its sync with no other."""
_READ_BYTES = 4096
"""What a read of the store costs even if it finds nothing."""
_RENEWAL_BYTES = TURN_BYTES // 2
"""A renewal makes the event loop turn, so none is scheduled while this much is left."""
RESTING_TURNS = 7
"""Turns before a spent budget is renewed. A call needs about as many to be read, run, synced and
answered. With no call to serve, they pass in microseconds."""
RENEWALS_PER_COLLECTION = 100
"""Moving a backlog frees about as many objects as it makes, so Python starts no garbage collection,
and the next one pauses for all that were made. Collecting along the way keeps each pause short."""


class WorkBudget:
    def __init__(self) -> None:
        self._left = TURN_BYTES
        """Below `_RENEWAL_BYTES` only while a renewal is scheduled."""
        self._continuing: _Waiters = deque()
        self._starting: _Waiters = deque()
        self._renewals = 0

    async def take(self, size: int, messages: int = 0, *, starting: bool = False) -> None:
        """Wait until the budget allows a step on `size` bytes and so many messages.

        A step is allowed while any budget is left, so even one above `TURN_BYTES` gets to run.
        Steps that are `starting` new work go last, as work under way has leases that run out.
        """
        cost = size + messages * MESSAGE_BYTES
        if self._left <= 0:
            admitted = asyncio.get_running_loop().create_future()
            (self._starting if starting else self._continuing).append((admitted, cost))
            await admitted
        elif cost:
            if self._left >= _RENEWAL_BYTES > self._left - cost:
                self._renew_after(RESTING_TURNS)
            self._left -= cost

    def _renew_after(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._renew_after, turns - 1)
        else:
            self._renew()

    def _renew(self) -> None:
        self._renewals += 1
        if self._renewals % RENEWALS_PER_COLLECTION == 0:
            gc.collect(generation=0)
        self._left = TURN_BYTES
        while self._left > 0 and (waiters := self._continuing or self._starting):
            admitted, cost = waiters.popleft()
            if not admitted.cancelled():
                admitted.set_result(None)
                self._left -= cost
        if self._left < _RENEWAL_BYTES:
            self._renew_after(RESTING_TURNS)


class ReadPacer:
    """Takes from the budget for a reader that learns messages' sizes only by reading them.

    It expects the next ones to be like the last. Its first read is small, to find that out.
    """

    def __init__(self, budget: WorkBudget, first: int = 1) -> None:
        self._budget = budget
        self._fitting = first
        self._mean_size = 0

    async def next(self, most: int) -> int:
        """Wait for the budget, and return how many messages to read now."""
        count = min(most, self._fitting)
        await self._budget.take(_READ_BYTES + count * self._mean_size, count, starting=True)
        return count

    def saw(self, sizes: list[int]) -> int:
        """Note the sizes of what was read, and return their sum."""
        total = sum(sizes)
        if sizes:
            self._mean_size = total // len(sizes)
            self._fitting = TURN_BYTES // (self._mean_size + MESSAGE_BYTES) or 1
        return total


def runs(items: list[T], sizes: list[int], limit: int) -> Iterator[tuple[list[T], int]]:
    """The items in order, in runs that fit the limit or hold only one, and the size of each."""
    start, total = 0, sum(sizes)
    if total > limit:
        total = 0
        for position, size in enumerate(sizes):
            if total + size > limit and position > start:
                yield items[start:position], total
                start, total = position, 0
            total += size
    if items:
        yield items[start:], total
