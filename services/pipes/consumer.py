"""A pipe at work: filter, enrich, transform, deliver."""

import asyncio
from contextlib import suppress

from fanq.core.api.arn import Arn
from fanq.core.iam.call import Call
from fanq.core.iam.principals import SERVICE_SESSION, ServiceRole, session_arn
from fanq.core.runtime.work_budget import STEP_BYTES, WorkBudget
from fanq.delivery.consumers.batch import Batch
from fanq.delivery.consumers.consumer import DEFAULT_CONCURRENCY, Consumer
from fanq.delivery.invocation import ASYNC_PAYLOAD_BYTES, DeliveryError, InvocableTarget
from fanq.delivery.route import Undeliverable
from fanq.delivery.service import Deliveries
from fanq.delivery.target import JoiningTarget, Target
from fanq.queues import limits
from fanq.queues.service import Sqs
from fanq.services.pipes.api import invalid
from fanq.services.pipes.bus_sender import BusSender
from fanq.services.pipes.destinations import PipeEndpoints
from fanq.services.pipes.invokers import AsyncFunctionInvoker, FunctionInvoker, HttpInvoker, Invoker
from fanq.services.pipes.pipe import (
    EnrichmentParameters,
    HttpParameters,
    Pipe,
    QueueParameters,
    TargetParameters,
)
from fanq.services.pipes.sender import Sender
from fanq.services.pipes.templates import InputTemplate, InputTemplateError, reserved_variables

_MOST_EVENTS = 10_000
_MOVE_BATCH = 200
_TARGET_TYPES = {"events": "http", "bus": "events"}


