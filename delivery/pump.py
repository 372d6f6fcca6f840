"""The one loop behind webhooks, triggers, pipes and move tasks: lease a batch, hand it over.

The handler settles each entry through the store: it removes it, moves it elsewhere, or returns it
for a retry at a certain time. What it leaves alone returns after the visibility timeout, so a
crash loses nothing and a poison message reaches the dead-letter queue.

Each lease spends one of a message's receives. So a pump leases only when it can start the work,
renews the lease until the work is done (see `leases`), and hands over all that it has leased,
even once it is told to stop.

The pump charges the work budget for each lease. The handler must charge it for its own work.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, MutableMapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import NEVER, SECOND, Millis
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.log import log
from fanq.core.runtime.work_budget import STEP_BYTES, ReadPacer
from fanq.delivery.lease_in_hand import lease_in_hand
from fanq.delivery.leases import Lease, Leases, logged_name
from fanq.delivery.memory_limit import MemoryLimit
from fanq.queues import errors
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.store import TooManyInFlight

T = TypeVar("T")

_MAX_HELD_BYTES = 64 * 2**20
"""With this much in hand, a pump takes no more, whatever its concurrency."""
_LEASE_AHEAD_BYTES = 2**20
"""Below this much in hand, a task may lease its own next batch, with no check of that limit."""
_MOST_PER_LEASE = 200


@dataclass(kw_only=True, eq=False, repr=False)
class Pump:
    sqs: Sqs
    jobs: Jobs
    source_arn: str
    call: Call
    """On whose behalf messages are received."""
    handle: Callable[[Lease], Awaitable[None]]
    batch_size: int = 1
    batch_bytes: int = STEP_BYTES
    """A batch stops growing once it is this large."""
    first_lease: int = 1
    """How many messages to lease while their size is unknown."""
    window: Millis = 0
    """How long a batch that is not full waits for more."""
    concurrency: int = 1
    slots: Callable[[], asyncio.Semaphore | None] = lambda: None
    """A limit that the handler shares with others. A batch is leased only with a slot reserved."""
    memory: MemoryLimit | None = None
    """Shared with other pumps. Once it is reached, each of them has one message at a time."""
    spare_memory: MemoryLimit | None = None
    """For that one message, if the target `is_answering`. So it waits for no target that hangs."""
    is_answering: bool = False
    per_second: float | None = None
    visibility: Millis = 30 * SECOND
    dead_letters: bool = True
    """Whether the queue's redrive policy applies to these leases."""
    earlier_leases: MutableMapping[str, Leases] = field(default_factory=dict)
    """By queue. Shared with the pumps that this one replaces, so that it leaves their batches."""

    before_lease: Callable[[Queue], None] = lambda _: None
    """May raise, as when a permission was revoked."""
    _running: set[asyncio.Task[None]] = field(default_factory=set, init=False)
    _next_batch_at: float = field(default=0, init=False)
    _held_until: Millis = field(default=0, init=False)
    _hold_changed: asyncio.Event | None = field(default=None, init=False)
    _held_bytes: int = field(default=0, init=False)
    _leases: Leases = field(init=False)
    _pacer: ReadPacer = field(init=False)
    _stopped: bool = field(default=False, init=False)
    _workers_leasing: int = field(default=0, init=False)
    _last_lease_ended: asyncio.Event = field(default_factory=asyncio.Event, init=False)

    def __post_init__(self) -> None:
        new = Leases(self.sqs.store, self.sqs.clock, self.jobs)
        self._leases = self.earlier_leases.setdefault(self.source_arn, new)
        self._pacer = ReadPacer(self.jobs.budget, self.first_lease)

    async def run(self) -> None:
        """Pump until cancelled. Raises if the queue is gone or cannot be read.

        Once it has ended, nothing more is leased. Batches that are being handled carry on, as
        long as their leases hold.
        """
        running = self._running
        try:
            while True:
                while len(running) >= self.concurrency or (running and self._holds_too_much()):
                    with self.jobs.parked():
                        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                await self._keep_pace()
                lease = self._leases.new()
                try:
                    await self._gather(lease, None)
                finally:
                    self._start(lease)
                await asyncio.sleep(0)  # the task starts, and counts its bytes
        finally:
            self._stopped = True
            if self._workers_leasing:
                await self._last_lease_ended.wait()

    async def run_once(self, max_wait: Millis) -> bool:
        """Hand over one batch, or return False if no message comes within `max_wait`.

        A cancellation waits for the batch in hand, so that it leaves nothing leased.
        """
        await self._keep_pace()
        clock = self.sqs.clock
        until = clock.now() + max_wait
        while not await _uninterrupted(self._hand_over_visible()):
            if clock.now() >= until:
                return False
            await self._wait(self._source(), until)
        return True

    def hold_until(self, when: Millis) -> None:
        """Lease nothing before that time. It replaces an earlier hold, and 0 lifts it."""
        self._held_until = when
        if self._hold_changed:
            self._hold_changed.set()

    async def _hand_over_visible(self) -> bool:
        with closing(self._leases.new()) as lease:
            await self._gather(lease, self.sqs.clock.now())
            if lease.entries:
                await self.handle(lease)
                await lease.end()
            return bool(lease.entries)

    def _holds_too_much(self) -> bool:
        return self._held_bytes >= _MAX_HELD_BYTES or bool(self.memory and self.memory.is_reached)

    async def _keep_pace(self) -> None:
        if self._next_batch_at > self.sqs.clock.now():
            await self.jobs.sleep_until(math.ceil(self._next_batch_at))

    def _count_toward_pace(self, messages: int) -> None:
        if self.per_second and messages:
            # Lateness of up to one interval is made up, so that the average holds.
            interval, now = messages * SECOND / self.per_second, self.sqs.clock.now()
            if now > self._next_batch_at + interval:
                self._next_batch_at = now
            self._next_batch_at += interval

    async def _gather(self, lease: Lease, closes_at: Millis | None) -> None:
        """Lease until the batch is full or its window ends. If none comes, end at `closes_at`."""
        size = 0
        while True:
            if slots := self.slots():
                if slots.locked():
                    await self._pass_on_wake_up()
                await lease.reserve(slots)
            if lease.is_lost:
                lease.clear()
                size = 0
            before = len(lease.entries)
            count = await self._pacer.next(min(self.batch_size - before, _MOST_PER_LEASE))
            if self._stopped:
                break
            if self._is_on_hold():
                if closes_at is not None:
                    break
                self._hold_changed = asyncio.Event()
                await self.jobs.sleep_until(self._held_until, self._hold_changed)
                continue
            sizes = await self._lease_within_limit(lease, count)
            if sizes is None:
                if closes_at is not None:
                    break
                continue
            size += self._pacer.saw(sizes)
            if len(lease.entries) >= self.batch_size or size >= self.batch_bytes:
                break
            now = self.sqs.clock.now()
            if sizes and not before:  # the first messages open the window
                closes_at = now + self.window
            if not sizes:
                if closes_at is not None and now >= closes_at:
                    break
                lease.free_slot()
                await self._wait(lease.queue, closes_at)
        self._count_toward_pace(len(lease.entries))

    def _is_on_hold(self) -> bool:
        return bool(self._held_until) and self._held_until > self.sqs.clock.now()

    async def _lease_within_limit(self, lease: Lease, most: int) -> list[int] | None:
        """As `_lease_more`. None if there is no room for more, or a hold began during the wait."""
        if (limit := self.memory) is None:
            return await self._lease_more(lease, most)
        if not (count := limit.reserve(most)):
            if lease.entries or lease.worker:
                return None
            count, limit = 1, (self.is_answering and self.spare_memory) or limit
            with self.jobs.parked():
                await limit.wait_to_reserve_one()
        try:
            if self._is_on_hold():
                return None
            if sizes := await self._lease_more(lease, count):
                lease.count_toward(limit, sum(sizes))
            return sizes
        finally:
            limit.end_reservation(count)

    async def _lease_more(self, lease: Lease, count: int) -> list[int]:
        """Add up to `count` messages to the batch, and return their sizes."""
        queue = lease.queue = self._source()
        try:
            self.before_lease(queue)
        except ApiError:
            await self._pass_on_wake_up()
            raise

        async def take(visibility: Millis) -> list[int]:
            deadline = NEVER
            if self._running or self._leases.all or lease.entries:
                deadline = await self._leases.deadline_for_leasing(visibility)
            entries = await self.sqs.lease(
                self.call,
                queue,
                count,
                visibility,
                dead_letters=self.dead_letters,
                deadline=deadline,
            )
            lease.add(entries, visibility)
            return [entry.message.size for entry in entries]

        if not lease.worker:  # a worker is cancelled only when the node stops
            return await _uninterrupted(take(self.visibility))
        self._workers_leasing += 1
        try:
            return await take(self.visibility)
        finally:
            self._workers_leasing -= 1
            if self._stopped and not self._workers_leasing:
                self._last_lease_ended.set()

    def _source(self) -> Queue:
        queue = self.sqs.catalog.get(Queue, self.source_arn)
        if queue is None:
            raise errors.no_such_queue()
        return queue

    async def _pass_on_wake_up(self) -> None:
        """A receiver that was woken but cannot take messages leases none, which wakes the next."""
        with suppress(TooManyInFlight):
            await self.sqs.store.lease(self._source(), 0, 0, None)

    async def _wait(self, queue: Queue, until: Millis | None) -> None:
        """Sleep until the queue may have something, or until a time on the clock."""
        with self.jobs.parked():
            if until is None:
                await self.sqs.store.wait(queue, None)
                return
            waiting = asyncio.ensure_future(self.sqs.store.wait(queue, None))
            timer = self.sqs.clock.call_at(until, waiting.cancel)
            try:
                await asyncio.wait([waiting])
            finally:
                timer.cancel()
                waiting.cancel()
            if not waiting.cancelled():
                waiting.result()

    def _start(self, lease: Lease) -> None:
        if not lease.entries or lease.is_lost:
            lease.close()
            return

        def finished(task: asyncio.Task[None]) -> None:
            self._running.discard(task)
            lease.close()  # even if the task was cancelled before it began

        task = lease.worker = self.jobs.spawn_work(self._work(lease))
        self._running.add(task)
        task.add_done_callback(finished)

    async def _work(self, lease: Lease) -> None:
        """While batches are full, each task leases its next one, so several leases share a sync."""
        concurrency = self.concurrency  # only `run` can act on a change to it
        try:
            goes_on = await self._hand_over(lease)
            while goes_on and not self._stopped and self.concurrency == concurrency:
                with closing(self._leases.new()) as following:
                    following.worker = asyncio.current_task()
                    await self._gather(following, self.sqs.clock.now())
                    goes_on = bool(following.entries) and await self._hand_over(following)
        except ApiError as error:
            if self.sqs.catalog.get(Queue, self.source_arn):
                name = logged_name(lease.queue)
                log.warning("batch left for a retry", queue=name, reason=error.message)

    async def _hand_over(self, lease: Lease) -> bool:
        """Returns whether the task should look for a further batch."""
        is_full = len(lease.entries) >= self.batch_size
        size = sum([entry.message.size for entry in lease.entries])
        self._held_bytes += size
        lease_in_hand.set(lease)
        try:
            await self.handle(lease)
        finally:
            self._held_bytes -= size
        await lease.end()
        lease.clear()
        is_paced = self.window or self.per_second
        return is_full and not is_paced and self._held_bytes + size < _LEASE_AHEAD_BYTES


async def _uninterrupted(step: Coroutine[Any, Any, T]) -> T:
    """A cancellation takes effect once the step has ended."""
    task = asyncio.ensure_future(step)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
