"""The marks that are alive, swept in the order in which they were made."""

from collections import deque

from fanq.core.clock import SECOND, Clock, Millis, Timer
from fanq.queues.store import Mark

_SWEPT_PER_TURN = 5000


class Marks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_owner: dict[int, dict[str, Mark]] = {}
        self._by_age: deque[Mark] = deque()
        self._timer: Timer | None = None

    def get(self, owner: int, key: str, now: Millis) -> Mark | None:
        marks = self._by_owner.get(owner)
        mark = marks.get(key) if marks else None
        return mark if mark and mark.expires_at > now else None

    def of(self, owner: int, now: Millis) -> list[Mark]:
        return [mark for mark in self._by_owner.get(owner, {}).values() if mark.expires_at > now]

    def add(self, mark: Mark) -> None:
        marks = self._by_owner.get(mark.owner) or self._by_owner.setdefault(mark.owner, {})
        marks[mark.key] = mark
        self._by_age.append(mark)
        if self._timer is None:
            self._plan_sweep()

    def clear(self, owner: int) -> None:
        self._by_owner.pop(owner, None)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _plan_sweep(self) -> None:
        # A second late, so that one sweep finds many.
        self._timer = self._clock.call_at(self._by_age[0].expires_at + SECOND, self._sweep)

    def _sweep(self) -> None:
        now = self._clock.now()
        for _ in range(min(_SWEPT_PER_TURN, len(self._by_age))):
            if self._by_age[0].expires_at > now:
                break
            mark = self._by_age.popleft()
            marks = self._by_owner.get(mark.owner)
            if marks and marks.get(mark.key) is mark:
                del marks[mark.key]
                if not marks:
                    del self._by_owner[mark.owner]
        self._timer = None
        if self._by_age:
            self._plan_sweep()
