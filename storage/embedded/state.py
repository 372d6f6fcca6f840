"""Every backlog and dedup entry in memory. Each change made here is also told to the journal."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.catalog import Catalog
from fanq.core.runtime.clock import Clock, Millis
from fanq.core.runtime.steady_time import SteadyTime
from fanq.core.runtime.turns import run_in_turns
from fanq.queues import errors, lifecycle
from fanq.queues.dedup import DedupEntry
from fanq.queues.expiry import READ_BYTES_PER_STEP, Expired
from fanq.queues.message import Entry, Message
from fanq.queues.queue import Queue
from fanq.queues.sharing import joined, sharing, whole
from fanq.queues.store import DeadLetterListener, DeadLetters
from fanq.queues.waiters import Waiters
from fanq.storage.embedded import recovery
from fanq.storage.embedded.capacity.admission import EmbeddedCapacity
from fanq.storage.embedded.changes import Position
from fanq.storage.embedded.journal import Journal
from fanq.storage.embedded.memory.backlog import SLOTS_PER_TURN, Backlog
from fanq.storage.embedded.memory.dedup import DedupTable
from fanq.storage.embedded.memory.slot import BLOCK_BYTES, GONE, Slot
from fanq.storage.embedded.pages import PageLost
from fanq.storage.embedded.shared_contents import SharedContents
from fanq.storage.embedded.sqlite.schema import SHARED_QUEUE_ID
from fanq.storage.options import MIB, StoreOptions

_MOVED_BLOCKS_PER_TURN = MIB // BLOCK_BYTES
"""Dead letters are written again, and a commit of them must fit on a nearly full disk."""
_NAMED_PER_TURN = SLOTS_PER_TURN // 4
"""Of expired messages. To read one for its id takes several times as long as to drop it."""


class MemoryState:
    def __init__(self, catalog: Catalog, clock: Clock, options: StoreOptions) -> None:
        self.backlogs: dict[int, Backlog] = {}
        """By queue id. A queue gets its backlog when it is first used."""
        self.dedups = DedupTable(clock)
        self.shared = SharedContents(None)
        self.waiters = Waiters()
        self.arrival_listeners: dict[int, list[Callable[[Message], None]]] = {}
        self.last_sequence = 0
        self.blocks = 0
        self.journal: Journal | None = None
        self.failure: str | None = None
        """Why there is no state, between a failed commit and the reload."""
        self.on_expired: Callable[[Expired], None] = lambda _: None
        self.on_dead_lettered: DeadLetterListener = lambda *_: None
        self.once_durable: Callable[..., None] = lambda *_: None
        """Calls a listener with the other arguments, once the changes so far are on disk."""
        self.room = EmbeddedCapacity(options, self._stored)
        self._queues = catalog.all(Queue)
        self._clock = clock
        self._options = options
        self._schedule_commit: Callable[[], None] = lambda: None
        catalog.watch(Queue, self._redefine)

    def load(self, journal: Journal, schedule_commit: Callable[[], None]) -> None:
        self.dedups.stop()  # an earlier attempt may have failed half way
        self.dedups = DedupTable(self._clock)
        recovered = journal.recover(self.dedups, 0)  # no time is to be trusted until `resume`
        if steady := SteadyTime.of(self._clock):
            steady.resume(recovered.position.time)
        now = self._clock.now()
        self.journal, self._schedule_commit, self.failure = journal, schedule_commit, None
        self.last_sequence = max(self.last_sequence, recovered.position.sequence)
        self._load_shared(journal, recovered.slots)
        for queue in self._queues.values():
            if slots := list(recovered.slots.pop(queue.id, {}).values()):
                slots.sort(key=lambda slot: slot.sequence)
                if queue.fifo:
                    for slot in slots:
                        if not slot.receive_count:
                            slot.visible_at = lifecycle.redelayed(queue, slot.sent_at, now)
                backlog = self.open(queue)
                backlog.add(slots, now)
                self.blocks += backlog.blocks
        for deleted_queue_id in recovered.slots:
            self.clear(deleted_queue_id)
        for queue_id in list(self.waiters.parked):  # those that waited through a failure
            self.offer_again(queue_id)

    def _load_shared(self, journal: Journal, recovered: dict[int, dict[int, Slot]]) -> None:
        """Take the contents out of what was recovered, and the copies whose content is lost."""
        contents = recovered.pop(SHARED_QUEUE_ID, {})
        copies: list[Slot] = []
        lost: dict[str, list[Slot]] = {}
        for queue in self._queues.values():
            slots = recovered.get(queue.id, {})
            own = [slot for slot in slots.values() if slot.shared]
            copies += own
            if orphans := [slot for slot in own if slot.shared not in contents]:
                for slot in orphans:
                    slots.pop(slot.sequence).state = GONE
                journal.removed(queue.id, orphans)
                lost[queue.arn] = orphans
        remark = " That counts any deleted ones that the damage brought back."
        recovery.report_lost_copies(self._options.damage, lost, remark)
        self.shared = SharedContents(journal)
        self.blocks += self.shared.load(contents, copies)

    def discard(self, failure: str) -> None:
        """Drop everything, and refuse every step until the next `load`."""
        for backlog in self.backlogs.values():
            backlog.stop()
        self.backlogs.clear()
        self.dedups.stop()
        self.shared = SharedContents(None)
        self.journal, self.failure, self.blocks = None, failure, 0

    def position(self) -> Position:
        return Position(self.last_sequence, self._clock.source())

    def next_sequence(self) -> int:
        self.last_sequence += 1
        return self.last_sequence

    def check(self) -> None:
        if self.failure:
            raise StoreUnavailable(self.failure)

    def check_room(self, size: int = 0) -> None:
        if size < self.room.allowance and self._options.max_stored_bytes is None:
            return
        if refusal := self.past_limit():
            raise self._options.refuse(refusal)
        self.room.admit(size)

    def past_limit(self) -> str | None:
        return self._options.past_limit(self.blocks * BLOCK_BYTES)

    def open(self, queue: Queue) -> Backlog:
        if backlog := self.backlogs.get(queue.id):
            return backlog
        self.check()
        current = self._queues.get(queue.key)
        if current is None or current.id != queue.id:
            raise errors.no_such_queue()
        backlog = self.backlogs[queue.id] = Backlog(current, self._clock, self.catch_up)
        return backlog

    def admit(self, backlog: Backlog, messages: Sequence[Message], now: Millis) -> list[DedupEntry]:
        """Add new messages, less the duplicates, and return what `enqueue` does."""
        queue = backlog.queue
        slots: list[Slot] = []
        dedups: list[DedupEntry] = []
        made: list[DedupEntry] = []
        dedup_table = self.dedups.table(queue.id) if queue.fifo else None
        for message in messages:
            self.last_sequence = sequence = self.last_sequence + 1
            if dedup_table:
                dedup = lifecycle.dedup_entry(queue, message, sequence)
                earlier = dedup_table.add(dedup, now)
                dedups.append(earlier or dedup)
                if earlier:
                    continue
                made.append(dedup)
            visible_at = lifecycle.AT_ONCE
            if message.delay or queue.delay:
                visible_at = lifecycle.first_visible_at(queue, message.sent_at, message.delay)
            blocks = message.size // BLOCK_BYTES + 1
            slots.append(
                Slot(sequence, message.sent_at, visible_at, message.group, blocks, message)
            )
        if made and self.journal:
            self.journal.dedups_added(made)
        self._add(backlog, slots, now)
        return dedups

    def admit_plain(self, backlog: Backlog, message: Message, now: Millis, is_copy: bool) -> bool:
        """A quicker `admit`, for one message that is visible at once and has no group.

        Returns False, and changes nothing, for any other. `is_copy` is for one of a fan-out.
        """
        if message.group or message.delay or not backlog.is_plain or self._clock.doubt:
            return False
        if self.arrival_listeners and backlog.queue.id in self.arrival_listeners:
            return False
        self.last_sequence = sequence = self.last_sequence + 1
        blocks = message.size // BLOCK_BYTES + 1
        slot = Slot(sequence, message.sent_at, lifecycle.AT_ONCE, None, blocks, message)
        if message.shared:
            self._share(slot)
            blocks = slot.blocks
        if journal := self.journal:
            journal.staged_blocks += blocks
            if is_copy:
                journal.added_copy(backlog.queue.id, slot, backlog.blocks)
            else:
                journal.added(backlog.queue.id, [slot], backlog.blocks)
        backlog.add_visible(slot, now)
        self.blocks += blocks
        self.room.allowance -= blocks * BLOCK_BYTES
        if self.waiters.parked and backlog.queue.id in self.waiters.parked:
            self.offer(backlog)
        return True

    def place(self, backlog: Backlog, entries: Sequence[Entry], now: Millis) -> None:
        """Add entries that already have a sequence and a history."""
        slots = [
            Slot(
                entry.sequence,
                entry.message.sent_at,
                entry.visible_at,
                entry.message.group,
                entry.message.size // BLOCK_BYTES + 1,
                entry.message,
                entry.receive_count,
                entry.first_received_at,
            )
            for entry in entries
        ]
        self.last_sequence = max([self.last_sequence, *(slot.sequence for slot in slots)])
        self._add(backlog, slots, now)

    def take_or_dead_letter(
        self, backlog: Backlog, count: int, until: Millis, dead_letters: DeadLetters, now: Millis
    ) -> tuple[list[Slot], int]:
        """Take slots, and move those received too often. The moves of one call are limited."""
        target, max_receive_count = dead_letters
        target_backlog = self.open(target)
        taken: list[Slot] = []
        moved = moved_blocks = 0
        while len(taken) < count and moved < SLOTS_PER_TURN:
            if moved_blocks > _MOVED_BLOCKS_PER_TURN:
                break
            slots = backlog.take(count - len(taken), until, now)
            if not slots:
                break
            for slot in slots:
                if slot.receive_count < max_receive_count:
                    taken.append(slot)
                    continue
                try:
                    entry = self.entry(slot)
                except PageLost:
                    self.put_back(backlog, list(dict.fromkeys(taken + slots)), now)
                    raise
                sequence = self.last_sequence + 1
                dead_letter = lifecycle.dead_lettered(entry, backlog.queue, sequence, now)
                stored = replace(dead_letter, message=self.moved(slot, dead_letter.message))
                self.place(target_backlog, [stored], now)  # first, or its content would go
                self.shared.arriving.clear()
                self.drop(backlog, [slot], now)
                self.on_dead_lettered(backlog.queue, target, [dead_letter])
                moved += 1
                moved_blocks += entry.message.size // BLOCK_BYTES + 1
        return taken, moved

    def moved(self, source: Slot, message: Message) -> Message:
        """A message that was made from the source goes on sharing its content, if it has that."""
        if not source.shared or message.shared:
            return message
        try:
            content = self.shared.read(source.shared)
        except StoreUnavailable:  # the message itself is whole, and can be stored so
            return message
        self.shared.expect(content, source.shared)
        return sharing(message, content)

    def drop(self, backlog: Backlog, slots: list[Slot], now: Millis) -> None:
        self.blocks -= backlog.drop(slots, now)
        if self.journal:
            self.journal.removed(backlog.queue.id, slots)
        if self.shared.slots.count:
            self.blocks -= self.shared.release(slots)
        if backlog.queue.id in self.waiters.parked:
            self.offer(backlog)

    def put_back(self, backlog: Backlog, taken: list[Slot], now: Millis) -> None:
        for slot in taken:
            if slot.state != GONE:
                backlog.reschedule(slot, lifecycle.AT_ONCE, now)

    def put_dedups(self, dedups: list[DedupEntry]) -> None:
        for dedup in dedups:
            self.dedups.add(dedup)
        if self.journal:
            self.journal.dedups_added(dedups)

    def clear(self, owner: int) -> None:
        """Forget the messages and dedup entries of a queue or topic."""
        self.dedups.clear(owner)
        if self.journal:
            self.journal.cleared(owner)
            self._schedule_commit()
        if backlog := self.backlogs.pop(owner, None):
            self.blocks -= backlog.blocks
            run_in_turns(self._free(backlog))

    def _free(self, backlog: Backlog) -> Iterator[None]:
        shared = self.shared
        for slots in backlog.free_slots():
            # After a reload the copies have been counted anew, and the purge may be undone.
            if shared is self.shared and (blocks := shared.release(slots)):
                self.blocks -= blocks
                self._schedule_commit()
            yield

    def catch_up(self, backlog: Backlog) -> None:
        """Do one turn's share of what the passing of time has made due."""
        before, now, expiries = backlog.blocks, self._clock.now(), self._options.expiries
        report, read_bytes = Expired(backlog.queue, now), 0
        unreadable_pages: set[int] = set()  # not tried twice: the search for a repair is slow

        def identify(slot: Slot) -> bool:
            nonlocal read_bytes
            if read_bytes >= READ_BYTES_PER_STEP or len(report.messages) >= _NAMED_PER_TURN:
                return False
            read_bytes += slot.blocks * BLOCK_BYTES
            if slot.message or slot.page not in unreadable_pages:
                try:
                    expiries.identify(report, slot.message or self.paged_message(slot))
                except StoreUnavailable:  # it expires all the same
                    unreadable_pages.add(slot.page)
            return True

        expired = backlog.catch_up(now, identify if expiries.may_read(now) else lambda _: True)
        self.blocks += backlog.blocks - before
        if expired and self.journal:
            self.journal.removed(backlog.queue.id, expired)
            self._schedule_commit()
        if expired:
            self.blocks -= self.shared.release(expired)
            report.count = len(expired)
            self.on_expired(report)
        self.offer(backlog)

    def entry(self, slot: Slot, *, with_body: bool = True) -> Entry:
        message = slot.message or self.paged_message(slot)
        if slot.shared and with_body:
            message = joined(message, self.shared.read(slot.shared))
        return Entry(
            message, slot.sequence, slot.visible_at, slot.receive_count, slot.first_received_at
        )

    def paged_message(self, slot: Slot) -> Message:
        assert self.journal, "only a checkpoint takes a message out of memory"
        return self.journal.pages.message(slot)

    def can_lease(self, backlog: Backlog) -> bool:
        return backlog.order.has_visible() and backlog.in_flight < self._options.max_in_flight

    def offer(self, backlog: Backlog) -> None:
        """Wake one long poll, if a lease would find something."""
        if self.can_lease(backlog):
            self.waiters.wake_one(backlog.queue.id)

    def offer_again(self, queue_id: int) -> None:
        if backlog := self.backlogs.get(queue_id):
            self.offer(backlog)

    def _add(self, backlog: Backlog, slots: list[Slot], now: Millis) -> None:
        if doubt := self._clock.doubt:
            for slot in slots:
                slot.sent_at += doubt
        if self.arrival_listeners:
            for listener in self.arrival_listeners.get(backlog.queue.id, ()):
                for slot in slots:
                    self.once_durable(listener, whole(self.entry(slot).message))
        if self.shared.arriving:
            for slot in slots:
                self._share(slot)
        before = backlog.blocks
        backlog.add(slots, now)
        added = backlog.blocks - before
        self.blocks += added
        self.room.allowance -= added * BLOCK_BYTES
        if self.journal:
            self.journal.added(backlog.queue.id, slots, before)
            self.journal.staged_blocks += added
        if backlog.queue.id in self.waiters.parked:
            self.offer(backlog)

    def _share(self, slot: Slot) -> None:
        if added := self.shared.hold(slot, self.next_sequence):
            self.blocks += added
            self.room.allowance -= added * BLOCK_BYTES

    def _stored(self) -> tuple[int, int]:
        messages = sum([backlog.slots.count for backlog in self.backlogs.values()])
        return messages, self.blocks * BLOCK_BYTES

    def _redefine(self, old: Queue | None, new: Queue | None) -> None:
        if old and not new:
            self.waiters.wake_all(old.id)
        elif new and (backlog := self.backlogs.get(new.id)):
            backlog.redefine(new, self._clock.now())
            self.offer(backlog)
