"""Which messages a lease takes from a standard queue.

Messages with no group leave oldest first. Groups are served in rotation, so none can starve
another, and a group that `fairness` calls noisy is served only when no quiet message waits.
"""

from collections import OrderedDict
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import islice

from msgspec import Struct, field

from fanq.core.runtime.clock import Millis
from fanq.queues import fairness
from fanq.queues.store import Counts
from fanq.storage.embedded.memory.slot import GONE, IN_FLIGHT, READY, Slot
from fanq.storage.embedded.memory.slot_deque import PIECE, SlotDeque

_NOISY_GROUPS = 32
"""A lease compares the noisy groups, so their number is limited. Few can be over their share."""


class GroupQueue(Struct, eq=False, gc=False):
    """One group's visible slots. A slot that stops being visible is skipped, not searched for.

    There may be 100,000 groups, so most hold nothing that the garbage collector walks.
    """

    fresh: SlotDeque = field(default_factory=SlotDeque)
    returned: list[tuple[int, Slot]] | None = None
    """A heap of slots whose lease ran out, which go ahead of those never received."""
    visible: int = 0
    skipped: int = 0
    """How many slots in the two are no longer visible."""
    members: int = 0
    load: fairness.Load = field(default_factory=fairness.Load)

    def take(self, count: int) -> list[Slot]:
        taken = []
        left = count if count < self.visible else self.visible
        self.visible -= left
        while left:
            for slot in (heappop(self.returned)[1],) if self.returned else self.fresh.pop(left):
                if slot.state == READY:
                    slot.state = IN_FLIGHT
                    taken.append(slot)
                    left -= 1
                else:
                    self.skipped -= 1
        return taken

    def forget(self, count: int) -> None:
        """So many slots have stopped being visible."""
        self.visible -= count
        self.skipped += count
        while (front := self.fresh.front) and front[0].state != READY:
            hidden = next((n for n, slot in enumerate(front) if slot.state == READY), len(front))
            self.fresh.pop(hidden)
            self.skipped -= hidden
        while self.returned and self.returned[0][1].state != READY:
            heappop(self.returned)
            self.skipped -= 1
        if self.skipped > 4 * self.visible + 64:
            # A slot that was hidden and came back is here twice.
            returned = {pair for pair in self.returned or () if pair[1].state == READY}
            self.returned, fresh, self.fresh = sorted(returned), self.fresh, SlotDeque()
            for slot in dict.fromkeys(fresh):
                if slot.state == READY and (slot.sequence, slot) not in returned:
                    self.fresh.extend((slot,))
            self.skipped = 0


