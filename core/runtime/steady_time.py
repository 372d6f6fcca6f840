"""The real time, made fit for deadlines: a wall clock that is briefly wrong changes nothing.

The time is the machine's uptime, which nobody sets and which counts sleep, plus an offset that
follows the wall clock:

- Drift is followed at once.
- A step ahead is followed only once it has lasted. Until then it may be an error, which would
  expire messages and end leases, or the truth, as when a virtual machine has been paused.
- A step back is never followed. The time runs 1% slow until the two meet.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from fanq.core.runtime.clock import DAY, HOUR, MINUTE, SECOND, Clock, Millis
from fanq.core.runtime.log import log

Nanos: TypeAlias = int
MILLI: Nanos = 1_000_000

DRIFT: Nanos = 250 * MILLI
"""The most by which two clocks can differ without either having stepped."""
SLOWING = 100
"""A time that is ahead of the wall clock loses one part in so many."""
SHORTEST_WAIT: Millis = MINUTE
LONGEST_WAIT: Millis = 10 * MINUTE
_SAME_STEP: Nanos = 5 * SECOND * MILLI
_BOOT_ERROR: Nanos = 25 * MILLI
"""By so much a restarted node may differ from one that ran on."""
_TIMER_SLACK: Millis = 20
_USUAL_DOWNTIME: Millis = HOUR


class Boot(NamedTuple):
    """Kept in the store, so that a restart can tell the downtime without the wall clock."""

    id: str
    """Names one run of the operating system. Empty where it has no such name."""
    offset: Nanos


class _Step(NamedTuple):
    offset: Nanos
    since: Nanos


class SteadyTime:
    def __init__(
        self,
        clock: Clock,
        uptime: Callable[[], Nanos],
        wall: Callable[[], Nanos],
        boot_id: str,
        keeps_boot: bool = True,
    ) -> None:
        """Becomes the clock's source."""
        self._clock = clock
        self._uptime = uptime
        self._wall = wall
        self._boot_id = boot_id
        self.keeps_boot = keeps_boot and bool(boot_id)
        self._observed_at = uptime()
        self._offset = wall() - uptime()
        self._latest: Millis = 0
        self._read_at: Nanos = 0
        self._next_milli_at: Nanos = 0
        """Strictly between these two readings of the wall clock, which may stand still, `_latest`
        is the time."""
        self._step: _Step | None = None
        self._is_ahead = False
        self._is_resumed = False
        self._loop_offset = 0.0
        self.last_boot: Boot | None = None
        """What the store has kept of `boot_to_keep`."""
        clock.source = self.now

    @staticmethod
    def of(clock: Clock) -> "SteadyTime | None":
        """The one that is the clock's source. None if the clock has a plain function instead."""
        owner = getattr(clock.source, "__self__", None)
        return owner if isinstance(owner, SteadyTime) else None

    def now(self) -> Millis:
        # The wall clock is quicker to read than the uptime, and any step or sleep moves it too.
        if self._read_at < (read_at := self._wall()) < self._next_milli_at:
            return self._latest
        self._read_wall_clock()
        time = self._uptime() + self._offset
        self._latest = max(self._latest, time // MILLI)
        self._read_at, self._next_milli_at = read_at, read_at + MILLI - time % MILLI
        return self._latest

    def boot_to_keep(self) -> Boot | None:
        """What the store should keep, if that differs from `last_boot`."""
        last = self.last_boot
        if last and last.id == self._boot_id and abs(last.offset - self._offset) < _BOOT_ERROR:
            return None
        return Boot(self._boot_id, self._offset) if self.keeps_boot else None

    def resume(self, saved: Millis) -> None:
        """At a start, go on from the latest time that the store has seen."""
        was_resumed, self._is_resumed = self._is_resumed, True
        if was_resumed or not saved:
            return
        uptime, by_wall_clock = self._uptime(), self._offset
        if self.last_boot and self.last_boot.id == self._boot_id:
            self._offset = min(by_wall_clock, self.last_boot.offset)
        elif uptime + by_wall_clock > (saved + _USUAL_DOWNTIME) * MILLI and (
            by_wall_clock > saved * MILLI + DRIFT
        ):
            # The machine has restarted, so at least its uptime has passed. A wall clock that
            # starts out wrong is soon corrected, so the wait counts from the machine's start.
            self._offset = saved * MILLI
            self._step = _Step(by_wall_clock, since=0)
        self._offset = max(self._offset, saved * MILLI - uptime)
        self._latest = saved
        self._observe(uptime, by_wall_clock, by_wall_clock)
        self._clock.set_timers_anew()

    def correct_timers(self) -> None:
        """Call now and then. The event loop's own clock counts neither a step nor a sleep."""
        offset = self.now() - asyncio.get_running_loop().time() * SECOND
        if offset > self._loop_offset + _TIMER_SLACK:
            self._clock.set_timers_anew()
        self._loop_offset = offset

    def _read_wall_clock(self) -> None:
        asked, wall, answered = self._uptime(), self._wall(), self._uptime()
        self._observe(answered, wall - answered, wall - asked)

    def _observe(self, uptime: Nanos, least: Nanos, most: Nanos) -> None:
        """Take in that the wall clock is between `least` and `most` ahead of the uptime."""
        self._next_milli_at = 0  # the offset may change
        observed_at, self._observed_at = self._observed_at, uptime
        if least <= self._offset <= most and not (self._step or self._is_ahead):
            return  # as nearly always
        elapsed = max(0, uptime - observed_at)
        if least > self._offset + DRIFT:
            self._wait_out_step(uptime, least)
            return
        if self._step:
            log.info("the clock has come back, so its step ahead is ignored")
            self._step, self._clock.doubt = None, 0
        was_ahead, self._is_ahead = self._is_ahead, most < self._offset - DRIFT
        if not self._is_ahead:
            self._offset = min(max(self._offset, least), most)
        elif was_ahead:
            self._offset = max(self._offset - elapsed // SLOWING, most)
        else:
            seconds = (self._offset - most) // MILLI / SECOND
            log.warning("the clock is behind the broker's time", seconds=seconds)

    def _wait_out_step(self, uptime: Nanos, offset: Nanos) -> None:
        size = (offset - self._offset) // MILLI
        # A larger step would expire more messages, so it must persist longer to be believed.
        wait = min(SHORTEST_WAIT + size * MINUTE // DAY, LONGEST_WAIT)
        if self._step is None or abs(self._step.offset - offset) > _SAME_STEP:
            self._step, self._clock.doubt = _Step(offset, uptime), 0
        if uptime - self._step.since >= wait * MILLI:
            if self._clock.doubt:
                log.warning("the clock has stayed ahead, and is followed", seconds=size / SECOND)
            self._offset, self._step, self._clock.doubt = offset, None, 0
            return
        is_new, self._clock.doubt, self._is_ahead = not self._clock.doubt, size, False
        if is_new:
            log.warning(
                "the clock has stepped ahead, and is not followed yet",
                seconds=size / SECOND,
                wait_seconds=wait // SECOND,
            )
