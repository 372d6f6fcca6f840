"""Tells listeners what happens to messages in queues, once it is durable.

The rare steps are told for every queue: dead-lettered, redriven, dropped as a duplicate, failed and
purged. The others are told only for a queue in `full`, which callers on a hot path test first.
"""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import count
from typing import Literal, TypeAlias

from msgspec import Struct

from fanq.core.iam.call import Call
from fanq.core.runtime.clock import SECOND, Clock, Millis
from fanq.core.runtime.tables import remember
from fanq.queues import lifecycle
from fanq.queues.dedup import DedupEntry
from fanq.queues.message import Entry, Message, Receipt
from fanq.queues.queue import Queue
from fanq.queues.settings import QueueSettings
from fanq.queues.sharing import whole
from fanq.queues.store import CommitResult, MessageStore, Origin, Transaction

StepKind: TypeAlias = Literal[
    "sent",
    "arrived",
    "received",
    "visibility-changed",
    "handled",
    "failed",
    "filtered",
    "forwarded",
    "deleted",
    "purged",
    "dead-lettered",
    "redriven",
    "deduplicated",
    "duplicate-dropped",
    "expired",
]

_REMEMBERED_LEASES = 20_000


class Step(Struct, array_like=True, gc=False):
    """What happened to some messages at one moment. It is stored, so field order matters."""

    kind: StepKind
    place: str
    """The ARN of a queue, or of a topic or a function."""
    place_id: int | None
    at: Millis
    serial: int
    """Orders one node's steps within a millisecond."""
    message_ids: list[str]
    by: str | None = None
    receive_counts: list[int] | None = None
    trace_header: str | None = None
    """Of the call that sent the messages, which names the invocation that made the call."""
    detail: str | None = None
    to: str | None = None
    to_id: str | None = None
    """The id at `to`, if it is a new one."""
    invocations: list[str] | None = None
    """The request ids under which functions handled the messages."""
    reply: str | None = None
    """How a function's error message began."""
    to_ids: list[str] | None = None
    """In place of `to_id`, one for each message: a redrive makes one step of a whole batch."""


def purge_id(queue_id: int) -> str:
    """Stands in a purge's step for all the messages of a queue."""
    return f"purge-{queue_id:018x}"


