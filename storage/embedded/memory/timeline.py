"""Slots that are hidden until a time."""

from collections.abc import Iterable
from heapq import heappop, heappush

from fanq.core.runtime.clock import NEVER, Millis
from fanq.storage.embedded.memory.slot import READY, Slot


class Timeline:
    """Slots by `visible_at`. Those that share a time share a bucket, so a batch costs one push."""

    __slots__ = ("_buckets", "_times")

    def __init__(self) -> None:
        self._buckets: dict[Millis, dict[int, Slot]] = {}
        self._times: list[Millis] = []
        """A heap, which may still hold the times of emptied buckets."""

    def bucket(self, time: Millis) -> dict[int, Slot]:
        """The slots hidden until `time`, by sequence, for the caller to add to."""
        bucket = self._buckets.get(time)
        if bucket is None:
            if len(self._times) > 2 * len(self._buckets) + 64:
                self._times = sorted(self._buckets)
            bucket = self._buckets[time] = {}
            heappush(self._times, time)
        return bucket

    def discard(self, slots: Iterable[Slot]) -> None:
        """Those that are visible are passed over."""
        buckets = self._buckets
        for slot in slots:
            if slot.state != READY:
                bucket = buckets[slot.visible_at]
                del bucket[slot.sequence]
                if not bucket:
                    del buckets[slot.visible_at]

    def first_time(self) -> Millis:
        times = self._times
        while times and times[0] not in self._buckets:
            heappop(times)
        return times[0] if times else NEVER

    def pop_due(self, now: Millis, limit: int) -> list[Slot]:
        due: list[Slot] = []
        while len(due) < limit and (time := self.first_time()) <= now:
            bucket = self._buckets[time]
            if len(bucket) <= (room := limit - len(due)):
                due += self._buckets.pop(time).values()
            else:
                due += (bucket.popitem()[1] for _ in range(room))
        return due