class PipeConsumer(Consumer):
    """Raises a ValidationException for parts that do not fit together."""

    def __init__(
        self,
        pipe: Pipe,
        sqs: Sqs,
        deliveries: Deliveries,
        destinations: PipeEndpoints,
        budget: WorkBudget,
    ) -> None:
        super().__init__(pipe)
        self._sqs = sqs
        self._deliveries = deliveries
        self._destinations = destinations
        self._budget = budget
        self._pipe = pipe
        self._enrichment = None
        if pipe.enrichment:
            parameters = pipe.enrichment_parameters or EnrichmentParameters()
            self._enrichment = self._invoker(pipe.enrichment, parameters)
        self._target = self._build_target(pipe.target_parameters or TargetParameters())
        self._steps = [step for step in (self._enrichment, self._target) if step]
        self._most_events = (
            _MOST_EVENTS if isinstance(self._target, Invoker) else limits.BATCH_ENTRIES
        )
        if self.batch_size > self._most_events:
            raise invalid(f"The batch size for this target can be at most {self._most_events}.")
        self._check_groups()

    @property
    def batch_size(self) -> int:
        # An endpoint takes one event at a time, so a batch would only make the others wait.
        has_endpoint = any(isinstance(step, HttpInvoker) for step in self._steps)
        return self._pipe.batch_size or (1 if has_endpoint else limits.BATCH_ENTRIES)

    @property
    def batch_size_in_use(self) -> int:
        # Between queues each message moves or fails by itself, so a larger batch is only quicker.
        pipe = self._pipe
        is_move = _service(pipe.target) == "sqs" and not pipe.enrichment
        if is_move and not pipe.window and not pipe.source_arn.endswith(".fifo"):
            return _MOVE_BATCH
        return self.batch_size

    @property
    def batch_bytes(self) -> int:
        if isinstance(self._target, AsyncFunctionInvoker):
            return ASYNC_PAYLOAD_BYTES - len("[]")
        # With no function or endpoint to see them, batches are sized to fit one commit.
        is_invoked = any(isinstance(step, Invoker) for step in self._steps)
        return super().batch_bytes if is_invoked else STEP_BYTES

    @property
    def concurrency(self) -> int:
        invokers = (step for step in self._steps if isinstance(step, Invoker))
        most = (invoker.target.concurrency(invoker.address) for invoker in invokers)
        return min([DEFAULT_CONCURRENCY, *filter(None, most)])

    def slots(self) -> asyncio.Semaphore | None:
        first = self._steps[0]
        if isinstance(first, Invoker) and not isinstance(first, AsyncFunctionInvoker):
            return first.target.slots(first.address)
        return None

    @property
    def role(self) -> ServiceRole | None:
        pipe = self._pipe
        if pipe.owner != session_arn(pipe.role_arn, SERVICE_SESSION):
            return None  # the role did not exist, so the pipe acts as its creator
        return ServiceRole(pipe.role_arn, "pipes.amazonaws.com", pipe.arn)

    def check_targets(self, call: Call) -> None:
        for step in self._steps:
            step.check(call)

    def check_ready(self) -> None:
        for step in self._steps:
            if isinstance(step, Invoker):
                step.target.check_ready(step.address)

    async def deliver(self, batch: Batch) -> None:
        events = batch.events
        if self._enrichment:
            events = await self._enrichment.enrich(batch)
            await batch.lease.check()
            if len(events) > self._most_events:
                raise DeliveryError(f"The enrichment returned more than {self._most_events} events")
        if events:
            await self._target.send(batch, events)

    def _build_target(self, parameters: TargetParameters) -> Sender | Invoker:
        target = self._pipe.target
        service = _service(target)
        if parameters.sqs_queue_parameters and service != "sqs":
            raise invalid("SqsQueueParameters apply only to a queue.")
        if parameters.lambda_function_parameters and service != "lambda":
            raise invalid("LambdaFunctionParameters apply only to a function.")
        if parameters.event_bridge_event_bus_parameters and service != "bus":
            raise invalid("EventBridgeEventBusParameters apply only to an event bus.")
        if target == self._pipe.source_arn:
            raise invalid("The target cannot be the source.")
        if isinstance(found := self._find(target), JoiningTarget):
            template = self._template(target, parameters)
            ordering = parameters.sqs_queue_parameters or QueueParameters()
            sender = BusSender if service == "bus" else Sender
            return sender(found, self._pipe, template, ordering, self._deliveries, self._budget)
        invoker = self._invoker(target, parameters)
        invocation = parameters.lambda_function_parameters
        if invocation and invocation.invocation_type == "FIRE_AND_FORGET":
            return AsyncFunctionInvoker(
                invoker.target, self._pipe.arn, target, invoker.template, self._sqs.steps
            )
        return invoker

    def _find(self, address: str) -> Target | None:
        service = _service(address) or ""
        with suppress(Undeliverable):
            return self._deliveries.targets.get(_TARGET_TYPES.get(service, service))
        return None

    def _invoker(self, address: str, parameters: EnrichmentParameters) -> Invoker:
        template, pipe = self._template(address, parameters), self._pipe
        if isinstance(target := self._find(address), InvocableTarget):
            if _service(address) != "events":
                return FunctionInvoker(target, pipe.arn, address, template)
            arn, destination = self._destinations.find(address, pipe)
            http = parameters.http_parameters or HttpParameters()
            return HttpInvoker(target, pipe.arn, arn, template, destination, http, self._sqs)
        named = address if _service(address) else "this address"  # a URL may hold a password
        raise invalid(
            f"fanq does not support {named}. An enrichment is a function, an API destination "
            "or an HTTP URL. A target may also be a queue, a topic or a bus."
        )

    def _template(self, address: str, parameters: EnrichmentParameters) -> InputTemplate:
        if parameters.http_parameters and _service(address) != "events":
            raise invalid("HttpParameters apply only to an HTTP endpoint.")
        pipe = self._pipe
        constants = {
            "pipe-arn": pipe.key,
            "pipe-name": pipe.name,
            "source-arn": pipe.source_arn,
            "enrichment-arn": pipe.enrichment or "",
            "target-arn": pipe.target,
        }
        try:
            return InputTemplate(
                parameters.input_template, reserved_variables(self._sqs.clock, constants)
            )
        except InputTemplateError as error:
            raise invalid(f"Invalid InputTemplate: {error}.") from None

    def _check_groups(self) -> None:
        pipe = self._pipe
        ordering = pipe.target_parameters and pipe.target_parameters.sqs_queue_parameters
        if isinstance(self._target, Invoker):
            return
        if not pipe.target.endswith(".fifo"):
            if ordering and ordering.message_deduplication_id:
                raise invalid("MessageDeduplicationId applies only to a FIFO queue.")
        elif not pipe.source_arn.endswith(".fifo") and not (ordering and ordering.message_group_id):
            raise invalid("A FIFO target needs a FIFO source or, for a queue, a MessageGroupId.")


def _service(address: str) -> str | None:
    if address.startswith(("http://", "https://")):
        return "events"
    arn = Arn.parse(address)
    if arn and arn.service == "events" and arn.resource.startswith("event-bus/"):
        return "bus"
    return arn.service if arn else None
