"""What the steps on a standard and on a FIFO queue have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fanq.core.clock import NEVER, Clock, Millis
from fanq.queues import lifecycle
from fanq.queues.message import Entry, Receipt
from fanq.queues.queue import Queue
from fanq.queues.store import Counts, DeadLetters, TooManyInFlight
from fanq.storage.options import StoreOptions
from fanq.storage.postgres import sql
from fanq.storage.postgres.database import Connection
from fanq.storage.postgres.messages import Messages, cutoff
from fanq.storage.postgres.wakeups import Wakeups

Change: TypeAlias = tuple[Receipt, Millis]

NO_RECEIVE_LIMIT = 2**31 - 1
ROUNDS_PER_LEASE = 100
"""A lease that keeps meeting dead letters settles for what it has, rather than time out."""

_RECOUNT_SECONDS = 1.0
_NODES_ASSUMED = 8
"""Between counts, a node takes only its share of the room below the limit of messages in flight."""
_OLDEST_PAGES = (1, 20, 200)


class Ask(NamedTuple):
    """One lease. Those that share a step differ only in their size."""

    size: int
    visibility: Millis
    dead_letters: DeadLetters | None


@dataclass
class Tools:
    messages: Messages
    wakeups: Wakeups
    clock: Clock
    options: StoreOptions


class Backlog(ABC):
    """One queue as this node serves it. What it remembers is a cache, and safe to lose."""

    def __init__(self, queue: Queue, tools: Tools) -> None:
        self.queue = queue
        self.messages = tools.messages
        self.wakeups = tools.wakeups
        self.clock = tools.clock
        self.options = tools.options
        self._allowance = 0
        self._recount_at = 0.0

    async def lease(self, connection: Connection, asks: list[Ask]) -> list[list[Entry] | Exception]:
        wanted = sum(ask.size for ask in asks)
        room = await self._room(connection, wanted)
        sizes = []
        for ask in asks:
            if room > 0:
                sizes.append(min(ask.size, room))
                room -= sizes[-1]
        leases = await self.take(connection, sizes, asks[-1]) if sizes else []
        self._allowance -= sum(map(len, leases))
        filled = sum(0 < size == len(lease) for size, lease in zip(sizes, leases, strict=True))
        until = next((lease[0].visible_at for lease in leases if lease), None)
        if len(sizes) < len(asks):
            self.wakeups.hold_back(self.queue)
        self.wakeups.after_lease(self.queue, filled, until)
        return [*leases, *(TooManyInFlight() for _ in asks[len(sizes) :])]

    @abstractmethod
    async def take(self, connection: Connection, sizes: list[int], ask: Ask) -> list[list[Entry]]:
        """Lease up to so many messages for each caller."""

    @abstractmethod
    async def extend(
        self, connection: Connection, calls: list[Sequence[Change]]
    ) -> list[list[bool]]: ...

    @abstractmethod
    async def remove(
        self, connection: Connection, calls: list[Sequence[Receipt]]
    ) -> list[list[bool]]: ...

    async def count(self, connection: Connection) -> Counts:
        now = self.clock.now()
        [(total, in_flight, delayed, groups, visible_at, sent_at)] = await connection.fetch(
            sql.messages.count, self.queue.id, now, cutoff(self.queue, now)
        )
        oldest_at = await self._oldest_at(connection) if total else None
        counts = Counts(total - in_flight - delayed, in_flight, delayed, oldest_at, groups)
        if sent_at is not None:
            counts.changes_at = min(lifecycle.expires_at(self.queue, sent_at), visible_at or NEVER)
        return counts

    async def peek(self, connection: Connection, after: int, limit: int) -> list[Entry]:
        rows = await connection.fetch(sql.messages.peek, self.queue.id, after, self.cutoff(), limit)
        return [self.messages.entry(row) for row in rows]

    async def fetch(self, connection: Connection, sequences: Sequence[int]) -> list[Entry]:
        rows = await connection.fetch(sql.messages.fetch, self.queue.id, sequences, self.cutoff())
        found = {row["sequence"]: row for row in rows}
        return [self.messages.entry(found[s]) for s in sequences if s in found]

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

    def announce_dead_letters(self, target: Queue, letters: list[Entry]) -> None:
        if letters:
            self.wakeups.announce(target, lifecycle.AT_ONCE)
            self.messages.tell_taps(target, letters)

    async def _room(self, connection: Connection, wanted: int) -> int:
        """How many more may go in flight. It is exact near the limit, and cheap far from it."""
        if wanted < self._allowance and time.monotonic() < self._recount_at:
            return self._allowance
        now = self.clock.now()
        in_flight: int = await connection.fetchval(
            sql.messages.in_flight, self.queue.id, now, cutoff(self.queue, now)
        )
        room = self.options.max_in_flight - in_flight
        self._allowance = room // _NODES_ASSUMED
        self._recount_at = time.monotonic() + _RECOUNT_SECONDS
        return room

    async def _oldest_at(self, connection: Connection) -> Millis | None:
        after = 0
        for limit in _OLDEST_PAGES:
            for entry in await self.peek(connection, after, limit):
                if since := lifecycle.waiting_since(self.queue, entry):
                    return since
                after = entry.sequence
        return None
