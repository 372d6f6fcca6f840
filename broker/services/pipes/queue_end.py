"""A queue as the target of a pipe."""

import asyncio
from collections import Counter
from contextlib import suppress

from fanq.broker.node import Node
from fanq.broker.services.consumers.batch import Batch
from fanq.broker.services.consumers.consumer import LARGE_MESSAGE_BYTES, DeliveryError, find_queue
from fanq.broker.services.consumers.events import Event
from fanq.broker.services.pipes.ends import End, derived_id
from fanq.broker.services.pipes.pipe import QueueParameters
from fanq.broker.services.pipes.templates import Template, dynamic
from fanq.core.call import Call
from fanq.core.catalog import StaleCatalog
from fanq.core.errors import ApiError
from fanq.queues.message import Entry, Message
from fanq.queues.queue import Queue
from fanq.queues.sending import check_message, content_deduplication_id, new_message
from fanq.queues.store import Shipment


class QueueEnd(End):
    def __init__(
        self, node: Node, address: str, template: Template, parameters: QueueParameters
    ) -> None:
        super().__init__(node, address, template)
        group, deduplication_id = parameters.message_group_id, parameters.message_deduplication_id
        self._group = dynamic(group) if group else None
        self._deduplication_id = dynamic(deduplication_id) if deduplication_id else None

    def check(self, call: Call) -> None:
        find_queue(self.node, call, self.address, "SendMessage")

    async def send(self, batch: Batch, events: list[Event]) -> None:
        if events is batch.events:
            while not batch.removed:
                with suppress(StaleCatalog):
                    await self._move(batch)
            return
        # An enrichment may make any number of events of a message, so these are two steps.
        target = find_queue(self.node, batch.call, self.address, "SendMessage")
        built = await self._build(batch, events, target)
        if messages := [message for origin, message in built if not batch.will_retry(origin)]:
            await self.node.sqs.send(batch.call, target, messages)

    async def _move(self, batch: Batch) -> None:
        """Each message leaves the source in the step that puts its successor in the target."""
        sqs, version = self.node.sqs, self.node.catalog.version
        target = find_queue(self.node, batch.call, self.address, "SendMessage")
        built = await self._build(batch, batch.events, target)
        if target.kms_key:
            built = [(origin, await sqs.seal(batch.call, target, each)) for origin, each in built]
        moves = [
            Shipment([(target, message)], source=(batch.queue, origin.sequence))
            for origin, message in built
            if origin
        ]
        if moves:
            await sqs.store.ship(moves, version)
        batch.removed = True
        left, arrived = sqs.tallies[batch.queue.key], sqs.tallies[target.key]
        left.deleted += len(moves)
        left.count_call(len(moves))
        size = arrived.measure([message for _, message in built])
        arrived.sent += len(moves)
        arrived.sent_bytes += size
        arrived.count_call(len(moves), size)

    async def _build(
        self, batch: Batch, events: list[Event], target: Queue
    ) -> list[tuple[Entry | None, Message]]:
        sender, now = batch.call.caller.user_id, self.node.clock.now()
        is_ordered = target.fifo or self._group or self._deduplication_id
        made: Counter[str] = Counter()
        built = []
        for event in events:
            if batch.will_retry(event.origin):
                continue
            try:
                body = self.template.text(event)
                fields = self._ordering(event, body, target, made) if is_ordered else {}
                message = new_message(body, sender, now, **fields)
                check_message(target, message)
            except ApiError as error:
                # The refusal's text may quote a value from the message.
                batch.fail(event.origin, f"The target queue refused a message: {error.code}")
            except DeliveryError as error:
                batch.fail(event.origin, str(error))
            else:
                built.append((event.origin, message))
                if message.size > LARGE_MESSAGE_BYTES:
                    await asyncio.sleep(0)
        return built

    def _ordering(
        self, event: Event, body: str, target: Queue, made: Counter[str]
    ) -> dict[str, str | None]:
        group = event.origin.message.group if event.origin else None
        deduplication_id = None
        if self._deduplication_id:
            deduplication_id = self._deduplication_id(event)
        elif target.content_based_deduplication:
            deduplication_id = content_deduplication_id(body.encode())
        elif target.fifo:
            deduplication_id = derived_id(event, made)
        return {
            "group": self._group(event) if self._group else group,
            "deduplication_id": deduplication_id,
        }
