"""How a pipe sends events to a queue or a topic: one message for each."""

from collections import Counter

from fanq.core.iam.call import Call
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.work_budget import MESSAGE_BYTES, STEP_BYTES, WorkBudget
from fanq.delivery.consumers.batch import Batch
from fanq.delivery.consumers.events import BatchItem
from fanq.delivery.invocation import DeliveryError
from fanq.delivery.notification import Notification
from fanq.delivery.plain_deliveries import PlainDeliveries
from fanq.delivery.plan import Plan
from fanq.delivery.route import QueueOrTopic, Route, Undeliverable, target_type
from fanq.delivery.service import Deliveries
from fanq.delivery.target import JoiningTarget
from fanq.queues.commit import count_in_batches, count_singly
from fanq.queues.store import Transaction
from fanq.services.pipes.pipe import Pipe, QueueParameters
from fanq.services.pipes.templates import InputTemplate, dynamic


class _PipeRoute(Route):
    source_type = "pipe"
    is_batch = True

    def __init__(self, call: Call, pipe: Pipe, parameters: QueueParameters) -> None:
        super().__init__(call, pipe.arn, pipe.target)
        self._parameters = parameters

    def ordering(
        self, notification: Notification, target: QueueOrTopic
    ) -> tuple[str | None, str | None]:
        """What the parameters give always applies. The defaults apply only where needed."""
        has_group = self._parameters.message_group_id or target.fifo
        has_id = self._parameters.message_deduplication_id or not target.content_based_deduplication
        return (
            notification.group if has_group else None,
            notification.deduplication_id if has_id else None,
        )


class Sender:
    def __init__(
        self,
        target: JoiningTarget,
        pipe: Pipe,
        template: InputTemplate,
        parameters: QueueParameters,
        deliveries: Deliveries,
        budget: WorkBudget,
    ) -> None:
        self._target = target
        self._pipe = pipe
        self._template = template
        self._parameters = parameters
        self._deliveries = deliveries
        self._budget = budget
        self._fifo = pipe.target.endswith(".fifo")
        group, deduplication_id = parameters.message_group_id, parameters.message_deduplication_id
        self._group = dynamic(group) if group else None
        self._deduplication_id = dynamic(deduplication_id) if deduplication_id else None

    def check(self, call: Call) -> None:
        self._target.check(call, self._pipe.target)

    async def send(self, batch: Batch, events: list[BatchItem]) -> None:
        """A message leaves its queue in the commit that delivers it, unless it was enriched.

        An enrichment may make any number of events of one message, which is deleted afterwards.
        """
        moves = events is batch.events
        while events:
            events = await self._send_some(batch, events, moves)
        batch.removed = moves

    async def _send_some(
        self, batch: Batch, events: list[BatchItem], moves: bool
    ) -> list[BatchItem]:
        """Returns the events that do not fit in one commit, as when a template enlarges them."""
        rest: list[BatchItem] = []
        queue, is_retry = batch.queue, False

        async def planner() -> list[Transaction]:
            nonlocal is_retry
            if is_retry:
                await batch.lease.check()
            route = _PipeRoute(batch.call, self._pipe, self._parameters)
            made: Counter[str] = Counter()
            plans, origins, size, remaining = [], [], 0, iter(events)
            plain = PlainDeliveries(self._target, route, batch.lease.clock.now())
            is_plain = plain.is_possible and not (self._group or self._deduplication_id)
            for event in remaining:
                origin = event.origin
                if batch.reason and batch.will_retry(origin):
                    continue
                source = (queue, origin.sequence) if moves and origin else None
                try:
                    if is_plain and (delivery := plain.of(self._template.text(event))):
                        plan = Transaction((delivery,), None, (), source)
                    else:
                        plan = Plan(source=source)
                        await self._target.add(plan, route, self._notification(event, made))
                except (Undeliverable, DeliveryError) as error:
                    batch.fail(origin, _reason(route, error))
                    continue
                if batch.has_history:
                    plan.origin = batch.origin(origin, self._pipe.arn, self._pipe.target)
                plans.append(plan)
                origins.append(origin)
                for _, message in plan.deliveries:
                    size += message.size + MESSAGE_BYTES
                if moves and size >= STEP_BYTES:
                    break
            rest[:] = remaining
            # A retry does not wait again, or steady changes to the catalog could starve it.
            if not is_retry:
                is_retry = True
                await self._budget.take(size)
            if moves:
                return plans
            for plan in plans:
                plan.admission = "as a move"
            # A later event of an enriched message may have failed.
            pairs = zip(plans, origins, strict=True)
            return [plan for plan, origin in pairs if not batch.will_retry(origin)]

        count = count_in_batches if target_type(self._pipe.target) == "sqs" else count_singly
        await self._deliveries.commit_or_wait(planner, count)
        return rest

    def _notification(self, event: BatchItem, made: Counter[str]) -> Notification:
        group = event.origin.message.group if event.origin else None
        if self._group:
            group = self._group(event)
        deduplication_id = None
        if self._deduplication_id:
            deduplication_id = self._deduplication_id(event)
        elif self._fifo:
            deduplication_id = _derived_id(event, made)
        body = self._template.text(event)
        return Notification(new_uuid(), body, group=group, deduplication_id=deduplication_id)


def _reason(route: Route, error: Undeliverable | DeliveryError) -> str:
    """A target's own reason may quote a value from the message, so only its code is shown."""
    if isinstance(error, DeliveryError):
        return str(error)
    noun = {"sqs": "queue", "sns": "topic", "events": "event bus"}[route.target_type]
    return f"The target {noun} refused a message: {error.code}"


def _derived_id(event: BatchItem, made: Counter[str]) -> str:
    """A deduplication id that a retry repeats. `made` counts the events of each message so far."""
    if event.origin is None:
        return new_uuid()
    message_id = event.origin.message.id
    made[message_id] += 1
    return f"{message_id}-{made[message_id]}"
