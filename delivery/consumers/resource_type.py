"""What the resource types of triggers and pipes share."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.patterns import PatternError, parse_event_pattern
from fanq.core.patterns.dialects import TRIGGERS
from fanq.core.resources.resource_type import ResourceType
from fanq.core.runtime.catalog import CatalogStore, Edit
from fanq.delivery.consumers.consumer import Consumer
from fanq.delivery.consumers.definition import D
from fanq.delivery.consumers.supervisor import Supervisor
from fanq.queues import limits
from fanq.queues.queue import Queue


class ConsumerType(ResourceType[D]):
    dialect = TRIGGERS

    def __init__(self, store: CatalogStore, supervisor: Supervisor) -> None:
        super().__init__(store)
        self.clock = supervisor.clock
        self._supervisor = supervisor
        self._poller = supervisor.poller

    @abstractmethod
    def invalid(self, message: str) -> ApiError:
        """The service's error for a definition that cannot work."""

    @abstractmethod
    def consumer(self, definition: D) -> Consumer: ...

    def locate(self, call: Call, reference: str) -> tuple[str, D | None]:
        """No policy can grant access to another account's, so it counts as missing."""
        arn, found = super().locate(call, reference)
        if not arn.startswith(self.arn(call, "")):
            raise self.not_found(arn)
        return arn, found

    @asynccontextmanager
    async def editing(
        self, call: Call, reference: str, action: str
    ) -> AsyncIterator[tuple[D, Edit]]:
        async with super().editing(call, reference, action) as (old, edit):
            yield old, edit
        await self._supervisor.until_earlier_versions_end(old)

    def check(self, call: Call, definition: D) -> Queue:
        """The source queue, if the definition is sound and both caller and owner may run it."""
        consumer = self.consumer(definition)
        try:
            for text in definition.filters:
                parse_event_pattern(text, self.dialect)
            source = self._poller.check(consumer, call)
            self._poller.check(consumer, self._poller.owners_call(consumer))
        except PatternError as error:
            raise self.invalid(f"Invalid filter pattern definition. Reason: {error}") from None
        except ApiError as error:
            if error.status == 403:
                raise self.denied(error.message) from None
            raise self.invalid(error.message) from None
        if source.region != definition.region:
            raise self.invalid(f"The source queue must be in {definition.region}.")
        is_large = consumer.batch_size > limits.BATCH_ENTRIES
        if source.fifo and is_large:
            raise self.invalid("The batch size for a FIFO queue can be at most 10.")
        if source.fifo and definition.window:
            raise self.invalid("Batching window is not supported for FIFO queues")
        if is_large and not definition.window:
            raise self.invalid(
                "Maximum batch window in seconds must be greater than 0 if maximum batch size is "
                "greater than 10"
            )
        return source

    def save_change(self, edit: Edit, old: D, new: D) -> D:
        """A change restarts the consumer, so an update that changes nothing stores nothing."""
        if new != old:
            new = replace(new, modified_at=self.clock.now())
            edit.put(new)
        return new

    def problem(self, definition: D) -> str | None:
        """Why the consumer is paused on this node, as AWS's APIs report it."""
        activity = self._supervisor.activity(definition)
        return f"PROBLEM: {activity.last_error}" if activity.paused else None