class StandardOrder:
    __slots__ = ("_groups", "_load", "_noisy", "_rotation", "_ungrouped")

    def __init__(self) -> None:
        self._ungrouped = GroupQueue()
        self._groups: dict[str, GroupQueue] = {}
        self._rotation: OrderedDict[GroupQueue, None] = OrderedDict()
        """The quiet groups with something visible."""
        self._noisy: dict[GroupQueue, None] = {}
        self._load = fairness.Load()

    def has_visible(self) -> bool:
        return bool(self._rotation) or any(group.visible for group in self._noisy)

    def add(self, slots: Sequence[Slot], in_flight: int, now: Millis) -> None:
        for slot in slots:
            if slot.group is not None or slot.state != READY:
                break
        else:
            if 0 < len(slots) <= PIECE:  # the usual send, whose slots can be added together
                self.add_ungrouped(tuple(slots))
            else:
                for start in range(0, len(slots), PIECE):
                    self.add_ungrouped(tuple(slots[start : start + PIECE]))
            return
        for slot in slots:
            if slot.group is None:
                group = self._ungrouped
            else:
                group = self._groups.get(slot.group) or self._groups.setdefault(
                    slot.group, GroupQueue()
                )
                group.members += 1
                if slot.state == IN_FLIGHT:
                    self._count_in_flight(group, +1, in_flight, now)
            if slot.state == READY:
                group.fresh.extend((slot,))
                group.visible += 1
                if group.visible == 1 and group not in self._noisy:
                    self._rotation[group] = None

    def add_ungrouped(self, slots: tuple[Slot, ...]) -> None:
        """Add visible slots: at least one, and at most `PIECE`."""
        group = self._ungrouped
        if not group.visible:  # it is never noisy
            self._rotation[group] = None
        group.fresh.extend(slots)
        group.visible += len(slots)

    def take(self, count: int, in_flight: int, now: Millis) -> list[Slot]:
        if not self._groups:
            taken = self._ungrouped.take(count)
            if not self._ungrouped.visible:
                self._rotation.clear()
            return taken
        taken = []
        for group in list(self._noisy):
            if not group.load.in_flight and now - group.load.changed_at >= fairness.QUIET_AFTER:
                self._make_quiet(group)
        while len(taken) < count and (next_group := self._next_group()):
            taken += next_group.take(1)
            if next_group.visible and next_group not in self._noisy:
                self._rotation[next_group] = None
            if next_group is not self._ungrouped:
                self._count_in_flight(next_group, +1, in_flight + len(taken), now)
        return taken

    def remove(self, slots: Sequence[Slot], in_flight: int, now: Millis) -> None:
        """Mark the slots as gone. `in_flight` still counts those that are in flight."""
        if not self._groups:
            visible = 0
            for slot in slots:
                if slot.state == READY:
                    visible += 1
                slot.state = GONE
            if visible:
                self._forget(self._ungrouped, visible)
            return
        for slot in slots:
            was, slot.state = slot.state, GONE
            if was == IN_FLIGHT:
                in_flight -= 1
            self.moved(slot, was, in_flight, now)

    def moved(self, slot: Slot, was: int, in_flight: int, now: Millis) -> None:
        """The slot left the state `was`, otherwise than by `take`."""
        group = self._ungrouped if slot.group is None else self._groups[slot.group]
        if was == READY:
            self._forget(group, 1)
        if slot.state == READY:
            if was == IN_FLIGHT:
                group.returned = group.returned or []
                heappush(group.returned, (slot.sequence, slot))
            else:
                group.fresh.extend((slot,))
            group.visible += 1
            if group not in self._noisy:
                self._rotation[group] = None
        if slot.group is None:
            return
        if IN_FLIGHT in (was, slot.state):
            self._count_in_flight(group, -1 if was == IN_FLIGHT else +1, in_flight, now)
        if slot.state == GONE:
            group.members -= 1
            if not group.members:
                del self._groups[slot.group]
                self._noisy.pop(group, None)

    def describe(self, counts: Counts) -> None:
        if not self._noisy:
            return
        visible = sum(group.visible for group in self._noisy)
        in_flight = sum(group.load.in_flight for group in self._noisy)
        delayed = sum(group.members for group in self._noisy) - visible - in_flight
        heads = (
            slot.sent_at for group in islice(self._rotation, 1000) for slot in group.fresh.front[:1]
        )
        counts.noisy_groups = len(self._noisy)
        counts.quiet = Counts(
            counts.visible - visible,
            counts.in_flight - in_flight,
            counts.delayed - delayed,
            min(heads, default=None),
        )

    def _forget(self, group: GroupQueue, count: int) -> None:
        group.forget(count)
        if not group.visible:
            self._rotation.pop(group, None)

    def _next_group(self) -> GroupQueue | None:
        if self._rotation:
            return self._rotation.popitem(last=False)[0]
        waiting = (group for group in self._noisy if group.visible)
        group = min(waiting, key=lambda group: group.load.in_flight, default=None)
        if group:
            self._noisy[group] = self._noisy.pop(group)  # last, so that equals alternate
        return group

    def _count_in_flight(self, group: GroupQueue, change: int, in_flight: int, now: Millis) -> None:
        group.load.change(group.load.in_flight + change, now)
        self._load.change(in_flight, now)
        if group not in self._noisy and fairness.is_noisy(group.load, self._load):
            self._rotation.pop(group, None)
            self._noisy[group] = None
            if len(self._noisy) > _NOISY_GROUPS:
                self._make_quiet(next(iter(self._noisy)))

    def _make_quiet(self, group: GroupQueue) -> None:
        del self._noisy[group]
        if group.visible:
            self._rotation[group] = None
