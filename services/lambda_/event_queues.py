"""A function's own outbox, for asynchronous callers that have none, such as Invoke and pipes.

The outbox and the queue of kept events are made with the function's first event.
"""

from functools import partial

from fanq.core.api.arn import Arn
from fanq.core.iam.access import authorise, service_call
from fanq.core.iam.call import Call
from fanq.core.runtime.catalog import CatalogStore
from fanq.core.runtime.clock import Clock
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.log import log
from fanq.delivery.invocation import ASYNC_PAYLOAD_BYTES, InvocationError
from fanq.delivery.kept import KeptMessages
from fanq.delivery.log import DeliveryEvent
from fanq.delivery.notification import Notification
from fanq.delivery.owners import OutboxOwner, hidden_queue
from fanq.delivery.plan import Plan
from fanq.delivery.route import Route
from fanq.delivery.service import Deliveries
from fanq.queues.queue import Queue
from fanq.services.lambda_.function import Reference

KEPT_EVENTS_ACTION = "PutFunctionEventInvokeConfig"
"""On AWS, this is the right to say where a function's failed events go."""
_OUTBOX, _KEPT = "events:", "failed-events:"
"""What the names of the two queues put before the last part of the function's ARN."""


class _OwnEvents(Route):
    source_type = "function"

    def __init__(self, arn: str) -> None:
        super().__init__(service_call("lambda.amazonaws.com", arn), arn, arn)
        self.owner = arn

    def count(self, event: DeliveryEvent) -> None:
        if event.next_retry_at:
            log.warning("event left for a retry", function=self.owner, reason=event.detail)


class EventQueues:
    def __init__(
        self, deliveries: Deliveries, kept: KeptMessages, store: CatalogStore, clock: Clock
    ) -> None:
        self._kept = kept
        self._deliveries = deliveries
        self._store = store
        self._clock = clock
        self._routes: dict[str, Route] = {}
        store.catalog.watch(Queue, self._queue_changed)

    async def accept(
        self, reference: Reference, payload: bytes, *, is_passed_on: bool = False
    ) -> str:
        """Store a JSON event and return its request id. The caller has been authorised."""
        if len(payload) > ASYNC_PAYLOAD_BYTES:
            raise InvocationError.too_large("asynchronous event", ASYNC_PAYLOAD_BYTES)
        arn = reference.function_arn
        event = Notification(new_uuid(), payload.decode(), route_key=reference.given_qualifier)

        async def planner() -> list[Plan]:
            while self._deliveries.owners.outbox(arn) is None:
                await self._create_queues(arn)
            plan = Plan(admission="as a move" if is_passed_on else "as a send")
            await self._deliveries.dispatch(plan, self._routes[arn], event)
            return [plan]

        deliveries = self._deliveries
        await (deliveries.commit_or_wait if is_passed_on else deliveries.commit)(planner)
        return event.message_id

    async def delete(self, arn: str) -> None:
        """With its function, so that a later one of the same name does not get the events."""
        if arn not in self._routes:
            return
        lost = await self._kept.count_waiting(arn) + await self._kept.count(arn)
        async with self._store.edit_catalog() as edit:
            for queue_arn in _queue_arns(arn):
                if queue := self._store.catalog.get(Queue, queue_arn):
                    edit.delete(queue)
        if lost:
            log.warning("events deleted with their function", function=arn, events=lost)

    async def _create_queues(self, arn: str) -> None:
        async with self._store.edit_catalog() as edit:
            for queue_arn in _queue_arns(arn):
                if self._store.catalog.get(Queue, queue_arn) is None:
                    edit.put(hidden_queue(queue_arn, self._clock.now()))

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        queue = new or old
        if not (queue and queue.hidden and queue.name.startswith(_OUTBOX)):
            return
        arn = str(Arn("lambda", queue.region, queue.account, queue.name.removeprefix(_OUTBOX)))
        if new:
            route = self._routes[arn] = _OwnEvents(arn)
            check = partial(_authorise_kept, arn)
            owner = OutboxOwner(arn, lambda *_: route, *_queue_arns(arn), authorise=check)
            self._deliveries.owners.put(owner)
        else:
            self._deliveries.owners.remove(arn)
            del self._routes[arn]


def _authorise_kept(function_arn: str, call: Call, redelivers: bool) -> None:
    authorise(call, f"lambda:{KEPT_EVENTS_ACTION}", function_arn)


def _queue_arns(function_arn: str) -> tuple[str, str]:
    _, _, _, region, account, resource = function_arn.split(":", 5)
    outbox, kept = (str(Arn("sqs", region, account, each + resource)) for each in (_OUTBOX, _KEPT))
    return outbox, kept
