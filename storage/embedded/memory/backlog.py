"""One queue's messages, indexed so that no step's work grows with their number."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import islice, takewhile

from fanq.core.runtime.clock import NEVER, SECOND, Clock, Millis, Timer
from fanq.queues import lifecycle
from fanq.queues.queue import Queue
from fanq.storage.embedded.memory.fifo import FifoOrder
from fanq.storage.embedded.memory.index import Index
from fanq.storage.embedded.memory.slot import DELAYED, GONE, IN_FLIGHT, READY, Slot
from fanq.storage.embedded.memory.standard import StandardOrder
from fanq.storage.embedded.memory.timeline import Timeline

SLOTS_PER_TURN = 500
"""How many slots one turn of the event loop may expire, reveal or free."""


class Backlog:
    def __init__(self, queue: Queue, clock: Clock, on_due: Callable[["Backlog"], None]) -> None:
        self.queue = queue
        self.slots = Index()
        self.order = FifoOrder() if queue.fifo else StandardOrder()
        self.is_plain = not (queue.fifo or queue.delay)
        self.in_flight = 0
        self.delayed = 0
        self.blocks = 0
        self.next_deadline = NEVER
        """Nothing expires or becomes visible before this."""
        self._hidden = Timeline()
        self._latest_sent_at: Millis = 0
        self._sent_earlier: list[tuple[Millis, int, Slot]] = []
        """A heap of slots that expire before some that arrived earlier, as dead letters do."""
        self._clock = clock
        self._on_due = on_due
        self._timer: Timer | None = None

    def add(self, slots: Sequence[Slot], now: Millis) -> None:
        if slots and not self.slots.count:
            self._latest_sent_at = slots[0].sent_at
            self.expect(slots[0].sent_at)
        self.slots.add(slots)
        for slot in slots:
            if slot.sent_at < self._latest_sent_at:
                heappush(self._sent_earlier, (slot.sent_at, slot.sequence, slot))
                self._wake_by(self._expires_at(slot))
            else:
                self._latest_sent_at = slot.sent_at
            self.blocks += slot.blocks
            if slot.visible_at > now:
                self._hide(slot)
            elif slot.state != READY:
                slot.state = READY
        self.order.add(slots, self.in_flight, now)

    def add_visible(self, slot: Slot, now: Millis) -> None:
        """A quicker `add`, for one slot with no group or delay, if the queue `is_plain`."""
        if slot.sent_at < self._latest_sent_at:
            self.add((slot,), now)
            return
        if not self.slots.count:
            self.expect(slot.sent_at)
        self._latest_sent_at = slot.sent_at
        self.blocks += slot.blocks
        self.slots.add_one(slot)
        self.order.add_ungrouped((slot,))  # type: ignore[union-attr]

    def expect(self, sent_at: Millis) -> None:
        """Set the timer for the expiry of a message that is about to be added."""
        if (expiry := lifecycle.expires_at(self.queue, sent_at)) < self.next_deadline:
            self._wake_by(expiry)

    def take(self, count: int, visible_at: Millis, now: Millis) -> list[Slot]:
        """Put the next slots in flight. The caller counts the receive, or drops them."""
        slots = self.order.take(count, self.in_flight, now)
        if slots:
            self.in_flight += len(slots)
            bucket = self._hidden.bucket(visible_at)
            for slot in slots:
                slot.visible_at = visible_at
                bucket[slot.sequence] = slot
            if visible_at < self.next_deadline:
                self._wake_by(visible_at)
        return slots

    def reschedule(self, slot: Slot, visible_at: Millis, now: Millis) -> None:
        was = slot.state
        if was != READY:
            self._hidden.discard((slot,))
            self._count_hidden(was, -1)
        slot.visible_at = visible_at
        if visible_at > now:
            self._hide(slot)
        else:
            slot.state = READY
        if slot.state != was:
            self.order.moved(slot, was, self.in_flight, now)

    def drop(self, slots: Sequence[Slot], now: Millis) -> int:
        """Returns the blocks that this frees."""
        self.slots.remove(slots)
        self._hidden.discard(slots)
        in_flight, blocks = self.in_flight, 0
        for slot in slots:
            slot.message = None
            blocks += slot.blocks
            if slot.state == IN_FLIGHT:
                self.in_flight -= 1
            elif slot.state == DELAYED:
                self.delayed -= 1
        self.blocks -= blocks
        self.order.remove(slots, in_flight, now)
        if earlier := self._sent_earlier:
            while earlier and earlier[0][2].state == GONE:
                heappop(earlier)
            if len(earlier) > 4 * self.slots.count + 1024:
                earlier[:] = [item for item in earlier if item[2].state != GONE]
                heapify(earlier)
        return blocks

    def catch_up(self, now: Millis, expiring: Callable[[Slot], bool]) -> list[Slot]:
        """Do one turn's share of what is due, and return the slots that expired.

        `expiring` sees each slot before it goes, and returns False to leave it for the next turn.
        """
        sent_by = now - lifecycle.expires_at(self.queue, 0)
        oldest = islice(self.slots.after(0), SLOTS_PER_TURN)
        expired = list(takewhile(lambda slot: slot.sent_at <= sent_by and expiring(slot), oldest))
        self.drop(expired, now)
        earlier = self._sent_earlier
        while len(expired) < SLOTS_PER_TURN and earlier and earlier[0][0] <= sent_by:
            if not expiring(earlier[0][2]):
                break
            expired.append(earlier[0][2])
            self.drop(expired[-1:], now)
        self._reveal(self._hidden.pop_due(now, SLOTS_PER_TURN), now)
        self._plan_next_deadline()
        return expired

    def redefine(self, queue: Queue, now: Millis) -> None:
        """Take in changed settings, of which retention and a FIFO delay reach back."""
        old, self.queue, self.is_plain = self.queue, queue, not (queue.fifo or queue.delay)
        if queue.fifo and queue.delay != old.delay:
            since = now - max(queue.delay, old.delay) * SECOND
            recent = list(takewhile(lambda slot: slot.sent_at >= since, reversed(self.slots)))
            for slot in reversed(recent):
                if not slot.receive_count:
                    visible_at = lifecycle.redelayed(queue, slot.sent_at, now)
                    self.reschedule(slot, visible_at, now)
        self._plan_next_deadline()

    def free_slots(self) -> Iterator[list[Slot]]:
        """Free the slots a turn's share at a time, since a million at once would stall."""
        self.stop()
        while slots := list(islice(self.slots.after(0), SLOTS_PER_TURN)):
            self.drop(slots, self._clock.now())
            yield slots

    def stop(self) -> None:
        self.next_deadline = NEVER
        if self._timer:
            self._timer.cancel()

    def _hide(self, slot: Slot) -> None:
        slot.state = IN_FLIGHT if slot.receive_count else DELAYED
        self._count_hidden(slot.state, +1)
        self._hidden.bucket(slot.visible_at)[slot.sequence] = slot
        self._wake_by(slot.visible_at)

    def _reveal(self, slots: list[Slot], now: Millis) -> None:
        as_new = []  # these join the back of the line, which is far quicker for many at once
        for slot in slots:
            was, slot.state = slot.state, READY
            if was == DELAYED and slot.group is None and not self.queue.fifo:
                as_new.append(slot)
            else:
                self._count_hidden(was, -1)
                self.order.moved(slot, was, self.in_flight, now)
        self.delayed -= len(as_new)
        self.order.add(as_new, self.in_flight, now)

    def _count_hidden(self, state: int, change: int) -> None:
        if state == IN_FLIGHT:
            self.in_flight += change
        else:
            self.delayed += change

    def _expires_at(self, slot: Slot) -> Millis:
        return lifecycle.expires_at(self.queue, slot.sent_at)

    def _first_to_expire(self) -> Slot | None:
        head = self.slots.first()
        if head and self._sent_earlier and self._sent_earlier[0][0] < head.sent_at:
            return self._sent_earlier[0][2]
        return head

    def _plan_next_deadline(self) -> None:
        self.stop()
        first = self._first_to_expire()
        expiry = self._expires_at(first) if first else NEVER
        self._wake_by(min(expiry, self._hidden.first_time()))

    def _wake_by(self, deadline: Millis) -> None:
        if deadline < self.next_deadline:
            self.stop()
            self.next_deadline = deadline
            self._timer = self._clock.call_at(deadline, lambda: self._on_due(self))
