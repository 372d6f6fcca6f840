"""A queue's slots by sequence."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from fanq.storage.embedded.slot import Slot

_CHUNK = 682
"""Just fills a dict's table."""
_SHRINK_AT = (64, 4)


class Index:
    """Many small dicts, in order, since one dict of a million stalls the loop when it resizes."""

    __slots__ = ("_chunks", "_newest", "_starts", "count")

    def __init__(self) -> None:
        self.count = 0
        self._newest: dict[int, Slot] = {}
        self._chunks = [self._newest]
        self._starts = [0]

    def get(self, sequence: int) -> Slot | None:
        return self._newest.get(sequence) or self._chunks[self._place(sequence)].get(sequence)

    def add(self, slots: Sequence[Slot]) -> None:
        """Their sequences rise, from above all that are here."""
        newest = self._newest
        for slot in slots:
            if len(newest) == _CHUNK:
                newest = self._newest = {}
                self._chunks.append(newest)
                self._starts.append(slot.sequence)
            newest[slot.sequence] = slot
        self.count += len(slots)

    def remove(self, slots: Sequence[Slot]) -> None:
        for slot in slots:
            if self._newest.pop(slot.sequence, None):
                continue
            place = bisect_right(self._starts, slot.sequence) - 1
            chunk = self._chunks[place]
            del chunk[slot.sequence]
            if not chunk:
                del self._chunks[place], self._starts[place]
            elif len(chunk) in _SHRINK_AT:  # a dict never gives room back by itself
                self._chunks[place] = dict(chunk.items())
        self.count -= len(slots)

    def first(self) -> Slot | None:
        return next(iter(self._chunks[0].values()), None)

    def after(self, sequence: int) -> Iterator[Slot]:
        for place in range(self._place(sequence), len(self._chunks)):
            yield from (slot for slot in self._chunks[place].values() if slot.sequence > sequence)

    def __reversed__(self) -> Iterator[Slot]:
        for chunk in reversed(self._chunks):
            yield from reversed(chunk.values())

    def _place(self, sequence: int) -> int:
        return (bisect_right(self._starts, sequence) or 1) - 1
