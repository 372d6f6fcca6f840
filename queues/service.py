"""What the SQS actions and the pumps share: finding a queue, sending to it, leasing from it."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import astuple, replace

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.iam.vault import Vault
from fanq.core.resources.metrics import CounterTables
from fanq.core.runtime.clock import NEVER, SECOND, Clock, Millis
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.ports import Secrets
from fanq.core.runtime.records import Records
from fanq.queues.attempts import ReceiveAttempt
from fanq.queues.commit import Committer
from fanq.queues.counters import BILLED_BYTES, QueueCounters
from fanq.queues.dedup import DedupEntry
from fanq.queues.message import Entry, Message, Receipt, UnsealedEntry
from fanq.queues.queue import Queue
from fanq.queues.receipts import ReceiptHandles
from fanq.queues.resources import Queues
from fanq.queues.settings import QueueSettings
from fanq.queues.steps import Steps
from fanq.queues.store import DeadLetters, MessageStore, TooManyInFlight


class Sqs:
    def __init__(
        self,
        store: MessageStore,
        records: Records,
        secrets: Secrets,
        clock: Clock,
        queues: Queues,
        vault: Vault,
        settings: QueueSettings,
        tables: CounterTables,
    ) -> None:
        self.store = store
        self.records = records
        self.catalog = store.catalog
        self.clock = clock
        self.cooldown = settings.cooldown
        self.queues = queues
        self.vault = vault
        self.handles = ReceiptHandles(secrets.secret("receipt handles"))
        self.counters = tables.of(QueueCounters)
        """By queue ARN. Only this package writes to them."""
        self.steps = Steps(store, clock, settings)
        self._full_history = self.steps.full
        self.commit = Committer(store, self.counters, self.steps).commit

    async def send(
        self, call: Call, queue: Queue, messages: Sequence[Message], reply: HeldReply | None = None
    ) -> Sequence[DedupEntry]:
        if queue.kms_key:
            messages = [await self.seal(call, queue, message) for message in messages]
        dedups = await self.store.enqueue(queue, messages, reply)
        if reply and reply.synced:
            reply.afterwards = partial(self._count_sent, call, queue, messages, dedups)
        else:
            self._count_sent(call, queue, messages, dedups)
        return dedups

    def _count_sent(
        self, call: Call, queue: Queue, messages: Sequence[Message], dedups: Sequence[DedupEntry]
    ) -> None:
        counters = self.counters[queue.key]
        count = len(messages)
        # Here and below, the commonest call is counted in place: a method call costs 1% of it.
        size = messages[0].size if count == 1 else -1
        if counters.smallest <= size <= counters.largest and size <= BILLED_BYTES:
            counters.unbatched_calls += 1
        else:
            size = counters.measure(messages)
            counters.count_call(count, size)
        if dedups:
            for message, dedup in zip(messages, dedups, strict=True):
                if message.id != dedup.value:
                    counters.deduplicated += 1
                    count, size = count - 1, size - message.size
        if queue.id in self._full_history or (dedups and count < len(messages)):
            self.steps.sent(call, queue, messages, dedups)
        counters.sent += count
        counters.sent_bytes += size

    async def lease(
        self,
        call: Call,
        queue: Queue,
        count: int,
        visibility: Millis | None = None,
        attempt: ReceiveAttempt | None = None,
        reply: HeldReply | None = None,
        refuse_at_limit: bool = False,
        dead_letters: bool = True,
        deadline: Millis = NEVER,
    ) -> list[Entry]:
        """Take what is visible now, with readable bodies."""
        if queue.kms_key:
            await self.vault.check_unseal(call, queue.key, queue.kms_key, queue.kms_key_reuse)
        if visibility is None:
            visibility = queue.visibility_timeout * SECOND
        target = self._dead_letters(queue) if queue.redrive and dead_letters else None
        try:
            entries = await self.store.lease(
                queue, count, visibility, target, attempt, reply, deadline
            )
        except TooManyInFlight:
            if refuse_at_limit:
                raise
            return []
        size, sealed = 0, False
        for entry in entries:
            size += entry.message.size
            if entry.message.data_key:
                sealed = True
        if sealed:
            entries = await self._readable(call, queue, entries)
        if reply and reply.synced:
            reply.afterwards = partial(self._count_received, call, queue, entries, size, attempt)
        else:
            self._count_received(call, queue, entries, size, attempt)
        return entries

    def _count_received(
        self,
        call: Call,
        queue: Queue,
        entries: list[Entry],
        size: int,
        attempt: ReceiveAttempt | None,
    ) -> None:
        counters, count = self.counters[queue.key], len(entries)
        if not (attempt and attempt.is_repeat):
            counters.received += count
            if queue.id in self._full_history and entries:
                self.steps.received(call, queue, entries)
        if count == 1 and size <= BILLED_BYTES:
            counters.unbatched_calls += 1
        else:
            counters.count_call(count, size)

    async def _readable(self, call: Call, queue: Queue, entries: list[Entry]) -> list[Entry]:
        """A message under an older key that is now unusable holds up only its own FIFO group."""
        readable, refusals, held_groups = [], [], set()
        for entry in entries:
            if queue.fifo and entry.message.group in held_groups:
                continue
            is_sealed = bool(entry.message.data_key)
            try:
                entry.message = await self.unseal(call, queue, entry.message)
                readable.append(UnsealedEntry(*astuple(entry)) if is_sealed else entry)
            except ApiError as refusal:
                refusals.append(refusal)
                held_groups.add(entry.message.group)
        if not readable:
            raise refusals[0]
        return readable

    async def remove(
        self, queue: Queue, receipts: Sequence[Receipt], reply: HeldReply | None = None
    ) -> list[bool]:
        if queue.id in self._full_history:
            removed = await self.steps.remove(queue, receipts)
        else:
            removed = await self.store.remove(queue, receipts, reply)
        if reply and reply.synced:
            reply.afterwards = partial(self._count_removed, queue, removed)
        else:
            self._count_removed(queue, removed)
        return removed

    def _count_removed(self, queue: Queue, removed: list[bool]) -> None:
        counters = self.counters[queue.key]
        if len(removed) == 1 and removed[0]:
            counters.deleted += 1
            counters.unbatched_calls += 1
        else:
            counters.deleted += sum(removed)
            counters.count_call(len(removed))

    async def seal(self, call: Call, queue: Queue, message: Message) -> Message:
        """The message as `queue` stores it: under its KMS key, if it has one."""
        if not queue.kms_key:
            return message
        body, data_key = await self.vault.seal(
            call, queue.key, queue.kms_key, queue.kms_key_reuse, message.body
        )
        return replace(message, body=body, data_key=data_key)

    async def unseal(self, call: Call, queue: Queue, message: Message) -> Message:
        if not message.data_key:
            return message
        body = await self.vault.unseal(
            call, queue.key, queue.kms_key_reuse, message.body, message.data_key
        )
        return replace(message, body=body, data_key=None)

    def _dead_letters(self, queue: Queue) -> DeadLetters | None:
        # If the dead-letter queue is deleted, or is the queue itself, messages stay where they are.
        target = self.queues.all.get(queue.redrive.target_arn) if queue.redrive else None
        if queue.redrive and target and target.arn != queue.arn:
            return target, queue.redrive.max_receive_count
        return None
