"""The messages that have entered each queue through this node, for expectations to match.

The history holds no bodies, and a consumer may delete a message before a test looks. So a broker
with test controls keeps the latest messages in memory.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from fanq.core.runtime.catalog import Catalog
from fanq.queues.message import Message
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.steps import Step

MAX_BYTES = 64 * 2**20
_MESSAGE_BYTES = 1024
"""What keeping a message costs besides its size."""


class Arrival(Struct, eq=False, gc=False):
    """Hidden from the garbage collector, which would hold the loop 40 ms to walk them all."""

    message: Message
    queue_id: int | None = None
    ending: Literal["deleted", "dead-lettered"] | None = None
    receive_count: int = 0
    awaited: tuple[str, ...] = ()
    """The `until` of each wait that has returned it."""


class Arrivals:
    def __init__(self, sqs: Sqs, catalog: Catalog) -> None:
        self.forgotten: set[int] = set()
        """The ids of the queues that had a message which no wait took, and is no longer kept."""
        self._queues: defaultdict[int, dict[str, Arrival]] = defaultdict(dict)
        self._sizes: dict[Arrival, int] = {}
        """Oldest first."""
        self._bytes = 0
        sqs.steps.force_all()
        sqs.steps.arrival_listeners.append(self.add)
        sqs.steps.listeners.append(self._note)
        catalog.watch(Queue, self._queue_changed)

    def of(self, queue: Queue) -> dict[str, Arrival]:
        """By message id, oldest first."""
        return self._queues[queue.id]

    def add(self, queue: Queue, messages: Sequence[Message]) -> None:
        arrivals = self._queues[queue.id]
        for message in messages:
            if message.id not in arrivals:
                arrival = arrivals[message.id] = Arrival(message, queue.id)
                size = self._sizes[arrival] = message.size + _MESSAGE_BYTES
                self._bytes += size
        if self._bytes > MAX_BYTES:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        """Some hundreds at a time, since a dict is slow to find its first key after deletions."""
        oldest, goal = [], MAX_BYTES - MAX_BYTES // 128
        for arrival, size in self._sizes.items():
            if self._bytes <= goal:
                break
            self._bytes -= size
            oldest.append(arrival)
        for arrival in oldest:
            assert arrival.queue_id is not None
            del self._sizes[arrival], self._queues[arrival.queue_id][arrival.message.id]
            if not arrival.awaited:
                self.forgotten.add(arrival.queue_id)

    def _note(self, step: Step) -> None:
        if step.kind not in ("deleted", "dead-lettered", "received"):
            return
        arrivals = self._queues.get(step.place_id or 0, {})
        for position, message_id in enumerate(step.message_ids):
            if arrival := arrivals.get(message_id):
                if step.kind == "deleted" or step.kind == "dead-lettered":
                    arrival.ending = arrival.ending or step.kind
                elif step.receive_counts:
                    arrival.receive_count = step.receive_counts[position]

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if old and not new:
            self.forgotten.discard(old.id)
            for arrival in self._queues.pop(old.id, {}).values():
                self._bytes -= self._sizes.pop(arrival)
