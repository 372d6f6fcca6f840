"""The one clock that every deadline reads. A test can freeze it or move it forward."""

import asyncio
from collections.abc import Callable
from typing import TypeAlias

Millis: TypeAlias = int
"""A time since the epoch, or a duration, in milliseconds."""

SECOND: Millis = 1000
MINUTE: Millis = 60 * SECOND
HOUR: Millis = 60 * MINUTE
DAY: Millis = 24 * HOUR
NEVER: Millis = 2**62


def steady(
    wall: Callable[[], int], not_before: Millis = 0, *, per_milli: int = 1
) -> Callable[[], Millis]:
    """A time that never goes back, so that a corrected wall clock holds up no deadline.

    While it is ahead of the wall clock, it runs 1% slow until the two meet.
    """
    last_wall, last = NEVER, not_before
    meets_at = 0

    def now() -> Millis:
        nonlocal last_wall, last, meets_at
        time = wall() // per_milli
        if time == last_wall:
            return last
        if time < last_wall:
            meets_at = time + (last - time) * 100
        last_wall = time
        last = time + (meets_at - time) // 100 if time < meets_at else time
        return last

    return now


class Clock:
    def __init__(self, source: Callable[[], Millis]) -> None:
        self.source = source
        """The real time. A shared store replaces it with the database's."""
        self.offset: Millis = 0
        self.frozen_at: Millis | None = None
        self.timers: set[Timer] = set()

    def now(self) -> Millis:
        return self.frozen_at or self.source() + self.offset

    def call_at(self, when: Millis, callback: Callable[[], object]) -> "Timer":
        return Timer(self, when, callback)

    async def sleep_until(self, when: Millis) -> None:
        woken = asyncio.Event()
        timer = self.call_at(when, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    def adjust(self, offset: Millis, frozen_at: Millis | None) -> None:
        """Run `offset` ahead of the source, or stand still at `frozen_at`."""
        self.offset, self.frozen_at = offset, frozen_at
        for timer in sorted(self.timers, key=lambda timer: timer.when):
            timer.arm()


class Timer:
    """A callback at a time on the clock, wherever the clock is moved meanwhile."""

    __slots__ = ("_callback", "_clock", "_handle", "when")

    def __init__(self, clock: Clock, when: Millis, callback: Callable[[], object]) -> None:
        self.when = when
        self._clock = clock
        self._callback = callback
        self._handle: asyncio.Handle | None = None
        clock.timers.add(self)
        self.arm()

    def arm(self) -> None:
        if self._handle:
            self._handle.cancel()
        loop = asyncio.get_running_loop()
        remaining = self.when - self._clock.now()
        if remaining <= 0:
            self._handle = loop.call_soon(self._fire)
        elif self._clock.frozen_at is None:
            self._handle = loop.call_later(remaining / SECOND, self.arm)

    def cancel(self) -> None:
        self._clock.timers.discard(self)
        if self._handle:
            self._handle.cancel()

    def _fire(self) -> None:
        self._clock.timers.discard(self)
        self._callback()
