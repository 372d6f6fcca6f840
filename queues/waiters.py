"""Parked long polls."""

import asyncio
from collections import OrderedDict

_TICKS_PER_SECOND = 100
"""Waits that end within one tick share a timer, which takes more memory than a wait does."""


class Waiters:
    """The waits on each queue, woken one at a time in order of arrival."""

    def __init__(self) -> None:
        self.parked: dict[int, OrderedDict[asyncio.Future[bool], None]] = {}
        self._ending: dict[int, tuple[asyncio.TimerHandle, set[asyncio.Future[bool]]]] = {}
        """The waits that have a time limit, by the tick at which they end."""
        self._released = False

    async def wait(self, queue_id: int, seconds: float | None) -> bool:
        if self._released and seconds is not None:
            return False
        woken: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        waiting = self.parked.get(queue_id) or self.parked.setdefault(queue_id, OrderedDict())
        waiting[woken] = None
        tick = None if seconds is None else self._end_after(seconds, woken)
        try:
            return await woken
        except asyncio.CancelledError:
            if woken.done() and not woken.cancelled() and woken.result():
                self.wake_one(queue_id)  # the wake-up was meant for a lease that will not come
            raise
        finally:
            if tick is not None and tick in self._ending:
                self._forget(tick, woken)
            del waiting[woken]
            if not waiting:
                del self.parked[queue_id]

    def wake_one(self, queue_id: int) -> None:
        for woken in self.parked.get(queue_id, ()):
            if not woken.done():
                woken.set_result(True)
                return

    def wake_all(self, queue_id: int) -> None:
        for woken in self.parked.get(queue_id, ()):
            _resolve(woken, True)

    def release(self) -> None:
        self._released = True
        for tick in list(self._ending):
            self._end(tick)

    def _end_after(self, seconds: float, woken: asyncio.Future[bool]) -> int:
        loop = woken.get_loop()
        tick = int((loop.time() + seconds) * _TICKS_PER_SECOND) + 1
        if tick not in self._ending:
            self._ending[tick] = loop.call_at(tick / _TICKS_PER_SECOND, self._end, tick), set()
        self._ending[tick][1].add(woken)
        return tick

    def _forget(self, tick: int, woken: asyncio.Future[bool]) -> None:
        waits = self._ending[tick][1]
        waits.discard(woken)
        if not waits:
            self._end(tick)

    def _end(self, tick: int) -> None:
        timer, waits = self._ending.pop(tick)
        timer.cancel()
        for woken in waits:
            _resolve(woken, False)


def _resolve(future: asyncio.Future[bool], result: bool) -> None:
    if not future.done():
        future.set_result(result)
