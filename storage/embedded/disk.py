"""Keeps the file in step with memory: commits, and starting over after a failure."""

import asyncio
import sqlite3
from collections.abc import Iterator
from itertools import chain
from time import perf_counter

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.clock import Clock
from fanq.core.runtime.log import log
from fanq.storage.embedded.capacity.disk_space import DiskSpace
from fanq.storage.embedded.checkpoints import Checkpoints
from fanq.storage.embedded.group_commit import GroupCommit, failure_reason
from fanq.storage.embedded.high_water_mark import HighWaterMark
from fanq.storage.embedded.interval_sync import IntervalSync
from fanq.storage.embedded.journal import Journal
from fanq.storage.embedded.memory.slot import BLOCK_BYTES
from fanq.storage.embedded.reclaiming import Reclaimer
from fanq.storage.embedded.records import EmbeddedRecords
from fanq.storage.embedded.sqlite.database import COMMIT, SqliteDatabase, Statement
from fanq.storage.embedded.state import MemoryState
from fanq.storage.options import StoreOptions

_LARGE_COMMIT_BYTES = 256 * 1024
_RESERVE_CAN_SPARE_BYTES = 128 * 1024
_CHECKPOINT_RETRY_SECONDS = 5
_RELOAD_SECONDS = 1
HUNG_SECONDS = 10
SLOW_SYNC_SECONDS = 0.002
_SLOW_SYNCS_TO_TELL = 20