class Steps:
    def __init__(self, store: MessageStore, clock: Clock, settings: QueueSettings) -> None:
        self.full: set[int] = set()
        """The ids of the queues whose every step is told."""
        self.listeners: list[Callable[[Step], None]] = []
        self.arrival_listeners: list[Callable[[Queue, Sequence[Message]], None]] = []
        """Given the messages that enter a queue in `full`. No listener may wait or raise."""
        self._store = store
        self._clock = clock
        self._patterns = settings.full_history
        self._serials = count()
        self._leased: dict[int, tuple[str, Millis]] = {}
        """By sequence: the id of a message in flight, and until when it is sure to be there."""
        store.catalog.watch(Queue, self._queue_changed)
        store.dead_letter_listeners.append(self._dead_lettered)

    def is_forced(self, queue: Queue) -> bool:
        """Whether the broker's settings ask for the queue's full history."""
        return any(fnmatchcase(queue.name, pattern) for pattern in self._patterns)

    def force_all(self) -> None:
        self._patterns = ("*",)
        for queue in self._store.catalog.all(Queue).values():
            self._queue_changed(None, queue)

    def new(self, kind: StepKind, place: str, place_id: int | None, ids: list[str]) -> Step:
        return Step(kind, place, place_id, self._clock.now(), next(self._serials), ids)

    def tell(self, step: Step) -> None:
        for listener in self.listeners:
            listener(step)

    def sent(
        self, call: Call, queue: Queue, messages: Sequence[Message], dedups: Sequence[DedupEntry]
    ) -> None:
        if dedups:
            pairs = list(zip(messages, dedups, strict=True))
            messages = [message for message, dedup in pairs if message.id == dedup.value]
            for message, dedup in pairs:
                if message.id != dedup.value:
                    self._duplicate(queue, message, dedup, call.caller.arn)
        if messages and queue.id in self.full:
            step = self.new("sent", queue.key, queue.id, [each.id for each in messages])
            step.by, step.trace_header = call.caller.arn, call.trace_header
            self._entered(queue, messages, step)

    def received(self, call: Call, queue: Queue, entries: Sequence[Entry]) -> None:
        ids, counts = [], []
        for entry in entries:
            message = entry.message
            ids.append(message.id)
            counts.append(entry.receive_count)
            until = min(entry.visible_at, lifecycle.expires_at(queue, message.sent_at))
            remember(self._leased, entry.sequence, (message.id, until), _REMEMBERED_LEASES)
        step = self.new("received", queue.key, queue.id, ids)
        step.by, step.receive_counts = call.caller.arn, counts
        self.tell(step)

    async def identify(self, queue: Queue, sequences: Sequence[int]) -> dict[int, str]:
        """The ids of those entries that are still there. Call it before a step changes them."""
        ids, unknown, now = {}, [], self._clock.now()
        for sequence in sequences:
            leased = self._leased.pop(sequence, None)
            if leased and now < leased[1]:
                ids[sequence] = leased[0]
            else:
                unknown.append(sequence)
        for entry in await self._store.fetch(queue, unknown) if unknown else ():
            ids[entry.sequence] = entry.message.id
        return ids

    async def remove(self, queue: Queue, receipts: Sequence[Receipt]) -> list[bool]:
        """As the store's `remove`, for a queue in `full`."""
        sequences = [sequence for sequence, _ in receipts]
        ids = await self.identify(queue, sequences)
        removed = await self._store.remove(queue, receipts)
        pairs = zip(sequences, removed, strict=True)
        if gone := [ids.pop(each) for each, is_removed in pairs if is_removed and each in ids]:
            self.tell(self.new("deleted", queue.key, queue.id, gone))
        return removed

    async def extend(
        self, call: Call, queue: Queue, changes: Sequence[tuple[Receipt, Millis]]
    ) -> list[bool]:
        """As the store's `extend`, for a caller's change of visibility."""
        if queue.id not in self.full:
            return await self._store.extend(queue, changes)
        now = self._clock.now()
        ids = await self.identify(queue, [sequence for (sequence, _), _ in changes])
        changed = await self._store.extend(queue, changes)
        for ((sequence, _), visible_at), is_changed in zip(changes, changed, strict=True):
            if is_changed and sequence in ids:
                step = self.new("visibility-changed", queue.key, queue.id, [ids[sequence]])
                step.by = call.caller.arn
                step.detail = f"Visible again in {round((visible_at - now) / SECOND)} s."
                self.tell(step)
        return changed

    def purged(self, call: Call, queue: Queue) -> None:
        self._leased.clear()
        step = self.new("purged", queue.key, queue.id, [purge_id(queue.id)])
        step.by = call.caller.arn
        self.tell(step)

    async def identify_sources(self, transactions: Sequence[Transaction]) -> dict[int, str]:
        """By sequence, the ids of the messages that are about to leave queues in `full`."""
        ids: dict[int, str] = {}
        for each in transactions:
            if each.source and each.source[0].id in self.full:
                ids |= await self.identify(each.source[0], [each.source[1]])
        return ids

    def committed(
        self, outcomes: Sequence[tuple[Transaction, CommitResult]], source_ids: dict[int, str]
    ) -> None:
        """`source_ids` is from `identify_sources`.

        Redrives, which all leave the same queue, are told as one step for each destination.
        """
        redrives: dict[str, Step] = {}
        for transaction, result in outcomes:
            origin, has_other_steps = transaction.origin, self.full or result.duplicates
            if not (origin or has_other_steps) or result.source_gone:
                continue
            if has_other_steps or not origin or origin.kind != "redriven":
                self._tell_one_by_one(transaction, result, source_ids)
                continue
            if (step := redrives.get(origin.to)) is None:
                step = redrives[origin.to] = self._passing_on(origin, [])
                step.to_ids = []
            assert step.to_ids is not None
            step.message_ids.append(origin.message_ids[0])
            step.to_ids.append(transaction.deliveries[0][1].id)
        for step in redrives.values():
            self.tell(step)

    def _tell_one_by_one(
        self, transaction: Transaction, result: CommitResult, source_ids: dict[int, str]
    ) -> None:
        origin, source, duplicates = transaction.origin, transaction.source, result.duplicates
        source_id = source and source_ids.get(source[1])
        if source_id and any(message.id == source_id for _, message in transaction.deliveries):
            return  # it has only moved to the back of its queue
        if origin:
            self.passed_on(origin, transaction.new_id or transaction.deliveries[0][1].id)
        if source and source_id and not (origin and origin.kind == "redriven"):
            self.tell(self.new("deleted", source[0].key, source[0].id, [source_id]))
        for position, (queue, message) in enumerate(transaction.deliveries):
            if result.repeated or queue.hidden:
                continue
            if duplicates and position in duplicates:
                self._duplicate(queue, message, duplicates[position], None)
            elif queue.id in self.full:
                step = self.new("arrived", queue.key, queue.id, [message.id])
                self._entered(queue, (whole(message),), step)

    def passed_on(self, origin: Origin, new_id: str) -> None:
        step = self._passing_on(origin, origin.message_ids)
        step.to_id = new_id
        self.tell(step)

    def _passing_on(self, origin: Origin, ids: list[str]) -> Step:
        step = self.new(origin.kind, origin.place, origin.place_id, ids)
        step.by, step.to = origin.by, origin.to
        return step

    def dropped_duplicate(
        self, place: str, place_id: int, ids: tuple[str, str], key: str | None, by: str | None
    ) -> None:
        """`ids` are those of the duplicate and of the first message. A sender is given the last."""
        own = self.new("deduplicated", place, place_id, [ids[0]])
        own.detail = f"The message {ids[1]} had the deduplication id {key} too."
        first = self.new("duplicate-dropped", place, place_id, [ids[1]])
        first.detail = f"A later message had the deduplication id {key} too, and was dropped."
        own.by = first.by = by
        self.tell(own)
        self.tell(first)

    def _duplicate(self, queue: Queue, message: Message, first: DedupEntry, by: str | None) -> None:
        ids = message.id, first.value
        self.dropped_duplicate(queue.key, queue.id, ids, message.deduplication_id, by)

    def _entered(self, queue: Queue, messages: Sequence[Message], step: Step) -> None:
        step.at = messages[0].dead_lettered_at or messages[0].sent_at
        for listener in self.arrival_listeners:
            listener(queue, messages)
        self.tell(step)

    def _dead_lettered(self, source: Queue, target: Queue, entries: Sequence[Entry]) -> None:
        ids = [entry.message.id for entry in entries]
        step = self.new("dead-lettered", source.key, source.id, ids)
        step.to, step.receive_counts = target.key, [entry.receive_count for entry in entries]
        step.at = entries[0].message.dead_lettered_at or step.at
        self.tell(step)
        if target.id in self.full:
            messages = [entry.message for entry in entries]
            self._entered(target, messages, self.new("arrived", target.key, target.id, ids))

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if old:
            self.full.discard(old.id)
        if new and not new.hidden and (new.full_history or self.is_forced(new)):
            self.full.add(new.id)
