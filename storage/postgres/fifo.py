"""The steps on a FIFO queue. Each holds the lock of its groups, so they run one at a time."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice, takewhile

from asyncpg import Record as Row

from fanq.core.runtime.clock import SECOND, Millis
from fanq.queues import lifecycle
from fanq.queues.expiry import Expired
from fanq.queues.message import Entry, Receipt
from fanq.queues.queue import Queue
from fanq.queues.store import GroupStatus
from fanq.storage.postgres import sql
from fanq.storage.postgres.attempts import AttemptsInStep
from fanq.storage.postgres.database import Connection, both_locks, groups_lock, sql_transaction
from fanq.storage.postgres.messages import cutoff, regroup
from fanq.storage.postgres.queue_steps import (
    NO_RECEIVE_LIMIT,
    ROUNDS_PER_LEASE,
    Change,
    LeaseRequest,
    QueueSteps,
    first_due,
)

_REDELAYED_PER_STEP = 500


class _NotHonoured(Exception):
    """Rolls back a delete."""


class FifoSteps(QueueSteps):
    async def take(
        self, connection: Connection, sizes: list[int], requests: list[LeaseRequest]
    ) -> list[list[Entry]]:
        queue, request, attempts = self.queue, first_due(requests), None
        target, receive_limit = request.dead_letters or (queue, NO_RECEIVE_LIMIT)
        moved: list[Entry] = []
        leased: dict[int, Row] = {}
        target_locks = both_locks(target.id) if request.dead_letters else ()
        async with sql_transaction(connection, groups_lock(queue.id), *target_locks):
            now = self.clock.now()
            if now >= request.deadline:
                return [[] for _ in sizes]
            expired = Expired(queue, now)
            if any(each.attempt for each in requests):
                attempts = AttemptsInStep(
                    self, [a.attempt for a in requests], now, now + request.visibility
                )
                await attempts.repeat(connection)
                sizes = attempts.sizes_left(sizes)
            for _ in range(ROUNDS_PER_LEASE):
                picks = await self._pick(connection, sizes, now, expired)
                picked = [row for pick in picks for row in pick]
                spent = [row for row in picked if row["receive_count"] >= receive_limit]
                if not spent:
                    leased = await self._hide(connection, picked, now, now + request.visibility)
                    break
                moved += await self.messages.move_dead_letters(
                    connection, queue, [row["sequence"] for row in spent], target, now
                )
                await regroup(connection, queue, (row["name"] for row in spent))
            rows = [[leased[row["sequence"]] for row in pick if leased] for pick in picks]
            if attempts:
                leases = [self.messages.entries(queue, each) for each in rows]
                answers = await attempts.record(connection, leases)
        self.announce_dead_letters(target, moved)
        self.messages.expiries.report(expired)
        if not attempts:  # decrypted only now, with the lock free
            leases = answers = [self.messages.entries(queue, each) for each in rows]
        if sum(map(len, leases)) < len(leased):
            async with sql_transaction(connection, groups_lock(queue.id)):
                read = chain.from_iterable(leases)
                await self.messages.discard_lost(connection, queue, leased.values(), read, now)
                wake_at = await regroup(connection, queue, (row["name"] for row in picked))
            self.wakeups.announce(queue, wake_at)
        return answers

    async def extend(
        self, connection: Connection, calls: list[Sequence[Change]]
    ) -> list[list[bool]]:
        async with sql_transaction(connection, groups_lock(self.queue.id)):
            leases, now = await self._leases(connection, [r for c in calls for r, _ in c])
            times: dict[int, Millis] = {}

            def extend_one(receipt: Receipt, visible_at: Millis) -> bool:
                sequence, receipt_count = receipt
                if not (row := leases.get(sequence)):
                    return False
                current = times.get(sequence, row["visible_at"])
                if honoured := lifecycle.holds_lease(
                    receipt_count, row["receive_count"], current, now
                ):
                    times[sequence] = visible_at
                return honoured

            outcomes = [[extend_one(*change) for change in changes] for changes in calls]
            await self.set_visible_at(connection, times)
            groups = (leases[sequence]["fifo_group"] for sequence in times)
            wake_at = await regroup(connection, self.queue, groups)
        self.wakeups.make_room(self.queue)
        self.wakeups.announce(self.queue, wake_at)
        return outcomes

    async def remove(
        self, connection: Connection, calls: list[Sequence[Receipt]]
    ) -> list[list[bool]]:
        """Nearly every receipt is honoured, so it deletes first, and starts again if one is not."""
        try:
            return await self._remove(connection, calls, delete_first=True)
        except _NotHonoured:
            return await self._remove(connection, calls, delete_first=False)

    async def _remove(
        self, connection: Connection, calls: list[Sequence[Receipt]], *, delete_first: bool
    ) -> list[list[bool]]:
        async with sql_transaction(connection, groups_lock(self.queue.id)):
            statement = sql.fifo.delete_leases if delete_first else sql.fifo.leases
            leases, now = await self._leases(connection, chain.from_iterable(calls), statement)
            removed: dict[int, str] = {}

            def remove_one(sequence: int, receipt_count: int) -> bool:
                if not (row := leases.get(sequence)):
                    return True
                if honoured := lifecycle.holds_lease(
                    receipt_count, row["receive_count"], row["visible_at"], now
                ):
                    removed[sequence] = row["fifo_group"]
                return honoured

            outcomes = [[remove_one(*receipt) for receipt in receipts] for receipts in calls]
            if delete_first and len(removed) < len(leases):
                raise _NotHonoured
            if not removed:
                await connection.execute(sql.messages.await_standby)
            elif not delete_first:
                await connection.execute(sql.messages.delete, self.queue.id, list(removed))
            wake_at = await regroup(connection, self.queue, removed.values())
        self.allowance += len(removed)  # each was in flight
        self.wakeups.make_room(self.queue)
        self.wakeups.announce(self.queue, wake_at)
        return outcomes

    async def groups(self, connection: Connection, after: str, limit: int) -> list[GroupStatus]:
        expired = Expired(self.queue, self.clock.now())
        async with sql_transaction(connection, groups_lock(self.queue.id)):
            await self.messages.expire(connection, expired)
        self.messages.expiries.report(expired)
        rows = await connection.fetch(sql.fifo.groups, self.queue.id, after, limit)
        return [
            GroupStatus(row["name"], row["size"], head)
            for row in rows
            for head in self.messages.entries(self.queue, [row])
        ]

    async def redelay(
        self, connection: Connection, old: Queue, queue: Queue, before: int
    ) -> int | None:
        """Apply a new delay to some messages that wait, newest first. Returns where to go on.

        The caller's transaction holds both of the queue's locks.
        """
        now = self.clock.now()
        since = now - max(old.delay, queue.delay) * SECOND
        rows = await connection.fetch(sql.fifo.newest, queue.id, before, _REDELAYED_PER_STEP)
        waiting = [row for row in reversed(rows) if not row["receive_count"]]
        times = {
            row["sequence"]: lifecycle.redelayed(queue, row["sent_at"], now) for row in waiting
        }
        moved = await self.set_visible_at(connection, times)
        were = [row["visible_at"] for row in waiting if row["sequence"] in moved]
        nows = [at for sequence, at in times.items() if sequence in moved]
        await connection.execute(sql.fifo.move_counts, queue.id, were, nows)
        await regroup(connection, queue, (row["fifo_group"] for row in waiting))
        more = len(rows) == _REDELAYED_PER_STEP and rows[-1]["sent_at"] >= since
        return rows[-1]["sequence"] if more else None

    async def _pick(
        self, connection: Connection, sizes: list[int], now: Millis, expired: Expired
    ) -> list[list[Row]]:
        """Each caller drains whole groups in turn, and no group goes to two."""
        queue = self.queue
        any_expired = await connection.fetchval(
            sql.fifo.catch_up, queue.id, now, cutoff(queue, now)
        )
        if any_expired:
            if not await self.messages.expire(connection, expired):
                return [[] for _ in sizes]
            await connection.execute(sql.fifo.catch_up, queue.id, now, cutoff(queue, now))
        # A caller's last group may bring nearly a whole run more than it can take.
        limit = sum(sizes) + len(sizes) * max(sizes)
        rows = await connection.fetch(sql.fifo.candidates, queue.id, now, max(sizes), limit)
        runs = (run for _, run in groupby(rows, key=lambda row: row["name"]))
        picks: list[list[Row]] = []
        for size in sizes:
            pick: list[Row] = []
            while len(pick) < size and (run := next(runs, None)):
                visible = takewhile(lambda row: row["visible_at"] <= now, run)
                pick += islice(visible, size - len(pick))
            picks.append(pick)
        return picks

    async def _hide(
        self, connection: Connection, picked: list[Row], now: Millis, until: Millis
    ) -> dict[int, Row]:
        if not picked:
            return {}
        sequences = [row["sequence"] for row in picked]
        names = list(dict.fromkeys(row["name"] for row in picked))
        rows = await connection.fetch(sql.fifo.lease, self.queue.id, sequences, now, until, names)
        return {row["sequence"]: row for row in rows}

    async def _leases(
        self, connection: Connection, receipts: Iterable[Receipt], statement: str = sql.fifo.leases
    ) -> tuple[dict[int, Row], Millis]:
        now = self.clock.now()
        sequences = [sequence for sequence, _ in receipts]
        rows = await connection.fetch(statement, self.queue.id, sequences, cutoff(self.queue, now))
        return {row["sequence"]: row for row in rows}, now
