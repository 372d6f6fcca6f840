"""The database's time, carried between heartbeats by this machine's monotonic clock."""

import time

from fanq.core.clock import SECOND, Clock, Millis

_CLOCK_JUMP: Millis = 20


class DatabaseTime:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lead = clock.source() - uptime()
        self._observed = False
        clock.source = self.now

    def now(self) -> Millis:
        return int(uptime() + self._lead)

    def floor(self) -> Millis:
        """A time that has surely come. This machine's own wall clock is not to be trusted."""
        return self.now() if self._observed else 0

    def observe(self, asked: float, reading: float, answered: float) -> None:
        """The reading was taken between two uptimes. Move only as far as that demands."""
        before, self._observed = self._lead, True
        self._lead = min(max(before, reading - answered), reading - asked)
        if abs(self._lead - before) > _CLOCK_JUMP:
            self._clock.adjust(self._clock.offset, self._clock.frozen_at)  # sets timers anew


def uptime() -> float:
    return time.monotonic() * SECOND
