"""Sends to FIFO queues, publishes and moves: the steps that need a transaction.

The SQL transaction holds the lock of every FIFO queue in it, and of the owner of every dedup entry
and swap. So sequences are drawn in the order of commits, and two nodes cannot both miss a duplicate
or both replace the same value. The locks of the FIFO queues' groups are taken as late as possible,
since leases and deletes wait for those.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

from fanq.core.runtime.catalog import StaleCatalog
from fanq.core.runtime.clock import Millis
from fanq.core.runtime.records import Record
from fanq.queues import lifecycle
from fanq.queues.dedup import DedupEntry
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.store import IN_FULL, CommitResult, OutOfOrder, Transaction
from fanq.storage.postgres import sql
from fanq.storage.postgres.database import Connection, groups_lock, sql_transaction, taking_locks
from fanq.storage.postgres.dedup import DedupKey
from fanq.storage.postgres.messages import (
    UNNUMBERED,
    cutoff,
    index_arrivals,
    new_entry,
    regroup,
)
from fanq.storage.postgres.queue_steps import StepContext
from fanq.storage.postgres.records import PostgresRecords


class CommitRequest(NamedTuple):
    """One call. Those that share a step were planned with the same catalog version, or none."""

    transactions: Sequence[Transaction]
    planned_at: int | None


class TransactionOutcome(NamedTuple):
    result: CommitResult
    delivery_dedups: list[DedupEntry]
    """One for each delivery to a FIFO queue."""


@dataclass
class PendingWrites:
    """What a step is going to write, worked out transaction by transaction."""

    known_dedups: dict[DedupKey, DedupEntry]
    sources: set[int]
    """The sequences of the source entries that were there."""
    sequences: list[int]
    """For FIFO deliveries, last first."""
    compared: dict[tuple[str, str], bytes | None]
    """The values of the records that swaps compare."""
    records: list[Record] = field(default_factory=list)
    dedups: list[DedupEntry] = field(default_factory=list)
    entries: defaultdict[int, list[Entry]] = field(default_factory=lambda: defaultdict(list))

    def check_order(self, transactions: Sequence[Transaction]) -> bool:
        """False, with nothing noted, if the `order` of any is out of date."""
        orders = [transaction.order for transaction in transactions if transaction.order]
        for order in orders:
            last = self.known_dedups.get((order.owner, order.key))
            if last and last.sequence > order.sequence:
                return False
        self.known_dedups.update(((order.owner, order.key), order) for order in orders)
        self.dedups += orders
        return True

    def add(self, transaction: Transaction) -> TransactionOutcome:
        if transaction.source:
            if transaction.source[1] not in self.sources:
                return TransactionOutcome(CommitResult(source_gone=True), [])
            self.sources.remove(transaction.source[1])
        elif swap := transaction.swap:
            if not swap.applies_to(self.compared):
                return TransactionOutcome(CommitResult(source_gone=True), [])
            self.records += swap.writes
        if transaction.dedup and (earlier := self._repeated(transaction.dedup)):
            return TransactionOutcome(CommitResult(repeated=earlier), [])
        delivery_dedups, duplicates = [], {}
        for position, (queue, message) in enumerate(transaction.deliveries):
            sequence = UNNUMBERED
            if queue.fifo:
                sequence = self.sequences.pop()
                dedup = lifecycle.dedup_entry(queue, message, sequence)
                earlier = self._repeated(dedup)
                delivery_dedups.append(earlier or dedup)
                if earlier:
                    duplicates[position] = earlier
                    continue
            self.entries[queue.id].append(new_entry(queue, message, sequence))
        self.records += transaction.records
        return TransactionOutcome(
            CommitResult(duplicates=duplicates) if duplicates else IN_FULL, delivery_dedups
        )

    def _repeated(self, dedup: DedupEntry) -> DedupEntry | None:
        """The dedup entry that this one repeats. If there is none, this one is kept."""
        if earlier := self.known_dedups.get((dedup.owner, dedup.key)):
            # Written again, so that the commit waits for the standby, which may not have it yet.
            self.dedups.append(earlier)
            return earlier
        self.known_dedups[dedup.owner, dedup.key] = dedup
        self.dedups.append(dedup)
        return None


class TransactionSteps:
    def __init__(self, context: StepContext, records: PostgresRecords) -> None:
        self.messages, self.dedups, self.wakeups, self.clock, self.options = context
        self.records = records

    async def step(
        self, connection: Connection, requests: list[CommitRequest]
    ) -> list[list[TransactionOutcome] | Exception]:
        refusal = await self.messages.room.refusal(connection) or ""
        refused = [
            refusal and any(each.takes_room for each in request.transactions)
            for request in requests
        ]
        accepted = [
            request.transactions
            for request, is_refused in zip(requests, refused, strict=True)
            if not is_refused
        ]
        size = sum(m.size for call in accepted for each in call for _, m in each.deliveries)
        with self.messages.room.adding(size):
            outcomes = iter(await self._commit(connection, accepted, requests[0].planned_at))
        return [self.options.refuse(refusal) if each else next(outcomes) for each in refused]

    async def _commit(
        self, connection: Connection, calls: list[Sequence[Transaction]], planned_at: int | None
    ) -> list[list[TransactionOutcome] | Exception]:
        transactions = [transaction for call in calls for transaction in call]
        queues = {
            queue.id: queue for transaction in transactions for queue, _ in transaction.deliveries
        }
        queues |= {each.source[0].id: each.source[0] for each in transactions if each.source}
        dedups = [dedup for each in transactions for dedup in (each.dedup, each.order) if dedup]
        locks = [dedup.owner for dedup in dedups] + [q.id for q in queues.values() if q.fifo]
        swaps = [each.swap for each in transactions if each.swap]
        locks += [swap.owner for swap in swaps]
        fifo_dedups = [
            lifecycle.dedup_entry(queue, message, UNNUMBERED)
            for transaction in transactions
            for queue, message in transaction.deliveries
            if queue.fifo
        ]
        wake_at: list[tuple[Queue, Millis | None]] = []
        async with sql_transaction(connection, *locks):
            [(version, sequences)] = await connection.fetch(sql.messages.prepare, len(fifo_dedups))
            if planned_at not in (None, version):
                raise StaleCatalog
            known = await self.dedups.read(
                connection, [(m.owner, m.key) for m in dedups + fifo_dedups]
            )
            read = [key for each in swaps for key in each.reads]
            compared = await self.records.values_now(connection, read)
            writes = PendingWrites(known, set(), sequences[::-1], compared)
            in_order = [writes.check_order(call) for call in calls]
            transactions = [
                transaction for call in compress(calls, in_order) for transaction in call
            ]
            sources = _sources(transactions)
            if any(queues[queue_id].fifo for queue_id in sources):
                await _lock_groups(connection, queues.values())
            for queue_id, wanted in sources.items():
                queue = queues[queue_id]
                rows = await connection.fetch(
                    sql.messages.take_sources, queue_id, wanted, cutoff(queue, self.clock.now())
                )
                writes.sources.update(sequence for sequence, _ in rows)
                if queue.fifo:
                    wake_at.append((queue, await regroup(connection, queue, (g for _, g in rows))))

            outcomes: list[list[TransactionOutcome] | Exception] = [
                [writes.add(transaction) for transaction in call] if is_in_order else OutOfOrder()
                for call, is_in_order in zip(calls, in_order, strict=True)
            ]

            arriving = [(queues[queue_id], entries) for queue_id, entries in writes.entries.items()]
            await self.messages.insert(connection, [(q, e) for q, run in arriving for e in run])
            await self.dedups.write(connection, writes.dedups)
            await self.records.write(connection, writes.records)
            await _lock_groups(connection, (queue for queue, _ in arriving))
            for queue, entries in arriving:
                wake_at.append((queue, await index_arrivals(connection, queue, entries)))
        for queue, visible_at in wake_at:
            self.wakeups.announce(queue, visible_at)
        for queue, entries in arriving:
            self.messages.report_arrivals(queue, [entry.message for entry in entries])
        return outcomes


async def _lock_groups(connection: Connection, queues: Iterable[Queue]) -> None:
    if locks := [groups_lock(queue.id) for queue in queues if queue.fifo]:
        await connection.execute(taking_locks(*locks))


def _sources(transactions: list[Transaction]) -> dict[int, list[int]]:
    sequences = defaultdict(list)
    for transaction in transactions:
        if transaction.source:
            sequences[transaction.source[0].id].append(transaction.source[1])
    return sequences
