"""Shares the event loop between callers and background jobs.

A turn of the loop runs every task that is ready, so a job that merely yields now and then bounds
nothing once there are many like it. All the jobs of a node draw on one allowance for each turn.
"""

import asyncio
from collections import deque

TURN_BYTES = 512 * 1024
"""To read, hash, encode or write this much takes a few milliseconds."""
_MESSAGE_BYTES = 512
"""What a step costs for each message, besides its size."""


class Turns:
    def __init__(self) -> None:
        self._left = TURN_BYTES
        """Below `TURN_BYTES` only while a renewal is scheduled."""
        self._waiting: deque[tuple[asyncio.Future[None], int]] = deque()

    async def take(self, size: int, messages: int = 1) -> None:
        """Wait in line for a turn with room for a step on messages of `size` bytes in all.

        Any room at all will do, so a step that is larger than a turn is the last in its own.
        """
        cost = size + messages * _MESSAGE_BYTES
        if self._left <= 0:
            admitted = asyncio.get_running_loop().create_future()
            self._waiting.append((admitted, cost))
            await admitted
        elif cost:
            if self._left == TURN_BYTES:
                asyncio.get_running_loop().call_soon(self._renew)
            self._left -= cost

    def _renew(self) -> None:
        self._left = TURN_BYTES
        while self._waiting and self._left > 0:
            admitted, cost = self._waiting.popleft()
            if not admitted.cancelled():
                admitted.set_result(None)
                self._left -= cost
        if self._left < TURN_BYTES:
            asyncio.get_running_loop().call_soon(self._renew)


class Portions:
    """Paces a reader that learns the size of messages only by reading them.

    It expects the next ones to be like the last. Its first read is small, to find that out.
    """

    def __init__(self, turns: Turns, *, most: int, first: int = 1) -> None:
        self._turns = turns
        self._most = most
        self._count = first
        self._mean_size = 0

    async def next(self, wanted: int | None = None) -> int:
        """Wait for a turn, and return how many messages to read in it."""
        count = self._count if wanted is None else min(wanted, self._count)
        await self._turns.take(count * self._mean_size, count)
        return count

    def saw(self, size: int, messages: int) -> None:
        if messages:
            self._mean_size = size // messages
            self._count = min(TURN_BYTES // (self._mean_size + _MESSAGE_BYTES) or 1, self._most)
