"""The steps on a standard queue. Nodes work side by side, and skip one another's locked rows."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from operator import attrgetter

from asyncpg import Record as Row

from fanq.core.runtime.clock import Millis
from fanq.queues.message import Entry, Message
from fanq.queues.queue import Queue
from fanq.storage.postgres import sql
from fanq.storage.postgres.counting import PartialCounts
from fanq.storage.postgres.database import Connection, sql_transaction
from fanq.storage.postgres.messages import cutoff, total_size
from fanq.storage.postgres.queue_steps import (
    ROUNDS_PER_LEASE,
    Change,
    LeaseRequest,
    QueueSteps,
    StepContext,
    first_due,
)
from fanq.storage.postgres.tenants import UNGROUPED, TenantScheduler

_CURSOR_SECONDS = 0.25
_FLOOR_SECONDS = 60.0


class LeaseProgress:
    """What one lease step has taken so far, over its rounds."""

    def __init__(self, wanted: int, request: LeaseRequest) -> None:
        self.request = request
        self.missing = wanted
        self.entries: list[Entry] = []
        self.drained: set[str] = set()
        """Tenants that had less than their share."""
        self.met_dead_letters = False
        self.rounds = 0

    def wants_more(self) -> bool:
        return self.missing > 0 and self.rounds < ROUNDS_PER_LEASE

    def split(self, sizes: list[int]) -> list[list[Entry]]:
        entries = iter(self.entries)
        return [list(islice(entries, size)) for size in sizes]


class StandardSteps(QueueSteps):
    def __init__(self, queue: Queue, context: StepContext) -> None:
        super().__init__(queue, context)
        self._tenants = TenantScheduler()
        self._scheduling = asyncio.Lock()
        self._has_groups = False
        # While there is a backlog, a lease begins where the last one ended, past the dead rows.
        # A lower sequence may commit late, so the bookmark is short-lived.
        self._cursor = 0
        self._cursor_expires = 0.0
        self.floor = 0
        """After a mass expiry, a lease begins here at the earliest, past the expired rows."""
        self._floor_cutoff = 0
        self._floor_expires = 0.0
        self.is_plain = True
        """False from when a joint lease passes over this queue, until the next recount."""

    async def enqueue(
        self, connection: Connection, calls: list[Sequence[Message]]
    ) -> list[Exception | None]:
        if refusal := await self.messages.room.refusal(connection):
            return [self.options.refuse(refusal) for _ in calls]
        queue, sent = self.queue, list(chain.from_iterable(calls))
        with self.messages.room.adding(total_size(sent)):
            self.wakeups.announce(queue, await self.messages.add_new(connection, queue, sent))
        self.messages.report_arrivals(queue, sent)
        return [None] * len(calls)

    async def take(
        self, connection: Connection, sizes: list[int], requests: list[LeaseRequest]
    ) -> list[list[Entry]]:
        progress = LeaseProgress(sum(sizes), first_due(requests))
        if not self._has_groups:
            await self._take_oldest(connection, progress)
        if self._has_groups and progress.wants_more():
            async with self._scheduling:
                await self._take_fairly(connection, progress)
        return progress.split(sizes)

    def may_lease_jointly(self, count: int) -> bool:
        return self.is_plain and not self._has_groups and self.has_allowance(count)

    async def after_recount(self, connection: Connection, many_expired: bool) -> None:
        self.is_plain = True
        moment, expired = time.monotonic(), self.cutoff()
        if not many_expired or moment > self._floor_expires or expired < self._floor_cutoff:
            self.floor, self._floor_expires = 0, moment + _FLOOR_SECONDS
        if many_expired:
            floor = await connection.fetchval(
                sql.standard.floor, self.queue.id, self.floor, expired
            )
            self.floor, self._floor_cutoff = floor or self.floor, expired

    def take_cursor(self) -> int:
        """The sequence at which a lease of messages with no group begins."""
        if (moment := time.monotonic()) > self._cursor_expires:
            self._cursor, self._cursor_expires = 0, moment + _CURSOR_SECONDS
        start, self._cursor = self._cursor, 0
        return max(start, self.floor)

    def keep_cursor(self, progress: LeaseProgress) -> None:
        if progress.entries and not progress.missing:
            self._cursor = progress.entries[-1].sequence

    async def add_leased(
        self, connection: Connection, progress: LeaseProgress, rows: list[Row], now: Millis
    ) -> bool:
        """Add one round's rows to the progress, and return whether any was lost to damage."""
        entries = self.messages.entries(self.queue, rows)
        progress.entries += sorted(entries, key=attrgetter("sequence"))
        progress.missing -= len(entries)
        progress.rounds += 1
        if lost_some := len(entries) < len(rows):
            await self.messages.discard_lost(connection, self.queue, rows, entries, now)
        return lost_some

    async def extend(
        self, connection: Connection, calls: list[Sequence[Change]]
    ) -> list[list[bool]]:
        times = {sequence: at for changes in calls for (sequence, _), at in changes}
        found = await self.set_visible_at(connection, times)
        self.wakeups.make_room(self.queue)
        self.wakeups.announce(self.queue, min((times[s] for s in found), default=None))
        return [[sequence in found for (sequence, _), _ in changes] for changes in calls]

    def needs_more_than(self, basic: PartialCounts) -> bool:
        return basic.lacks_oldest or basic.has_tenants_in_flight or bool(self._tenants.noisy)

    async def complete(self, connection: Connection, basic: PartialCounts) -> None:
        await super().complete(connection, basic)
        async with self._scheduling:
            await self._tenants.describe(connection, self.queue, self.clock.now(), basic.counts)

    async def _take_oldest(self, connection: Connection, progress: LeaseProgress) -> None:
        start = self.take_cursor()
        while True:
            await self._round(connection, progress, {UNGROUPED: progress.missing}, start=start)
            if (
                self._has_groups
                or not progress.wants_more()
                or not (start > self.floor or progress.met_dead_letters)
            ):
                break
            start = self.floor
        self.keep_cursor(progress)

    async def _take_fairly(self, connection: Connection, progress: LeaseProgress) -> None:
        tenants, now = self._tenants, self.clock.now()
        await tenants.recount_if_due(connection, self.queue, now)
        while progress.wants_more():
            shares = await tenants.quiet_shares(
                connection, self.queue, now, progress.missing, progress.drained, self.floor
            )
            await self._round(connection, progress, shares, passing_over=tenants.noisy)
            if not shares and not progress.met_dead_letters:
                break
        while progress.wants_more() and tenants.noisy:
            shares = tenants.noisy_shares(progress.missing, progress.drained)
            await self._round(connection, progress, shares)
            if not shares and not progress.met_dead_letters:
                break

    async def _round(
        self,
        connection: Connection,
        progress: LeaseProgress,
        shares: dict[str, int],
        *,
        passing_over: Iterable[str] = (),
        start: int = 0,
    ) -> None:
        """Take what is due, and each tenant's share of what is fresh."""
        queue, now = self.queue, self.clock.now()
        _, visibility, dead_letters, _, deadline = progress.request
        if now >= deadline:
            progress.rounds = ROUNDS_PER_LEASE
            return
        rows = await connection.fetch(
            sql.standard.lease,
            queue.id,
            progress.missing,
            list(passing_over),
            [entry.sequence for entry in progress.entries],  # with no visibility they are due again
            list(shares),
            list(shares.values()),
            max(start, self.floor),
            now,
            now + visibility,
            cutoff(queue, now),
            progress.request.receive_limit,
        )
        leased = [row for row in rows if row[0]]
        others = {row[1]: row[5] for row in rows if not row[0]}
        self._has_groups = others.pop(0) is not None or bool(self._tenants.noisy)
        lost_some = await self.add_leased(connection, progress, leased, now)
        progress.met_dead_letters = bool(others) or lost_some  # another round makes up for both
        if dead_letters and others:
            target = dead_letters[0]
            async with sql_transaction(connection):
                moved = await self.messages.move_dead_letters(
                    connection, queue, list(others), target, now
                )
            self.announce_dead_letters(target, moved)
        if self._has_groups:
            served = Counter(row[5] for row in leased)
            self._tenants.note_leased(served, now)
            if not others and start <= self.floor:
                progress.drained.update(name for name in shares if served[name] < shares[name])
