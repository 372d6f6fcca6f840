"""PurgeQueue."""

from fanq.core.call import Call
from fanq.core.clock import SECOND
from fanq.core.records import Record
from fanq.queues import errors
from fanq.queues.api import SQS
from fanq.queues.service import Sqs
from fanq.queues.shapes import QueueRequest

_RECENTLY_PURGED = "recently purged queues"


@SQS.action()
async def purge_queue(sqs: Sqs, call: Call, request: QueueRequest) -> None:
    queue = await sqs.directory.find(call, request.queue_url, "PurgeQueue")
    if sqs.cooldown and await sqs.store.records.get(_RECENTLY_PURGED, str(queue.id)):
        raise errors.prefixed(
            "PurgeQueueInProgress",
            f"Only one PurgeQueue operation on {queue.name} is allowed "
            f"every {sqs.cooldown} seconds.",
            403,
        )
    await sqs.store.purge(queue)
    if sqs.cooldown:
        until = sqs.clock.now() + sqs.cooldown * SECOND
        await sqs.store.records.put([Record(_RECENTLY_PURGED, str(queue.id), b"", until)])
