"""Counts queues. Those that are asked for together, as by the console, share one statement."""

from dataclasses import dataclass
from typing import NamedTuple

from asyncpg import Record as Row

from fanq.core.runtime.clock import NEVER, Clock
from fanq.queues import errors, lifecycle
from fanq.queues.queue import Queue
from fanq.queues.store import Counts
from fanq.storage.postgres import sql
from fanq.storage.postgres.batches import MESSAGE_WEIGHT
from fanq.storage.postgres.database import Connection
from fanq.storage.postgres.messages import Messages, cutoff


class PartialCounts(NamedTuple):
    """What the shared statement tells of a queue. `QueueSteps.complete` finds out the rest."""

    counts: Counts
    lacks_oldest: bool
    """The first message is large, or is one that the queue's age passes over."""
    has_tenants_in_flight: bool


@dataclass(eq=False)
class Counting:
    messages: Messages
    clock: Clock

    async def step(
        self, connection: Connection, calls: list[Queue]
    ) -> list[PartialCounts | Exception]:
        now = self.clock.now()
        cutoffs = {queue.id: cutoff(queue, now) for queue in calls}
        rows = await connection.fetch(
            sql.messages.count, list(cutoffs), list(cutoffs.values()), now, MESSAGE_WEIGHT
        )
        found = {row["id"]: row for row in rows}
        return [
            self._partial_counts(queue, found[queue.id])
            if queue.id in found
            else errors.no_such_queue()
            for queue in calls
        ]

    def _partial_counts(self, queue: Queue, row: Row) -> PartialCounts:
        total, in_flight = row["total"], row["in_flight"]
        # A node whose clock is a moment ahead may have leased what is still delayed by this one.
        delayed = min(row["delayed"], total - in_flight)
        counts = Counts(total - in_flight - delayed, in_flight, delayed, None, row["groups"])
        if row["data"] and (first := self.messages.own_part(queue, row)):
            counts.oldest_at = lifecycle.waiting_since(queue, first)
        if row["first_sent_at"] is not None:
            expiry = lifecycle.expires_at(queue, row["first_sent_at"])
            counts.changes_at = min(expiry, row["first_visible_at"] or NEVER)
        return PartialCounts(counts, total > 0 and counts.oldest_at is None, row["tenants"] > 0)
