"""The store port on PostgreSQL. Each method hands its request to a step and awaits the answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from fanq.core.api.errors import ApiError, SetupError, StoreUnavailable
from fanq.core.runtime.catalog import Edit, StaleCatalog
from fanq.core.runtime.clock import NEVER, Clock, Millis
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.log import log
from fanq.core.runtime.ports import StoreUsage
from fanq.queues import errors
from fanq.queues.attempts import ReceiveAttempt
from fanq.queues.dedup import DedupEntry
from fanq.queues.message import Entry, Message, Receipt
from fanq.queues.queue import Queue
from fanq.queues.store import CommitResult, Counts, DeadLetters, GroupStatus, Transaction
from fanq.storage.cipher import Cipher
from fanq.storage.damaged_rows import RowReader
from fanq.storage.options import StoreOptions
from fanq.storage.postgres import joint_steps, room, schema, sql, upkeep
from fanq.storage.postgres.batches import MESSAGE_WEIGHT
from fanq.storage.postgres.catalog import SharedCatalog
from fanq.storage.postgres.claims import Claims
from fanq.storage.postgres.counting import Counting
from fanq.storage.postgres.database import (
    Connection,
    PostgresDatabase,
    both_locks,
    sql_transaction,
)
from fanq.storage.postgres.dedup import DedupRows
from fanq.storage.postgres.fifo import FifoSteps
from fanq.storage.postgres.hosts import FAILURES, Hosts, describe
from fanq.storage.postgres.messages import Messages, weight
from fanq.storage.postgres.queue_steps import Change, LeaseRequest, QueueSteps, StepContext
from fanq.storage.postgres.records import PostgresRecords
from fanq.storage.postgres.redefinitions import Redefinitions
from fanq.storage.postgres.session import NodeSession
from fanq.storage.postgres.standard import StandardSteps
from fanq.storage.postgres.transactions import CommitRequest, TransactionSteps
from fanq.storage.postgres.wakeups import Wakeups

_RESTART_SECONDS = 0.5


class PostgresStore:
    def __init__(
        self, database: PostgresDatabase, cipher: Cipher, clock: Clock, options: StoreOptions
    ) -> None:
        has_work = asyncio.Event()
        self.options = options
        self.damage = options.damage
        self._database = database
        self._cipher = cipher
        reader = RowReader(
            cipher, options.damage, lambda: ((row.id, row.key) for row in self.catalog.rows())
        )
        self._shared_catalog = SharedCatalog(database, reader)
        self.catalog = self._shared_catalog.copy
        self.records = PostgresRecords(database, reader, clock)
        self._room = room.PostgresCapacity(database, options)
        self._messages = Messages(reader, clock, options, self._room)
        self.arrival_listeners = self._messages.arrival_listeners
        self.dead_letter_listeners = self._messages.dead_letter_listeners
        self.expiries = options.expiries
        self._dedups = DedupRows(database, reader, clock)
        self._counting = Counting(self._messages, clock)
        self._claims = Claims(has_work)
        self._wakeups = Wakeups(database, self.catalog, clock, has_work)
        self._session = NodeSession(
            database, self._shared_catalog, self._wakeups, self._claims, clock, has_work
        )
        self._context = StepContext(self._messages, self._dedups, self._wakeups, clock, options)
        self._transactions = TransactionSteps(self._context, self.records)
        self.upkeep = upkeep.Upkeep(
            database, self._shared_catalog, self._claims, self._messages, clock
        )
        self._queue_steps: dict[int, QueueSteps] = {}
        self._queues = self.catalog.all(Queue)
        self._tasks: list[asyncio.Task[None]] = []
        self.catalog.watch(Queue, self._queue_changed)

    @classmethod
    async def open(
        cls,
        url: str,
        key_file: Path | None,
        clock: Clock,
        options: StoreOptions,
        *,
        alone: bool = False,
    ) -> Self:
        """With `alone`, refuse a store that is in use, and keep nodes out of it until `close`."""
        if key_file is None:
            raise SetupError(
                "A PostgreSQL store needs --key-file, with the same key on every node."
            )
        hosts = Hosts(url)
        try:
            async with hosts.primary() as connection:
                schema_id, cipher = await schema.prepare(connection, key_file, options.damage)
            store = cls(
                PostgresDatabase(hosts, schema_id, options, alone=alone), cipher, clock, options
            )
            await store._start()
        except (*FAILURES, StoreUnavailable) as error:
            raise SetupError(f"Cannot open the PostgreSQL store: {describe(error)}") from None
        return store

    async def _start(self) -> None:
        try:
            await self._session.begin()
        except BaseException:
            await self._database.close()
            raise
        work: list[Callable[[], Awaitable[None]]] = [self._session.keep, self._wakeups.keep_looking]
        if not self._database.alone:
            work.append(self._room.keep_watching)
            work.append(partial(self.upkeep.repeat, self._room.tend, room.TEND_SECONDS))
            work.append(partial(self.upkeep.repeat, self.upkeep.sweep, upkeep.SWEEP_SECONDS))
            work.append(partial(self.upkeep.repeat, self.upkeep.vacuum, upkeep.VACUUM_SECONDS))
        self._tasks = [asyncio.create_task(_restart_on_failure(each)) for each in work]

    # Definitions

    @asynccontextmanager
    async def edit_catalog(self) -> AsyncIterator[Edit]:
        async with self._shared_catalog.edit() as (edit, connection):
            yield edit
            changes = Redefinitions(edit, self._queues, self._steps_for)
            await changes.expire(self.upkeep)
            await changes.redelay_with_edit(connection)
        await changes.finish(self._database)

    async def refresh_catalog(self) -> None:
        await self._shared_catalog.refresh()

    # Messages

    async def enqueue(
        self, queue: Queue, messages: Sequence[Message], reply: HeldReply | None = None
    ) -> Sequence[DedupEntry]:
        steps = self._steps_for(queue)
        if isinstance(steps, StandardSteps):
            added = self._database.submit(
                steps.enqueue, messages, weight(messages), outcome_key=reply and steps
            )
            if reply:
                reply.synced = added
            else:
                await added
            return ()
        request = CommitRequest(
            [Transaction([(steps.queue, message) for message in messages])], None
        )
        [outcome] = await self._database.submit(
            self._transactions.step, request, weight(messages), batch_key=(queue.id,)
        )
        return outcome.delivery_dedups

    async def commit(
        self, transactions: Sequence[Transaction], planned_at: int, reply: HeldReply | None = None
    ) -> list[CommitResult]:
        if planned_at != self.catalog.version:
            raise StaleCatalog
        # A queue that is gone would fail the others' transactions too, if it were found out later.
        for transaction in transactions:
            for queue, _ in (*transaction.deliveries, *filter(None, [transaction.source])):
                if not self._is_defined(queue):
                    raise errors.no_such_queue()
        size = weight(
            [message for transaction in transactions for _, message in transaction.deliveries]
        )
        try:
            outcomes = await self._database.submit(
                self._transactions.step,
                CommitRequest(transactions, planned_at),
                MESSAGE_WEIGHT + size,
                batch_key=planned_at,
            )
        except (StaleCatalog, ApiError) as error:
            if isinstance(error, ApiError) and not _is_no_such_queue(error):
                raise
            await self.refresh_catalog()
            raise StaleCatalog from None
        return [outcome.result for outcome in outcomes]

    async def next_sequence(self) -> int:
        return await self._database.submit(_new_sequences, None, weight=0)

    async def lease(
        self,
        queue: Queue,
        count: int,
        visibility: Millis,
        dead_letters: DeadLetters | None,
        attempt: ReceiveAttempt | None = None,
        reply: HeldReply | None = None,
        deadline: Millis = NEVER,
    ) -> list[Entry]:
        request = LeaseRequest(count, visibility, dead_letters, attempt, deadline)
        alike = visibility, deadline == NEVER
        try:
            steps = self._steps_for(queue)
            size = count * steps.message_weight
            if isinstance(steps, StandardSteps) and steps.may_lease_jointly(count):
                entries = await self._database.submit(
                    joint_steps.lease,
                    (steps, request),
                    size,
                    batch_key=(alike, request.receive_limit),
                    only_if_awaited=True,
                )
                if entries is not None:
                    return entries
            return await self._database.submit(
                steps.lease,
                request,
                size,
                batch_key=(alike, dead_letters and (dead_letters[0].id, dead_letters[1])),
                only_if_awaited=True,
            )
        except ApiError as error:
            if not (dead_letters and _is_no_such_queue(error)):
                raise
        # What another node has just deleted may be the dead-letter queue, and not this one.
        return await self.lease(queue, count, visibility, None, attempt, deadline=deadline)

    async def wait(self, queue: Queue, seconds: float | None) -> bool:
        return await self._wakeups.wait(self._steps_for(queue).queue, seconds)

    async def until_synced(self, queue: Queue) -> None:
        """A step sees only what is committed."""

    async def extend(self, queue: Queue, changes: Sequence[Change]) -> list[bool]:
        step = self._steps_for(queue).extend
        return await self._database.submit(step, changes, len(changes) * MESSAGE_WEIGHT)

    async def renew(self, queue: Queue, changes: Sequence[Change]) -> list[bool]:
        step = self._steps_for(queue).renew
        return await self._database.submit(step, changes, len(changes) * MESSAGE_WEIGHT)

    async def remove(
        self, queue: Queue, receipts: Sequence[Receipt], reply: HeldReply | None = None
    ) -> list[bool]:
        steps, size = self._steps_for(queue), len(receipts) * MESSAGE_WEIGHT
        if type(steps) is FifoSteps:
            return await self._database.submit(steps.remove, receipts, size)
        removed = self._database.submit(
            joint_steps.remove, (steps, receipts), size, outcome_key=reply and steps
        )
        if reply:
            reply.synced = removed
        else:
            await removed
        return [True] * len(receipts)

    async def fetch(self, queue: Queue, sequences: Sequence[int]) -> list[Entry]:
        return await self._database.run(partial(self._steps_for(queue).fetch, sequences=sequences))

    # Dedup entries

    async def put_dedups(self, dedups: Sequence[DedupEntry]) -> None:
        await self._dedups.put_dedups(dedups)

    async def get_dedup(self, owner: int, key: str) -> DedupEntry | None:
        return await self._dedups.get_dedup(owner, key)

    # Whole queues

    async def count(self, queue: Queue) -> Counts:
        steps = self._steps_for(queue)
        basic = await self._database.submit(self._counting.step, steps.queue)
        if steps.needs_more_than(basic):
            await self._database.run(partial(steps.complete, basic=basic))
        return basic.counts

    async def peek(self, queue: Queue, after: int, limit: int) -> list[Entry]:
        return await self._database.run(
            partial(self._steps_for(queue).peek, after=after, limit=limit)
        )

    async def groups(self, queue: Queue, after: str, limit: int) -> list[GroupStatus]:
        steps = self._steps_for(queue)
        if not isinstance(steps, FifoSteps):
            return []
        return await self._database.run(partial(steps.groups, after=after, limit=limit))

    async def purge(self, queue: Queue) -> None:
        async def step(connection: Connection) -> None:
            async with sql_transaction(connection, *both_locks(queue.id)):
                if not await connection.fetchval(sql.messages.purge, queue.id):
                    raise errors.no_such_queue()

        # What has expired since the last sweep is counted and traced as expired, not as purged.
        with suppress(StoreUnavailable):  # a full disk may refuse this and still allow the purge
            await self.upkeep.expire_as_of(queue, self.upkeep.clock.now())
        await self._database.run(step)
        self._wakeups.make_room(queue)

    # Backups

    async def list_dedups(self, owner: int) -> list[DedupEntry]:
        return await self._dedups.of(owner)

    async def restore(self, queue: Queue, entries: Sequence[Entry]) -> None:
        async def step(connection: Connection) -> Millis | None:
            async with sql_transaction(connection, *both_locks(queue.id)):
                await connection.execute(sql.messages.skip_sequences, entries[-1].sequence)
                return await self._messages.add(connection, queue, entries)

        if entries:
            self._wakeups.announce(queue, await self._database.run(step))

    async def skip_sequences(self, through: int) -> None:
        await self._database.fetch(sql.messages.skip_sequences, through)

    # Room

    def check_room(self, size: int) -> None:
        self._room.admit()

    def refusal(self) -> str | None:
        return self.options.refusal

    async def usage(self) -> StoreUsage:
        return await self._room.usage()

    async def compact(self) -> None:
        await self.upkeep.sweep()
        await self._room.compact()

    # The node

    async def run_alone(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        async def informed() -> None:
            await self.refresh_catalog()  # the last owner may have finished the work, and said so
            await job()

        await self._claims.run_alone(name, informed)

    async def until_idle(self) -> bool:
        return (
            await self._claims.until_settled()
            or await self._shared_catalog.until_refreshed()
            or await self._wakeups.until_looked()
        )

    def secret(self, purpose: str) -> bytes:
        return self._cipher.secret(purpose)

    async def rotate_key(self, master_key: bytes) -> None:
        await self._database.fetch(sql.node.rewrap_key, self._cipher.wrap(master_key))

    def time_commits(self, observe: Callable[[float], object]) -> None:
        self.options.on_commit = observe

    def is_healthy(self) -> bool:
        return self._session.can_commit()

    def release_waiters(self) -> None:
        self._wakeups.waiters.release()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._session.stop_probing()
        await asyncio.wait(self._tasks)
        await self._database.close()
        await self._session.leave()
        self._wakeups.close()

    def _is_defined(self, queue: Queue) -> bool:
        current = self._queues.get(queue.key)
        return current is not None and current.id == queue.id

    def _steps_for(self, queue: Queue) -> QueueSteps:
        if steps := self._queue_steps.get(queue.id):
            return steps
        if not self._is_defined(queue):
            raise errors.no_such_queue()
        kind = FifoSteps if queue.fifo else StandardSteps
        steps = self._queue_steps[queue.id] = kind(self._queues[queue.key], self._context)
        return steps

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if new and (steps := self._queue_steps.get(new.id)):
            steps.queue = new
            if old and new.fifo and new.retention < old.retention:
                self._wakeups.look_everywhere()  # the head of a blocked group now expires sooner
        elif old and not new:
            self._queue_steps.pop(old.id, None)


async def _new_sequences(connection: Connection, calls: list[None]) -> list[int]:
    [(_, sequences)] = await connection.fetch(sql.messages.prepare, len(calls))
    return list(sequences)


def _is_no_such_queue(error: ApiError) -> bool:
    return error.code == errors.no_such_queue().code


async def _restart_on_failure(work: Callable[[], Awaitable[None]]) -> None:
    """`work` handles its own failures, but that may fail too, as when memory runs out."""
    while True:
        try:
            return await work()
        except Exception:
            log.exception("the store's background work failed")
        await asyncio.sleep(_RESTART_SECONDS)
