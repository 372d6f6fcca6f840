"""The move of messages out of a dead-letter queue, by a move task or by hand."""

from collections.abc import Iterable

from msgspec.structs import replace

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.ids import new_uuid
from fanq.queues import sending
from fanq.queues.message import Entry, Message
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.store import Origin, Transaction


def came_from(message: Message) -> str:
    """The ARN of the queue that dead-lettered the message."""
    if message.dead_letter_source is None:
        raise ApiError(
            "CouldNotDetermineMessageSource",
            f"The message {message.id} was sent here directly, so name a queue to move it to.",
        )
    return message.dead_letter_source


async def plan_redrives(
    sqs: Sqs, call: Call, source: Queue, moves: Iterable[tuple[Entry, Queue]], by: str | None = None
) -> list[Transaction]:
    """Each move is an unsealed entry and its destination. A moved message counts as new."""
    transactions, now = [], sqs.clock.now()
    for entry, destination in moves:
        old = entry.message
        if old.size > destination.maximum_message_size:
            raise sending.too_large(destination)
        message = replace(
            old,
            id=new_uuid(),
            sent_at=now,
            deduplication_id=old.id if destination.fifo else None,
            delay=None,
            dead_letter_source=None,
            dead_lettered_at=None,
        )
        if destination.kms_key:
            message = await sqs.seal(call, destination, message)
        origin = Origin("redriven", source.key, source.id, [old.id], destination.key, by)
        transactions.append(
            Transaction(((destination, message),), source=(source, entry.sequence), origin=origin)
        )
    return transactions