class Disk:
    def __init__(
        self,
        database: SqliteDatabase,
        clock: Clock,
        options: StoreOptions,
        state: MemoryState,
        durable: bool,
    ) -> None:
        self._database = database
        self._state = state
        self._durable = durable
        self._loop = asyncio.get_running_loop()
        self.commit = GroupCommit(options, database, self)
        self.records = EmbeddedRecords(database, self.commit, clock, state.room)
        self._syncing_queues: set[int] = set()
        self._reload: asyncio.Handle | None = None
        self._load_seconds = 0.0
        self._serves_calls = options.serves_calls
        self._slow_syncs = 0
        """How many small commits in a row have been slow."""
        self._may_suggest_interval = options.serves_calls and not options.syncs_at_intervals
        self._interval: IntervalSync | None = None
        self._load()
        if durable:
            if options.syncs_at_intervals:
                self._interval = IntervalSync(database)
            self._mark = HighWaterMark(database)
            self._space = state.room.disk = DiskSpace(database, options, self._staged_bytes)
            self._checkpoints = Checkpoints(state, self.commit, self._space, clock)
            self._reclaimer = Reclaimer(database, self._space, state, self._checkpoints.run)
            database.before_write = self._before_write
            self._before_write()
            if self._serves_calls:
                self._checkpoints.run_if_overdue()
            if self._reload:  # that failed, and the start needs the store at once
                self._reload.cancel()
                self._recover()

    async def compact(self) -> None:
        if self._durable:
            await self._reclaimer.compact(may_block=not self._serves_calls)

    async def stop(self) -> None:
        self._serves_calls = False
        if self._durable:
            await self._reclaimer.stop()
        await self.records.stop()
        await self._database.thread.until_free()
        self.commit.flush()
        if self._durable:
            self._checkpoints.stop()
        if self._reload:
            self._reload.cancel()
        if self._interval:
            await self._interval.stop()
        if self._durable:
            await self._mark.stop()

    def is_healthy(self) -> bool:
        database, interval = self._database, self._interval
        if interval and (interval.failure or interval.busy_seconds > HUNG_SECONDS):
            return False
        is_hung = database.thread.busy_seconds > HUNG_SECONDS
        return not (is_hung or (self._durable and database.write_failed))

    async def until_synced(self, queue_id: int) -> None:
        """Return once the changes made so far to one queue are on disk."""
        if journal := self._state.journal:
            is_staged = queue_id in journal.changed_queues
            if is_staged or queue_id in self._syncing_queues:
                await self.commit.until_synced(staged=is_staged)

    # What the group commit calls

    def write(self) -> Statement | None:
        journal = self._state.journal
        if not journal:
            return self._write_transaction(iter(self.records.take_staged()), None)
        self._syncing_queues, journal.changed_queues = journal.changed_queues, set()
        size, position = journal.staged_blocks * BLOCK_BYTES, self._state.position()
        if self._state.room.has_admitted_more():
            self._keep_reserve_from_producers(size)
        step_bytes = self._checkpoints.due_bytes() if self._checkpoints.current else None
        if step_bytes is not None or size > _LARGE_COMMIT_BYTES:
            self._space.before_write(size + 2 * (step_bytes or 0))
        elif not self.records.staged and journal.is_one_row():  # the usual case
            if self._slow_syncs or self._database.commit_seconds >= SLOW_SYNC_SECONDS:
                self._count_slow_syncs()
            self._database.prepare_write()
            return journal.take_row(position)
        statements = chain(journal.take_staged(position), self.records.take_staged())
        return self._write_transaction(statements, step_bytes)

    def _keep_reserve_from_producers(self, size: int) -> None:
        """Another program may have filled the disk since they were admitted."""
        if self._space.may_need_reserve(size if size > _LARGE_COMMIT_BYTES else 0):
            self._state.room.stop()  # so the next producer measures, and is refused
            # Failing a commit fails the consumers in it too, so one small commit is let through.
            if size > _RESERVE_CAN_SPARE_BYTES:
                raise StoreUnavailable("The broker's disk has just filled up.")

    def _write_transaction(
        self, statements: Iterator[Statement], step_bytes: int | None
    ) -> Statement | None:
        """A step of the checkpoint needs memory to hold no unwritten change, so it comes last."""
        first = next(statements, None)
        if not first and step_bytes is None:
            return None
        connection = self._database.begin()
        try:
            for statement in chain([first] if first else [], statements):
                connection.execute(*statement)
            if step_bytes is not None:
                self._checkpoints.step(step_bytes)
        except sqlite3.Error as error:
            self._database.undo(error)
        return COMMIT

    def committed(self) -> None:
        self.records.syncing = []
        self._syncing_queues.clear()
        if journal := self._state.journal:
            journal.pages.syncing.clear()
            self._checkpoints.committed(journal)
            if journal.written_sequence > self._mark.sequence:
                self._mark.raise_to(journal.written_sequence)

    def failed(self, reason: str) -> None:
        """Memory is ahead of the disk, so forget it and read the disk again."""
        self.records.staged = []
        if not self._database.thread.is_busy:  # or else the commit under way may still succeed
            self._database.roll_back()
            self.records.syncing = []
        if self._durable and not self._state.failure:
            self._checkpoints.failed(_CHECKPOINT_RETRY_SECONDS + 20 * self._load_seconds)
            # Calls are refused meanwhile, so that a full disk does not keep the loop reloading.
            self._discard_memory(reason, reload_after=2 * self._load_seconds)
        log.error("commit failed", reason=reason)

    def _load(self) -> None:
        if self._durable:
            started = perf_counter()
            self._state.load(Journal(self._database), self.commit.schedule)
            self._load_seconds = perf_counter() - started

    def _staged_bytes(self) -> int:
        return self._state.journal.staged_blocks * BLOCK_BYTES if self._state.journal else 0

    def _count_slow_syncs(self) -> None:
        is_slow = self._database.commit_seconds >= SLOW_SYNC_SECONDS
        self._slow_syncs = self._slow_syncs + 1 if is_slow else 0
        if self._slow_syncs == _SLOW_SYNCS_TO_TELL and self._may_suggest_interval:
            self._may_suggest_interval = False
            log.info(
                "syncs are slow, and each change waits for one",
                milliseconds=round(self._database.commit_seconds * 1000, 1),
                hint="For development, --sync interval is faster, but not safe from a power cut.",
            )

    def _before_write(self) -> None:
        if self._interval:
            self._interval.check()
        self._space.before_write()
        if self._serves_calls:
            self._reclaimer.note_write()

    def _discard_memory(self, reason: str, reload_after: float) -> None:
        try:
            self._state.discard(reason)
            self._reload = self._loop.call_later(reload_after, self._recover)
        except Exception:
            # A retry could meet a deduplication id that only memory holds, and be acknowledged.
            log.exit_process("memory cannot be rolled back")

    def _recover(self) -> None:
        try:
            self._load()
        except Exception as error:
            reason = failure_reason(error)
            self._discard_memory(reason, reload_after=_RELOAD_SECONDS)  # it may be half loaded
            log.error("store cannot be reloaded", reason=reason)
        else:
            log.info("store reloaded")
