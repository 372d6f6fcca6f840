"""ReceiveRequestAttemptId: a receive whose reply was lost can be asked for again."""

from msgspec import Struct, json

from fanq.core.call import Call
from fanq.core.clock import SECOND, Millis
from fanq.queues import limits
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.store import Mark


class _Attempt(Struct, array_like=True):
    received_at: Millis
    leases: list[tuple[int, int, Millis]]


async def remember(
    sqs: Sqs, queue: Queue, attempt_id: str, entries: list[Entry], received_at: Millis
) -> None:
    expiry = received_at + limits.DEDUPLICATION_SECONDS * SECOND
    value = json.encode(_Attempt(received_at, _leases(entries))).decode()
    await sqs.store.remember([Mark(queue.id, _key(attempt_id), expiry, 0, value)])


async def repeat(
    sqs: Sqs, call: Call, queue: Queue, attempt_id: str, visibility: Millis
) -> tuple[list[Entry], Millis] | None:
    """The entries and time of an earlier attempt, hidden anew, unless one of them has changed."""
    mark = await sqs.store.recall(queue.id, _key(attempt_id))
    if mark is None:
        return None
    attempt = json.decode(mark.value, type=_Attempt)
    entries = await sqs.store.fetch(queue, [sequence for sequence, _, _ in attempt.leases])
    if _leases(entries) != attempt.leases:
        return None
    visible_at = sqs.clock.now() + visibility
    for entry in entries:
        entry.message = await sqs.unseal(call, queue, entry.message)
        entry.visible_at = visible_at
    if not all(await sqs.store.extend(queue, [(entry.receipt, visible_at) for entry in entries])):
        return None
    await remember(sqs, queue, attempt_id, entries, attempt.received_at)
    return entries, attempt.received_at


def _key(attempt_id: str) -> str:
    return f" attempt {attempt_id}"  # no deduplication key starts with a space


def _leases(entries: list[Entry]) -> list[tuple[int, int, Millis]]:
    return [(entry.sequence, entry.receive_count, entry.visible_at) for entry in entries]
