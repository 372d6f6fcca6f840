"""The messages that a pump has in hand, which stay hidden for as long as it needs them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from fanq.core.api.errors import ApiError, StoreUnavailable
from fanq.core.runtime.clock import MINUTE, NEVER, SECOND, Clock, Millis, Timer
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.log import log
from fanq.core.runtime.work_budget import MESSAGE_BYTES, STEP_BYTES, runs
from fanq.delivery.memory_limit import MemoryLimit
from fanq.queues.message import Entry, Receipt
from fanq.queues.queue import Queue
from fanq.queues.store import MessageStore

T = TypeVar("T")

_SHORTEST_RENEWAL = 10 * SECOND
_RETRY_PAUSE = SECOND // 2
_LATE_RENEWAL = 2 * SECOND
"""How long work that `must_not_overlap` goes on once its lease is seen to have run out."""
_LONGEST_OUTAGE = 15 * MINUTE
"""A store that fails for longer may never take this batch's step, which would block the pump."""


class LeaseLost(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("The lease ran out before it could be renewed.")


class Lease:
    """One batch. Its messages are hidden anew each time that half of the lease has passed.

    It may run out all the same, as when the node was frozen. If nobody has received the messages
    since, it is renewed late and the work goes on. If somebody has, the lease is lost and the work
    must stop. While the store cannot say, nothing new is started, and what is done is not given up.
    """

    def __init__(self, store: MessageStore, clock: Clock, jobs: Jobs, others: "Leases") -> None:
        self.queue: Queue
        self.entries: list[Entry] = []
        self.worker: asyncio.Task[None] | None = None
        """Cancelled if the lease is lost."""
        self.invocations: list[str] = []
        """The request ids under which functions have been given its messages."""
        self.is_lost = False
        self.must_not_overlap = False
        """Set while work runs that must be stopped if another node may have the messages."""
        self.ends_at: Millis = NEVER
        self._failing_since: Millis | None = None
        """When the store first refused a renewal, if it has granted none since."""
        self._store = store
        self._others = others
        self.clock = clock
        self._jobs = jobs
        self._slots: asyncio.Semaphore | None = None
        self._memory: list[tuple[MemoryLimit, int]] = []
        self._held: dict[int, Entry] = {}
        """By sequence: the entries that are not known to be settled."""
        self._removed: set[int] = set()
        """The sequences that we have asked the store to remove."""
        self._term: Millis = 0
        self._renewed_to: set[Millis] = set()
        self._timer: Timer | None = None
        self._renewal: asyncio.Task[None] | None = None

    @property
    def has_run_out(self) -> bool:
        return self.clock.now() >= self.ends_at

    async def check(self) -> None:
        """Call it before each effect outside the store.

        After the process was frozen, the work may resume before the timer that renews the lease.
        """
        if self.has_run_out:
            await self.until_renewed_or_lost()
        if self.is_lost:
            raise LeaseLost

    async def until_renewed_or_lost(self) -> None:
        while not await self.try_late_renewal():
            await self._pause()

    async def try_late_renewal(self) -> bool:
        """Renew or lose a lease that has run out. False if the store allows neither."""
        while self._timer and self.has_run_out:
            await self._renew_now()
            if self._timer and self._failing_since:
                return False
        return True

    async def settle(self, step: Callable[[], Awaitable[T]]) -> T:
        """Store what has come of the work. If a failure ended it, the work would be repeated."""
        gives_up_at = NEVER
        while True:
            try:
                return await step()
            except StoreUnavailable as error:
                now = self.clock.now()
                if self.is_lost or now >= gives_up_at:
                    raise
                if gives_up_at == NEVER:
                    gives_up_at, name = now + _LONGEST_OUTAGE, logged_name(self.queue)
                    log.warning("work waits for the store", queue=name, reason=error.message)
            await self._pause()
            await self.check()

    def add(self, entries: list[Entry], visibility: Millis) -> None:
        """Take in entries that were just leased for `visibility`. With 0, nothing is renewed."""
        if self.is_lost:
            self.clear()
        # Whoever has an older receipt can make a message visible, so it may come a second time.
        self._held |= {entry.sequence: entry for entry in entries}
        self.entries = list(self._held.values())
        if visibility and entries and entries[0].visible_at < self.ends_at:
            self._term = max(visibility, _SHORTEST_RENEWAL)
            self.ends_at = entries[0].visible_at
            self._others.add(self)
            self._call_at(self.ends_at - visibility // 2, self._start_renewal)

    def clear(self) -> None:
        """Forget the entries, which return when their time is up."""
        self._stop_renewing()
        self._free_memory()
        self.entries, self._held, self.ends_at, self.is_lost = [], {}, NEVER, False

    def count_toward(self, limit: MemoryLimit, size: int) -> None:
        """Hold so many bytes of a shared limit, until the lease is cleared or closed."""
        self._memory.append((limit, size))
        limit.hold(size)

    async def reserve(self, slots: asyncio.Semaphore) -> None:
        """Hold one of the slots that the work on this batch needs, until it is freed."""
        if slots is not self._slots:
            self.free_slot()  # so that two batches cannot wait for each other's
            await slots.acquire()
            self._slots = slots

    def slot_of(self, slots: asyncio.Semaphore) -> "_Slot":
        """For `async with`: use the slot that was reserved, or else wait for one."""
        return _Slot(self, slots)

    def free_slot(self) -> None:
        if self._slots:
            self._slots.release()
            self._slots = None

    async def remove(
        self,
        receipts: list[Receipt],
        step: Callable[[Queue, list[Receipt]], Awaitable[list[bool]]],
    ) -> None:
        """Remove messages whose work is done, with the `remove` of the store or of SQS."""
        self._removed.update([sequence for sequence, _ in receipts])
        outcomes = await self.settle(partial(step, self.queue, receipts))
        if not all(outcomes):  # a FIFO queue refuses the receipts of a lease that has run out
            await self.until_renewed_or_lost()
            if self._renewed_to and not self.is_lost:
                pairs = zip(receipts, outcomes, strict=True)
                refused = [receipt for receipt, is_removed in pairs if not is_removed]
                await self.settle(partial(step, self.queue, refused))

    async def return_at(self, entries: Iterable[Entry], visible_at: Millis) -> None:
        """Give entries back for a retry at a time of the handler's choice."""
        await self.check()
        await self.settle(partial(self._return_at, list(entries), visible_at))

    async def _return_at(self, entries: list[Entry], visible_at: Millis) -> None:
        released = [held for each in entries if (held := self._held.pop(each.sequence, None))]
        if self._renewal:
            await asyncio.wait([self._renewal])  # or it might overwrite the time
        try:
            await self._store.extend(self.queue, [(each.receipt, visible_at) for each in entries])
        except StoreUnavailable:
            # Renewals must keep them hidden until the next try, or their retry would come early.
            self._held |= {each.sequence: each for each in released}
            raise

    async def end(self) -> None:
        """Undo the renewals, so that unsettled messages return when their first lease ends."""
        self.worker = None
        self.free_slot()
        if self._renewal:
            await asyncio.wait([self._renewal])
        self._stop_renewing()
        if self._renewed_to and not (self.is_lost or self.has_run_out):
            await self._hide_until(None)

    def close(self) -> None:
        self.free_slot()
        self._free_memory()
        self._stop_renewing()

    def _free_memory(self) -> None:
        while self._memory:
            limit, size = self._memory.pop()
            limit.release(size)

    def _stop_renewing(self) -> None:
        self._others.discard(self)
        self._failing_since = None
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._renewal:
            self._renewal.cancel()
            self._renewal = None

    async def _pause(self) -> None:
        with self._jobs.parked():
            await asyncio.sleep(_RETRY_PAUSE / SECOND)  # real time, in which a store recovers

    def _call_at(self, when: Millis, callback: Callable[[], object]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.clock.call_at(when, callback)

    def _start_renewal(self) -> asyncio.Task[None]:
        if not self._renewal:
            self._call_at(self.ends_at, self._lose_soon)
            self._renewal = self._jobs.spawn(self._renew())
        return self._renewal

    def _lose_soon(self) -> None:
        self._call_at(self.clock.now() + _LATE_RENEWAL, self._prevent_overlap)

    def _prevent_overlap(self) -> None:
        if self.must_not_overlap:
            self._lose()

    async def _renew_now(self) -> None:
        renewal = self._start_renewal()
        await asyncio.wait([renewal])
        if self._renewal is renewal:  # it did not reach its end, as when the node stops
            self._lose()

    async def _renew(self) -> None:
        clock, covered, was_late = self.clock, len(self.entries), self.has_run_out
        until = clock.now() + self._term
        # Noted first, since a step that reports a failure may have taken effect.
        self._renewed_to.add(until)
        try:
            has_all = await self._hide_until(until)
        except ApiError as error:
            now = clock.now()
            self._failing_since = self._failing_since or now
            may_recover = (
                isinstance(error, StoreUnavailable) and now < self._failing_since + _LONGEST_OUTAGE
            )
            if was_late and (self.must_not_overlap or not may_recover):
                return self._lose()
            retry_at = min(now + _RETRY_PAUSE, NEVER if was_late else self.ends_at)
            self._call_at(retry_at, self._start_renewal)
        else:
            self._failing_since = None
            # While the lease holds, only a function with our receipts can have let a message go.
            if not has_all and self.has_run_out:
                return self._lose()
            self.ends_at = min([until, *(entry.visible_at for entry in self.entries[covered:])])
            self._call_at((clock.now() + self.ends_at) // 2, self._start_renewal)
        self._renewal = None
        return None

    async def _hide_until(self, until: Millis | None) -> bool:
        """None stands for the end of each entry's first lease.

        Returns False if somebody else has received or removed one of the entries.
        """
        store, held, has_all = self._store, list(self._held.values()), True
        sizes = [entry.message.size + MESSAGE_BYTES for entry in held]
        for run, size in runs(held, sizes, STEP_BYTES):
            await self._jobs.budget.take(size)
            stored = await store.fetch(self.queue, [entry.sequence for entry in run])
            counts = {entry.sequence: entry.receive_count for entry in stored}
            has_all &= all(self._is_ours(entry, counts.get(entry.sequence)) for entry in run)
            if not has_all and self.has_run_out:
                break
            now = self.clock.now()
            changes = [
                (entry.receipt, until or max(self._held[entry.sequence].visible_at, now))
                for entry in stored
                if self._is_untouched(entry)
            ]
            if changes:
                renewed = zip(changes, await store.renew(self.queue, changes), strict=True)
                has_all &= all(done or each in self._removed for ((each, _), _), done in renewed)
        return has_all

    def _is_ours(self, entry: Entry, stored_receive_count: int | None) -> bool:
        if stored_receive_count is None:
            return entry.sequence in self._removed
        return stored_receive_count == entry.receive_count

    def _is_untouched(self, stored: Entry) -> bool:
        """A function that calls ChangeMessageVisibility has taken charge of that message."""
        ours = self._held.get(stored.sequence)
        if ours is None or ours.receive_count != stored.receive_count:
            return False
        return stored.visible_at == ours.visible_at or stored.visible_at in self._renewed_to

    def _lose(self) -> None:
        log.warning("lease lost", queue=logged_name(self.queue), messages=len(self.entries))
        self.is_lost = True
        self._stop_renewing()
        if self.worker:
            self.worker.cancel()


class Leases:
    """The leases that are being renewed on one queue. They may outlast the pump that took them."""

    def __init__(self, store: MessageStore, clock: Clock, jobs: Jobs) -> None:
        self._store, self._clock, self._jobs = store, clock, jobs
        self.all: set[Lease] = set()
        self._none_ends_before: Millis = NEVER

    def new(self) -> Lease:
        return Lease(self._store, self._clock, self._jobs, self)

    def add(self, lease: Lease) -> None:
        self.all.add(lease)
        self._none_ends_before = min(self._none_ends_before, lease.ends_at)

    def discard(self, lease: Lease) -> None:
        self.all.discard(lease)

    async def deadline_for_leasing(self, visibility: Millis) -> Millis:
        """From then on, a lease could take the messages that the pump is working on.

        Those that have already run out are first renewed, or lost.
        """
        while self._clock.now() >= self._none_ends_before:
            for lease in list(self.all):
                if not await lease.try_late_renewal():
                    raise StoreUnavailable("The lease of an earlier batch cannot be renewed.")
            self._none_ends_before = min((lease.ends_at for lease in self.all), default=NEVER)
        # Another task of the pump may be granted a lease while this one waits for the store.
        return min(self._none_ends_before, self._clock.now() + visibility)


class _Slot:
    """Written out because `asynccontextmanager` costs several times as much, for each batch."""

    def __init__(self, lease: Lease, slots: asyncio.Semaphore) -> None:
        self._lease = lease
        self._slots = slots

    async def __aenter__(self) -> None:
        await self._lease.reserve(self._slots)

    async def __aexit__(self, *_: object) -> None:
        self._lease.free_slot()


def logged_name(queue: Queue) -> str:
    """A hidden queue's name may end in a secret."""
    return queue.arn.rpartition(":")[0] if queue.hidden else queue.arn
