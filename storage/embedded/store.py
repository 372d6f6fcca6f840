"""The store port on one node. A step changes memory at once, and then waits for the commit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from fanq.core.runtime.catalog import Catalog, Edit, Row, StaleCatalog
from fanq.core.runtime.clock import NEVER, Clock, Millis
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.ports import StoreUsage
from fanq.core.runtime.turns import in_turns, rest
from fanq.queues import lifecycle
from fanq.queues.attempts import ReceiveAttempt, leased_sequences
from fanq.queues.dedup import DedupEntry
from fanq.queues.message import Entry, Message, Receipt
from fanq.queues.queue import Queue
from fanq.queues.sharing import joined
from fanq.queues.store import (
    CommitResult,
    Counts,
    DeadLetterListener,
    DeadLetters,
    Delivery,
    GroupStatus,
    TooManyInFlight,
    Transaction,
)
from fanq.storage.embedded.catalog import read_catalog, write_catalog
from fanq.storage.embedded.disk import Disk
from fanq.storage.embedded.lost_pages import drop_lost_page
from fanq.storage.embedded.memory.backlog import SLOTS_PER_TURN, Backlog
from fanq.storage.embedded.memory.fifo import FifoOrder
from fanq.storage.embedded.memory.slot import BLOCK_BYTES, Slot
from fanq.storage.embedded.pages import PageLost
from fanq.storage.embedded.sqlite.database import SqliteDatabase
from fanq.storage.embedded.state import MemoryState
from fanq.storage.embedded.timekeeper import Timekeeper
from fanq.storage.embedded.transactions import apply_transactions
from fanq.storage.options import StoreOptions

T = TypeVar("T")
P = ParamSpec("P")
_Read: TypeAlias = Callable[Concatenate["EmbeddedStore", P], Coroutine[Any, Any, T]]

_WIDE_DELIVERIES = 250
_BLOCKS_READ_FOR_AGE = 2**21 // BLOCK_BYTES
"""How far a count looks past poison messages, whose bodies it may have to read from disk."""


def _retry_without_lost_pages(read: _Read[P, T]) -> _Read[P, T]:
    """A read that meets a lost page is made again without that page."""

    @wraps(read)
    async def reading(store: "EmbeddedStore", /, *args: P.args, **named: P.kwargs) -> T:
        while True:
            try:
                return await read(store, *args, **named)
            except PageLost as lost:
                await store._drop_lost_page(lost)

    return reading


class EmbeddedStore:
    def __init__(
        self, database: SqliteDatabase, clock: Clock, options: StoreOptions, *, durable: bool
    ) -> None:
        self._database = database
        self._clock = clock
        self.options = options
        self.catalog = read_catalog(database) if durable else Catalog()
        self._state = MemoryState(self.catalog, clock, options)
        self._backlogs = self._state.backlogs
        self._queues = self.catalog.all(Queue)
        self.damage = options.damage
        self.arrival_listeners = self._state.arrival_listeners
        self.expiries = options.expiries
        self.dead_letter_listeners: list[DeadLetterListener] = []
        self._state.on_expired = partial(self._report_once_durable, self.expiries.report)
        self._state.on_dead_lettered = partial(self._report_once_durable, self._report_dead_letters)
        self._state.once_durable = self._report_once_durable
        self._timekeeper = Timekeeper(database, clock, durable=durable)
        self._disk = Disk(database, clock, options, self._state, durable)
        self._commit = self._disk.commit
        self._durable = durable
        self.records = self._disk.records
        self._editing = asyncio.Lock()
        self._jobs: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._timekeeper.check()

    @classmethod
    def in_memory(cls, clock: Clock, options: StoreOptions) -> Self:
        return cls(SqliteDatabase.in_memory(), clock, options, durable=False)

    @classmethod
    def in_folder(
        cls,
        folder: Path,
        key_file: Path | None,
        clock: Clock,
        options: StoreOptions,
        *,
        thorough: bool = False,
    ) -> Self:
        """`thorough` checks all of SQLite's structure, however large the file."""
        with SqliteDatabase.opening(
            folder, key_file, options.damage, thorough=thorough
        ) as database:
            return cls(database, clock, options, durable=True)

    # Definitions

    @asynccontextmanager
    async def edit_catalog(self) -> AsyncIterator[Edit]:
        async with self._editing:
            edit = Edit()
            yield edit
            if edit.rows:
                await self._apply(edit.rows)

    async def _apply(self, rows: list[Row]) -> None:
        for row in rows:
            if row.data and (backlog := self._backlogs.get(row.id)):
                await self._catch_up(backlog.queue)  # or a longer retention would revive messages
                await self._disk.until_synced(row.id)
        if any(row.data and row.kind == Queue.kind and row.key in self._queues for row in rows):
            self._state.check()  # the disk may still hold what has expired
        version = self.catalog.version + 1

        def apply() -> None:
            for row in rows:
                if row.data is None:
                    self._state.clear(row.id)
            self.catalog.apply(rows, version)

        if self._durable:
            await write_catalog(self._database, rows, version, apply)
        else:
            apply()  # only a start reads the rows

    async def refresh_catalog(self) -> None:
        """There is no other node."""

    # Messages

    async def enqueue(
        self, queue: Queue, messages: Sequence[Message], reply: HeldReply | None = None
    ) -> Sequence[DedupEntry]:
        backlog = self._backlogs.get(queue.id) or self._state.open(queue)
        if self._state.room.allowance <= 0 or self.options.max_stored_bytes:
            self._state.check_room()
        # A client's messages were stamped just now, and the clock costs 1% of its call.
        now = messages[0].sent_at if reply and messages else self._clock.now()
        try:
            if len(messages) == 1 and self._state.admit_plain(backlog, messages[0], now, False):
                dedups: Sequence[DedupEntry] = ()
            else:
                dedups = self._state.admit(backlog, messages, now)
        except MemoryError as error:  # a deduplication id must not stay without its message
            raise self._commit.fail(error) from error
        if self._durable and not self._commit.holds(reply):
            await self._commit.synced()
        return dedups

    async def commit(
        self, transactions: Sequence[Transaction], planned_at: int, reply: HeldReply | None = None
    ) -> list[CommitResult]:
        is_wide = transactions and len(transactions[0].deliveries) > _WIDE_DELIVERIES
        if is_wide:
            await self._open_idle(transactions[0].deliveries, planned_at)
        if planned_at != self.catalog.version:
            raise StaleCatalog
        try:
            results = apply_transactions(self._state, transactions, self.records, self._clock.now())
        except MemoryError as error:  # it may have stopped half way
            raise self._commit.fail(error) from error
        if is_wide and self._durable:
            self._commit.expect_large()
        if (self._durable or self.records.staged) and not self._commit.holds(reply):
            await self._commit.synced()
        return results

    async def next_sequence(self) -> int:
        return self._state.next_sequence()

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
        state = self._state
        while True:
            backlog, now = self._current(queue) or await self._catch_up(queue)
            room = self.options.max_in_flight - backlog.in_flight
            if count > room:
                count = room
            if now >= deadline:
                count = 0
            slots, moved, entries = [], 0, []
            try:
                if attempt and (repeated := self._repeat(backlog, attempt, now + visibility, now)):
                    return await self._once_durable(repeated)
                if room <= 0:
                    raise TooManyInFlight
                if dead_letters is None:
                    slots = backlog.take(count, now + visibility, now)
                else:
                    until = now + visibility
                    slots, moved = state.take_or_dead_letter(
                        backlog, count, until, dead_letters, now
                    )
                for slot in slots:
                    message = slot.message or state.paged_message(slot)
                    if slot.shared:
                        message = joined(message, state.shared.read(slot.shared))
                    receives, first = slot.receive_count + 1, slot.first_received_at or now
                    entries.append(Entry(message, slot.sequence, slot.visible_at, receives, first))
            except PageLost as lost:
                state.put_back(backlog, slots, now)
                await self._drop_lost_page(lost)
                continue
            except MemoryError as error:  # a dead letter may be in neither queue
                raise self._commit.fail(error) from error
            if slots or not moved:
                break
            await self._commit.synced()  # other calls are served between runs of dead letters
        if queue.id in state.waiters.parked:
            state.offer(backlog)
        if not slots:
            return []
        # Only now, so that a page that cannot be read costs no message a receive.
        for slot in slots:
            slot.receive_count += 1
            slot.first_received_at = slot.first_received_at or now
        if attempt:
            state.put_dedups([attempt.first_dedup(entries, now)])
        if state.journal:
            state.journal.leased(queue.id, slots)
            if not self._commit.holds(reply):
                await self._commit.synced()
        return entries

    async def wait(self, queue: Queue, seconds: float | None) -> bool:
        backlog, _ = self._current(queue) or await self._catch_up(queue)
        state = self._state
        woken = state.can_lease(backlog) or await state.waiters.wait(queue.id, seconds)
        if woken and queue.id in state.waiters.parked:
            # The caller may be refused or cancelled before it leases.
            asyncio.get_running_loop().call_soon(state.offer_again, queue.id)
        return woken

    async def until_synced(self, queue: Queue) -> None:
        await self._disk.until_synced(queue.id)

    async def extend(self, queue: Queue, changes: Sequence[tuple[Receipt, Millis]]) -> list[bool]:
        return await self._reschedule(
            queue, changes, lambda slot, count, now: not queue.fifo or slot.is_leased_by(count, now)
        )

    async def renew(self, queue: Queue, changes: Sequence[tuple[Receipt, Millis]]) -> list[bool]:
        return await self._reschedule(
            queue, changes, lambda slot, count, _: slot.receive_count == count
        )

    async def _reschedule(
        self,
        queue: Queue,
        changes: Sequence[tuple[Receipt, Millis]],
        honours: Callable[[Slot, int, Millis], bool],
    ) -> list[bool]:
        backlog, now = self._current(queue) or await self._catch_up(queue)
        changed: list[Slot] = []
        outcomes = []
        for (sequence, receive_count), visible_at in changes:
            slot = backlog.slots.get(sequence)
            if slot and honours(slot, receive_count, now):
                backlog.reschedule(slot, visible_at, now)
                changed.append(slot)
                outcomes.append(True)
            else:
                outcomes.append(False)
        self._state.offer(backlog)
        if self._state.journal:
            self._state.journal.leased(queue.id, changed)
            await self._commit.synced()
        return outcomes

    async def remove(
        self, queue: Queue, receipts: Sequence[Receipt], reply: HeldReply | None = None
    ) -> list[bool]:
        backlog, now = self._current(queue) or await self._catch_up(queue)
        removed: dict[Slot, None] = {}
        outcomes = []
        for sequence, receive_count in receipts:
            if (slot := backlog.slots.get(sequence)) is not None:
                if queue.fifo and not slot.is_leased_by(receive_count, now):
                    outcomes.append(False)
                    continue
                removed[slot] = None
            outcomes.append(True)
        self._state.drop(backlog, [*removed], now)
        if self._durable and not self._commit.holds(reply):
            await self._commit.synced()
        return outcomes

    @_retry_without_lost_pages
    async def fetch(self, queue: Queue, sequences: Sequence[int]) -> list[Entry]:
        backlog, _ = await self._catch_up(queue)
        slots = filter(None, map(backlog.slots.get, sequences))
        return await self._once_durable([self._state.entry(slot) for slot in slots], queue)

    # Dedup entries

    async def put_dedups(self, dedups: Sequence[DedupEntry]) -> None:
        self._state.check()
        self._state.put_dedups(list(dedups))
        await self._commit.synced()

    async def get_dedup(self, owner: int, key: str) -> DedupEntry | None:
        self._state.check()
        return await self._once_durable(self._state.dedups.get(owner, key, self._clock.now()))

    # Whole queues

    @_retry_without_lost_pages
    async def count(self, queue: Queue) -> Counts:
        backlog, _ = await self._catch_up(queue)
        hidden = backlog.in_flight + backlog.delayed
        counts = Counts(backlog.slots.count - hidden, backlog.in_flight, backlog.delayed)
        if backlog.slots.count:
            counts.changes_at = backlog.next_deadline
        backlog.order.describe(counts)
        blocks = 0
        for slot in islice(backlog.slots.after(0), SLOTS_PER_TURN):
            entry = self._state.entry(slot, with_body=False)
            counts.oldest_at = lifecycle.waiting_since(queue, entry)
            blocks += slot.blocks
            if counts.oldest_at or blocks > _BLOCKS_READ_FOR_AGE:
                break
        return await self._once_durable(counts, queue)

    @_retry_without_lost_pages
    async def peek(self, queue: Queue, after: int, limit: int) -> list[Entry]:
        backlog, _ = await self._catch_up(queue)
        slots = list(islice(backlog.slots.after(after), limit))
        entries = list(map(self._state.entry, slots))
        if after and slots and self._state.journal:
            self._state.journal.pages.passed(slots)
        return await self._once_durable(entries, queue)

    @_retry_without_lost_pages
    async def groups(self, queue: Queue, after: str, limit: int) -> list[GroupStatus]:
        backlog, _ = await self._catch_up(queue)
        order = backlog.order
        groups = await order.groups(after, limit) if isinstance(order, FifoOrder) else []
        if self._state.open(queue) is not backlog:  # purged meanwhile
            return []
        entry = self._state.entry
        found = [
            GroupStatus(group.name or "", group.size, entry(group.front[0])) for group in groups
        ]
        return await self._once_durable(found, queue)

    async def purge(self, queue: Queue) -> None:
        await self._catch_up(queue)  # what has expired is counted as expired, not as purged
        self._state.clear(queue.id)
        await self._once_durable(None)

    # Backups

    async def list_dedups(self, owner: int) -> list[DedupEntry]:
        self._state.check()
        return await self._once_durable(self._state.dedups.of(owner, self._clock.now()))

    async def restore(self, queue: Queue, entries: Sequence[Entry]) -> None:
        self._state.place(self._state.open(queue), entries, self._clock.now())
        await self._commit.synced()

    async def skip_sequences(self, through: int) -> None:
        self._state.check()
        self._state.last_sequence = max(self._state.last_sequence, through)
        await self._commit.synced()  # a commit records the last sequence

    # Room

    def check_room(self, size: int) -> None:
        self._state.room.admit(size)
        self._state.room.allowance -= size

    def refusal(self) -> str | None:
        return self._state.past_limit() or self._state.room.usage().refusal

    async def usage(self) -> StoreUsage:
        usage = self._state.room.measure()
        return replace(usage, refusal=self.refusal(), refused_calls=self.options.refused_calls)

    async def compact(self) -> None:
        await self._disk.compact()

    # The node

    async def run_alone(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        async with self._jobs.setdefault(name, asyncio.Lock()):
            await job()

    def secret(self, purpose: str) -> bytes:
        return self._database.cipher.secret(purpose)

    async def rotate_key(self, master_key: bytes) -> None:
        self._database.rotate_key(master_key)

    async def until_idle(self) -> bool:
        return False  # neither waits for anything but the event loop

    def time_commits(self, observe: Callable[[float], object]) -> None:
        self.options.on_commit = observe

    def is_healthy(self) -> bool:
        return self._state.failure is None and self._disk.is_healthy()

    def release_waiters(self) -> None:
        self._state.waiters.release()

    async def close(self) -> None:
        self._timekeeper.stop()
        await self._disk.stop()
        self._state.room.stop()
        self._state.discard("The broker is stopping.")
        self._database.close()

    async def _open_idle(self, deliveries: Sequence[Delivery], planned_at: int) -> None:
        """Give idle queues their backlog and timer, which takes longer than to add a message."""
        idle = [
            (queue, message)
            for queue, message in deliveries
            if queue.id not in self._backlogs or self._backlogs[queue.id].next_deadline == NEVER
        ]
        async for queue, message in in_turns(idle, _WIDE_DELIVERIES, resting=True):
            if planned_at != self.catalog.version:
                return
            self._state.open(queue).expect(message.sent_at)
        if len(idle) > _WIDE_DELIVERIES:
            await rest()

    def _current(self, queue: Queue) -> tuple[Backlog, Millis] | None:
        """The queue's backlog and the time, if nothing is overdue there."""
        backlog, now = self._backlogs.get(queue.id), self._clock.now()
        return (backlog, now) if backlog and now < backlog.next_deadline else None

    async def _catch_up(self, queue: Queue) -> tuple[Backlog, Millis]:
        while True:
            backlog, now = self._state.open(queue), self._clock.now()
            if now >= backlog.next_deadline:
                self._state.catch_up(backlog)
            if now < backlog.next_deadline:
                return backlog, now
            await asyncio.sleep(0)

    def _repeat(
        self, backlog: Backlog, attempt: ReceiveAttempt, until: Millis, now: Millis
    ) -> list[Entry]:
        """What an earlier call leased for the attempt, hidden anew, if that lease still stands."""
        state = self._state
        if not (earlier := state.dedups.get(attempt.owner, attempt.key, now)):
            return []
        slots = list(filter(None, map(backlog.slots.get, leased_sequences(earlier))))
        entries = [state.entry(slot) for slot in slots]
        if not (dedup := attempt.repeat(earlier, entries, until, now)):
            return []
        for slot in slots:
            backlog.reschedule(slot, until, now)
        state.put_dedups([dedup])
        state.offer(backlog)
        if state.journal:
            state.journal.leased(backlog.queue.id, slots)
            self._commit.schedule()
        return entries

    def _report_once_durable(self, report: Callable[..., None], *facts: object) -> None:
        if self._durable:
            self._commit.once_synced(partial(report, *facts))
        else:
            report(*facts)

    def _report_dead_letters(self, source: Queue, target: Queue, entries: Sequence[Entry]) -> None:
        for listener in self.dead_letter_listeners:
            listener(source, target, entries)

    async def _drop_lost_page(self, lost: PageLost) -> None:
        drop_lost_page(self._state, lost, self.damage, self._clock.now())
        await self._commit.synced()

    async def _once_durable(self, seen: T, queue: Queue | None = None) -> T:
        """Return what a read saw only once it is on disk, so that a crash cannot take it back."""
        await (self._disk.until_synced(queue.id) if queue else self._commit.until_synced())
        return seen
