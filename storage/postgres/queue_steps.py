"""What the steps on a standard and on a FIFO queue have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from fanq.core.runtime.clock import Clock, Millis
from fanq.queues import lifecycle
from fanq.queues.attempts import ReceiveAttempt
from fanq.queues.message import Entry, Receipt
from fanq.queues.queue import Queue
from fanq.queues.store import DeadLetters, TooManyInFlight
from fanq.storage.options import StoreOptions
from fanq.storage.postgres import sql
from fanq.storage.postgres.batches import MESSAGE_WEIGHT
from fanq.storage.postgres.counting import PartialCounts
from fanq.storage.postgres.database import Connection, groups_lock, sql_transaction
from fanq.storage.postgres.dedup import DedupRows
from fanq.storage.postgres.messages import Messages, cutoff, regroup, weight
from fanq.storage.postgres.room import NODES_ASSUMED, RECOUNT_SECONDS
from fanq.storage.postgres.wakeups import Wakeups

Change: TypeAlias = tuple[Receipt, Millis]

NO_RECEIVE_LIMIT = 2**31 - 1
ROUNDS_PER_LEASE = 100
"""A lease that keeps meeting dead letters settles for what it has, rather than time out."""

_OLDEST_PAGES = (1, 20, 200)


class LeaseRequest(NamedTuple):
    """One lease. Those that share a step differ only in their size, attempt and deadline."""

    size: int
    visibility: Millis
    dead_letters: DeadLetters | None
    attempt: ReceiveAttempt | None
    deadline: Millis

    @property
    def receive_limit(self) -> int:
        return self.dead_letters[1] if self.dead_letters else NO_RECEIVE_LIMIT


def first_due(requests: Iterable[LeaseRequest]) -> LeaseRequest:
    """The request that stands for all of a step."""
    return min(requests, key=attrgetter("deadline"))


class StepContext(NamedTuple):
    """What the steps of every queue share."""

    messages: Messages
    dedups: DedupRows
    wakeups: Wakeups
    clock: Clock
    options: StoreOptions


class QueueSteps(ABC):
    """One queue as this node serves it. What it remembers is a cache, and safe to lose."""

    def __init__(self, queue: Queue, context: StepContext) -> None:
        self.queue = queue
        self.messages, self.dedups, self.wakeups, self.clock, self.options = context
        self.message_weight = MESSAGE_WEIGHT
        """The mean of the last lease, so that a batch holds fewer leases of large messages."""
        self.allowance = 0
        """How many more this node may put in flight before it counts them again."""
        self._recount_at = 0.0

    async def lease(
        self, connection: Connection, requests: list[LeaseRequest]
    ) -> list[list[Entry] | Exception]:
        wanted = sum(request.size for request in requests)
        room = await self._room(connection, wanted)
        sizes = []
        for request in requests:
            if room > 0:
                sizes.append(min(request.size, room))
                room -= sizes[-1]
        is_at_limit = len(sizes) < len(requests)
        if is_at_limit and any(request.attempt for request in requests):  # a repeat needs no room
            sizes += [0] * (len(requests) - len(sizes))
        leases = await self.take(connection, sizes, requests[: len(sizes)]) if sizes else []
        if is_at_limit:
            self.wakeups.hold_back(self.queue)
        self.note_leases(sizes, leases)
        return [*leases, *(TooManyInFlight() for _ in requests[len(sizes) :])]

    def note_leases(self, sizes: list[int], leases: list[list[Entry]]) -> None:
        if taken := [entry.message for lease in leases for entry in lease]:
            self.allowance -= len(taken)
            self.message_weight = weight(taken) // len(taken)
        filled = sum(0 < size == len(lease) for size, lease in zip(sizes, leases, strict=True))
        until = next((lease[0].visible_at for lease in leases if lease), None)
        self.wakeups.after_lease(self.queue, filled, until)

    @abstractmethod
    async def take(
        self, connection: Connection, sizes: list[int], requests: list[LeaseRequest]
    ) -> list[list[Entry]]:
        """Lease up to so many messages for each caller."""

    @abstractmethod
    async def extend(
        self, connection: Connection, calls: list[Sequence[Change]]
    ) -> list[list[bool]]: ...

    async def renew(
        self, connection: Connection, calls: list[Sequence[Change]]
    ) -> list[list[bool]]:
        queue, times = self.queue, dict(change for changes in calls for change in changes)
        sequences, counts = [each for each, _ in times], [each for _, each in times]
        arguments = queue.id, sequences, counts, list(times.values()), self.cutoff()
        async with (
            sql_transaction(connection, groups_lock(queue.id)) if queue.fifo else nullcontext()
        ):
            rows = await connection.fetch(sql.messages.renew, *arguments)
            groups = [row["fifo_group"] for row in rows if queue.fifo]
            wake_at = await regroup(connection, queue, groups)
        renewed = {(row["sequence"], row["receive_count"]) for row in rows}
        if not queue.fifo:
            wake_at = min((times[receipt] for receipt in renewed), default=None)
        self.wakeups.make_room(queue)
        self.wakeups.announce(queue, wake_at)
        return [[receipt in renewed for receipt, _ in changes] for changes in calls]

    def needs_more_than(self, basic: PartialCounts) -> bool:
        return basic.lacks_oldest

    async def complete(self, connection: Connection, basic: PartialCounts) -> None:
        """Add the figures that need a separate statement for this queue."""
        if basic.lacks_oldest:
            basic.counts.oldest_at = await self._oldest_at(connection)

    async def peek(self, connection: Connection, after: int, limit: int) -> list[Entry]:
        queue = self.queue
        entries: list[Entry] = []
        while wanted := limit - len(entries):  # read on past rows that are lost
            rows = await connection.fetch(sql.messages.peek, queue.id, after, self.cutoff(), wanted)
            entries += self.messages.entries(queue, rows)
            if len(rows) < wanted:
                break
            after = rows[-1]["sequence"]
        return entries

    async def fetch(self, connection: Connection, sequences: Sequence[int]) -> list[Entry]:
        rows = await connection.fetch(sql.messages.fetch, self.queue.id, sequences, self.cutoff())
        found = {row["sequence"]: row for row in rows}
        return self.messages.entries(self.queue, (found[s] for s in sequences if s in found))

    async def set_visible_at(self, connection: Connection, times: dict[int, Millis]) -> set[int]:
        """Takes times by sequence, and returns the sequences that were there."""
        rows = await connection.fetch(
            sql.messages.set_visible_at,
            self.queue.id,
            list(times),
            list(times.values()),
            self.cutoff(),
        )
        return {sequence for (sequence,) in rows}

    def cutoff(self) -> Millis:
        return cutoff(self.queue, self.clock.now())

    def announce_dead_letters(self, target: Queue, moved: list[Entry]) -> None:
        if moved:
            self.wakeups.announce(target, lifecycle.AT_ONCE)
            self.messages.report_arrivals(target, [entry.message for entry in moved])
            for listener in self.messages.dead_letter_listeners:
                listener(self.queue, target, moved)

    def has_allowance(self, wanted: int) -> bool:
        return wanted < self.allowance and time.monotonic() < self._recount_at

    async def after_recount(self, connection: Connection, many_expired: bool) -> None:  # noqa: B027
        """About once a second, while the queue is being received from."""

    async def _room(self, connection: Connection, wanted: int) -> int:
        """How many more may go in flight. It is exact near the limit, and cheap far from it."""
        if self.has_allowance(wanted):
            return self.allowance
        now = self.clock.now()
        [(in_flight, many_expired)] = await connection.fetch(
            sql.messages.in_flight, self.queue.id, now, cutoff(self.queue, now)
        )
        await self.after_recount(connection, many_expired)
        room: int = self.options.max_in_flight - in_flight
        self.allowance = room // NODES_ASSUMED
        self._recount_at = time.monotonic() + RECOUNT_SECONDS
        return room

    async def _oldest_at(self, connection: Connection) -> Millis | None:
        after = 0
        for limit in _OLDEST_PAGES:
            for entry in await self.peek(connection, after, limit):
                if since := lifecycle.waiting_since(self.queue, entry):
                    return since
                after = entry.sequence
        return None
