"""Polls a queue for a trigger or a pipe: lease, filter, deliver, delete."""

from weakref import WeakValueDictionary

from fanq.core.api.errors import ApiError
from fanq.core.iam import access
from fanq.core.iam.call import Call, Peer
from fanq.core.iam.principals import PrincipalLookup
from fanq.core.patterns import Document, Pattern
from fanq.core.runtime.clock import SECOND
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.work_budget import MESSAGE_BYTES, TURN_BYTES, runs
from fanq.delivery.consumers.activity import Activity
from fanq.delivery.consumers.batch import Batch
from fanq.delivery.consumers.consumer import Consumer
from fanq.delivery.consumers.events import BatchItem, record_event
from fanq.delivery.invocation import DeliveryError, InvocationError
from fanq.delivery.leases import Lease, Leases
from fanq.delivery.pump import Pump
from fanq.delivery.queue_target import QueueTarget
from fanq.queues import limits
from fanq.queues.message import Entry, UnsealedEntry
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.steps import Step, StepKind

_SOURCE_ACTIONS = ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")


class Poller:
    def __init__(
        self, sqs: Sqs, queues: QueueTarget, jobs: Jobs, info: NodeInfo, principals: PrincipalLookup
    ) -> None:
        self._sqs = sqs
        self._queues = queues
        self._jobs = jobs
        self._info = info
        self._principals = principals
        self._leases: WeakValueDictionary[str, Leases] = WeakValueDictionary()

    def check(self, consumer: Consumer, call: Call) -> Queue:
        """The source queue, if the caller may do all that the consumer does."""
        source = self._queues.find(call, consumer.definition.source_arn, *_SOURCE_ACTIONS)
        consumer.check_targets(call)
        return source

    def owners_call(self, consumer: Consumer) -> Call:
        definition, role = consumer.definition, consumer.role
        caller = (
            self._principals.assume(role)
            if role
            else self._principals.principal(definition.owner, definition.session_policy)
        )
        if caller is None:
            raise access.denied(f"{definition.owner} is not a known user or role.")
        return Call(caller, definition.region, self._info.base_url, Peer(secure=True))

    async def run(self, consumer: Consumer, activity: Activity) -> None:
        """Consume until cancelled. Raises once a resource or a permission is missing."""
        definition, version = consumer.definition, self._principals.version
        call, role = self.owners_call(consumer), consumer.role
        source = self.check(consumer, call)

        def before_lease(queue: Queue) -> None:
            nonlocal version, role
            if self._principals.version != version or consumer.role != role:
                version, role = self._principals.version, consumer.role
                pump.call = self.owners_call(consumer)
            self.check(consumer, pump.call)
            consumer.check_ready()
            # With no timeout at all, each free slot would take the same message again.
            pump.visibility = max(queue.visibility_timeout, 1) * SECOND

        pump: Pump = Pump(
            sqs=self._sqs,
            jobs=self._jobs,
            source_arn=definition.source_arn,
            call=call,
            handle=lambda lease: self._handle(consumer, pump.call, lease, activity),
            batch_size=consumer.batch_size_in_use,
            batch_bytes=consumer.batch_bytes,
            # A lease holds back the rest of each FIFO group that it takes from.
            first_lease=limits.BATCH_ENTRIES if source.fifo else 1,
            window=(definition.window or 0) * SECOND,
            concurrency=consumer.concurrency,
            before_lease=before_lease,
            slots=consumer.slots,
            earlier_leases=self._leases,
        )
        await pump.run()

    async def _handle(
        self, consumer: Consumer, call: Call, lease: Lease, activity: Activity
    ) -> None:
        queue, entries = lease.queue, lease.entries
        activity.received += len(entries)
        events, unwanted = await self._filter(consumer.definition.patterns, queue, entries)
        has_history = queue.id in self._sqs.steps.full
        if unwanted:
            if has_history:
                self._sqs.steps.tell(self._step("filtered", consumer, lease, unwanted))
            await lease.remove([entry.receipt for entry in unwanted], self._sqs.remove)
            activity.filtered += len(unwanted)
        left = len(events)
        sizes = [len(event.record) + len(",") for event in events]
        for part, size in runs(events, sizes, consumer.batch_bytes):
            await self._jobs.budget.take(size)
            batch = Batch(call, lease, part, has_history=has_history)
            delivered = await self._deliver(consumer, batch)
            activity.delivered += delivered
            left -= delivered
            if batch.reason:
                activity.fail(batch.reason, self._sqs.clock.now())
                if queue.fifo:
                    break
        activity.failed += left
        consumer.count(len(unwanted), len(events) - left, left)

    async def _filter(
        self, patterns: list[Pattern], queue: Queue, entries: list[Entry]
    ) -> tuple[list[BatchItem], list[Entry]]:
        """The events that pass the filters, and the messages that do not."""
        handles, now = self._sqs.handles, self._sqs.clock.now()
        events, unwanted = [], []
        sizes = [entry.message.size + MESSAGE_BYTES for entry in entries]
        for run, size in runs(entries, sizes, TURN_BYTES):
            await self._jobs.budget.take(size)
            for entry, handle in zip(run, handles.issue(queue, run, now), strict=True):
                event = record_event(queue, entry, handle)
                if not patterns or _matches_any(patterns, Document(event.parsed)):
                    events.append(event)
                else:
                    unwanted.append(entry)
        return events, unwanted

    async def _deliver(self, consumer: Consumer, batch: Batch) -> int:
        """Deletes the messages that the target took, and returns their number."""
        batch.lease.invocations, error_message = [], None
        try:
            await batch.lease.check()
            await consumer.deliver(batch)
        except (DeliveryError, ApiError) as error:
            batch.fail(None, str(error))
            is_sealed = any(isinstance(each, UnsealedEntry) for each in batch.lease.entries)
            if isinstance(error, InvocationError) and not is_sealed:
                error_message = error.message
        for reason, failed in batch.failures().items() if batch.reason else ():
            step = self._step("failed", consumer, batch.lease, failed)
            step.detail, step.reply = reason, error_message
            self._sqs.steps.tell(step)
        succeeded = batch.succeeded()
        if batch.has_history and succeeded and not batch.removed:
            self._sqs.steps.tell(self._step("handled", consumer, batch.lease, succeeded))
        if not batch.removed:
            receipts = [each.receipt for each in succeeded if each.sequence not in batch.deleted]
            if receipts:
                await batch.lease.remove(receipts, self._sqs.remove)
        return len(succeeded)

    def _step(self, kind: StepKind, consumer: Consumer, lease: Lease, entries: list[Entry]) -> Step:
        ids = [entry.message.id for entry in entries]
        step = self._sqs.steps.new(kind, lease.queue.arn, lease.queue.id, ids)
        step.by, step.invocations = consumer.handler_arn, lease.invocations[:]
        step.receive_counts = [entry.receive_count for entry in entries]
        return step


def _matches_any(patterns: list[Pattern], document: Document) -> bool:
    return any(pattern.matches(document) for pattern in patterns)
