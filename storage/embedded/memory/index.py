"""A queue's slots by sequence."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from fanq.storage.embedded.memory.slot import Slot

_CHUNK = 2730
"""Just fills a dict's table."""
_SHRINK_AT = frozenset({512, 64, 4, 0})


class Index:
    """Many small dicts, in order, since one dict of a million stalls the loop when it resizes."""

    __slots__ = ("_chunks", "_newest", "_recent", "_starts", "count")

    def __init__(self) -> None:
        self.count = 0
        self._newest: dict[int, Slot] = {}
        self._chunks = [self._newest]
        self._starts = [0]
        self._recent = self._newest
        """The chunk that was searched last. The next slot that is asked for is usually in it."""

    def get(self, sequence: int) -> Slot | None:
        return self._recent.get(sequence) or self._chunk_of(sequence).get(sequence)

    def add(self, slots: Sequence[Slot]) -> None:
        """Their sequences rise, from above all that are here."""
        newest = self._newest
        for slot in slots:
            if len(newest) == _CHUNK:
                newest = self._start_chunk(slot.sequence)
            newest[slot.sequence] = slot
        self.count += len(slots)

    def add_one(self, slot: Slot) -> None:
        if len(self._newest) == _CHUNK:
            self._start_chunk(slot.sequence)
        self._newest[slot.sequence] = slot
        self.count += 1

    def remove(self, slots: Sequence[Slot]) -> None:
        chunk = self._recent
        for slot in slots:
            if chunk.pop(slot.sequence, None) is None:
                chunk = self._chunk_of(slot.sequence)
                del chunk[slot.sequence]
            if len(chunk) in _SHRINK_AT and chunk is not self._newest:
                self._shrink(slot.sequence)
                chunk = self._recent
        self.count -= len(slots)

    def first(self) -> Slot | None:
        return next(iter(self._chunks[0].values()), None)

    def after(self, sequence: int) -> Iterator[Slot]:
        start = max(bisect_right(self._starts, sequence) - 1, 0)
        first, later = self._chunks[start], map(dict.values, islice(self._chunks, start + 1, None))
        rest_of_first: Iterable[Slot] = first.values()
        if sequence:
            sequences = list(first)
            rest_of_first = map(first.__getitem__, sequences[bisect_right(sequences, sequence) :])
        return chain(rest_of_first, chain.from_iterable(later))

    def __reversed__(self) -> Iterator[Slot]:
        for chunk in reversed(self._chunks):
            yield from reversed(chunk.values())

    def _start_chunk(self, sequence: int) -> dict[int, Slot]:
        self._newest = {}
        self._chunks.append(self._newest)
        self._starts.append(sequence)
        return self._newest

    def _chunk_of(self, sequence: int) -> dict[int, Slot]:
        self._recent = self._chunks[bisect_right(self._starts, sequence) - 1]
        return self._recent

    def _shrink(self, sequence: int) -> None:
        """Copy or drop the chunk that held `sequence`, since a dict never gives room back."""
        place = bisect_right(self._starts, sequence) - 1
        if chunk := self._chunks[place]:
            self._chunks[place] = dict(chunk.items())
        else:
            del self._chunks[place], self._starts[place]
        self._recent = self._newest
