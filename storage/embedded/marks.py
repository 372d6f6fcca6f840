"""The marks that are alive.

Five minutes of full FIFO load leave millions. As objects in a dict they would take over three
times the memory, and stall the loop at each resize. So a mark is a line of JSON in a bucket that
its key's hash picks. JSON holds no raw newline, so a search for a line's start is exact.
"""

from collections.abc import Iterator

from msgspec import json

from fanq.core.clock import MINUTE, NEVER, Clock, Millis, Timer
from fanq.queues.store import Mark
from fanq.storage.embedded.turns import run_in_turns

_BUCKETS = 2**16
_SWEPT_PER_TURN = 2000

_encode = json.Encoder().encode
_line = json.Decoder(tuple[str, Millis, int, str])


class Marks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_owner: dict[int, dict[int, bytes]] = {}
        """A bucket's lines are in order of making, and each has a newline before it."""
        self._timer: Timer | None = None

    def get(self, owner: int, key: str, now: Millis) -> Mark | None:
        buckets = self._by_owner.get(owner)
        bucket = buckets.get(hash(key) % _BUCKETS) if buckets else None
        if not bucket or (start := bucket.rfind(b"\n[" + _encode(key))) < 0:
            return None
        mark = Mark(owner, *_line.decode(bucket[start + 1 :].partition(b"\n")[0]))
        return mark if mark.expires_at > now else None

    def of(self, owner: int, now: Millis) -> list[Mark]:
        lines = _line.decode_lines(b"".join(self._by_owner.get(owner, {}).values()))
        alive = (Mark(owner, *fields) for fields in lines if fields[1] > now)
        return sorted(alive, key=lambda mark: (mark.expires_at, mark.sequence, mark.key))

    def add(self, mark: Mark, unless_alive_at: Millis = NEVER) -> Mark | None:
        """Replace the equal mark, or else return it."""
        buckets = self._by_owner.get(mark.owner) or self._by_owner.setdefault(mark.owner, {})
        place = hash(mark.key) % _BUCKETS
        bucket = buckets.get(place, b"")
        if bucket and (start := bucket.rfind(b"\n[" + _encode(mark.key))) >= 0:
            line, newline, rest = bucket[start + 1 :].partition(b"\n")
            earlier = Mark(mark.owner, *_line.decode(line))
            if earlier.expires_at > unless_alive_at:
                return earlier
            bucket = bucket[:start] + newline + rest
        line = _encode((mark.key, mark.expires_at, mark.sequence, mark.value))
        buckets[place] = b"\n".join((bucket, line))
        if self._timer is None:
            self._plan_sweep()
        return None

    def clear(self, owner: int) -> None:
        self._by_owner.pop(owner, None)

    def stop(self) -> None:
        self._by_owner.clear()
        if self._timer:
            self._timer.cancel()

    def _plan_sweep(self) -> None:
        when = self._clock.now() + MINUTE
        self._timer = self._clock.call_at(when, lambda: run_in_turns(self._sweep()))

    def _sweep(self) -> Iterator[None]:
        now, swept = self._clock.now(), 0
        for owner, buckets in list(self._by_owner.items()):
            for place in list(buckets):
                lines = buckets.pop(place)[1:].split(b"\n")
                for expired, line in enumerate(lines):
                    if _line.decode(line)[1] > now:
                        buckets[place] = b"\n".join([b"", *lines[expired:]])
                        break
                swept += len(lines)
                if swept >= _SWEPT_PER_TURN:
                    swept = 0
                    yield
            if not self._by_owner.get(owner):
                self.clear(owner)
        self._timer = None
        if self._by_owner:
            self._plan_sweep()
