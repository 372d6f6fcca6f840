"""SendMessage and SendMessageBatch."""

import asyncio
from itertools import repeat
from typing import Annotated, TypeAlias

from msgspec import field

from fanq.core.api.actions import Shape, flattened
from fanq.core.api.attributes import attributes_md5, attributes_md5_and_size, attributes_size
from fanq.core.api.errors import ApiError
from fanq.core.api.text import md5_hex
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import Millis
from fanq.core.runtime.ids import new_uuid
from fanq.queues import errors, limits, sending
from fanq.queues.api import SQS
from fanq.queues.batches import Failed, Failures, check_entries
from fanq.queues.dedup import DedupEntry
from fanq.queues.lifecycle import sequence_number
from fanq.queues.message import Message
from fanq.queues.message_attributes import (
    SentValue,
    checked_attributes,
    checked_trace_header,
    drop_empty_lists,
)
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs

UserAttributes: TypeAlias = Annotated[dict[str, SentValue], flattened("MessageAttribute")]
SystemAttributes: TypeAlias = Annotated[dict[str, SentValue], flattened("MessageSystemAttribute")]

_HASHED_ON_THE_LOOP = 128 * 1024
"""A longer body is hashed in a thread, since its MD5 is half the cost of the call."""


class Sendable(Shape):
    message_body: str = ""
    delay_seconds: int | None = None
    message_attributes: UserAttributes | None = None
    message_system_attributes: SystemAttributes | None = None
    message_group_id: str | None = None
    message_deduplication_id: str | None = None


class SendMessageRequest(Sendable):
    queue_url: str | None = None


class SendMessageResult(Shape):
    message_id: str
    body_md5: str = field(name="MD5OfMessageBody")
    attributes_md5: str | None = field(default=None, name="MD5OfMessageAttributes")
    system_attributes_md5: str | None = field(default=None, name="MD5OfMessageSystemAttributes")
    sequence_number: str | None = None


class SendEntry(Sendable):
    id: str = ""


class SendMessageBatchRequest(Shape):
    queue_url: str | None = None
    entries: Annotated[list[SendEntry], flattened("SendMessageBatchRequestEntry")] = []


class SentEntry(SendMessageResult):
    id: str = ""


class SendMessageBatchResult(Shape):
    successful: Annotated[list[SentEntry], flattened("SendMessageBatchResultEntry")] = []
    failed: Failures = []


@SQS.action(inline=True)
async def send_message(sqs: Sqs, call: Call, request: SendMessageRequest) -> SendMessageResult:
    url, action = request.queue_url, "SendMessage"
    queue = sqs.queues.known(call, url, action) or await sqs.queues.find(call, url, action)
    body_md5 = None
    if len(request.message_body) > _HASHED_ON_THE_LOOP:
        data = request.message_body.encode()
        body_md5 = await asyncio.get_running_loop().run_in_executor(None, md5_hex, data)
    message = _message(queue, call, request, sqs.clock.now(), body_md5)
    if message.size > queue.maximum_message_size:
        raise sending.too_large(queue)
    dedups = await sqs.send(call, queue, (message,), call.held_reply)
    result = SendMessageResult(message.id, message.body_md5)
    if dedups or request.message_attributes or request.message_system_attributes:
        _complete(result, request, message, dedups[0] if dedups else None)
    return result


@SQS.action(inline=True)
async def send_message_batch(
    sqs: Sqs, call: Call, request: SendMessageBatchRequest
) -> SendMessageBatchResult:
    url, action = request.queue_url, "SendMessage"
    queue = sqs.queues.known(call, url, action) or await sqs.queues.find(call, url, action)
    check_entries("SendMessageBatch", request.entries)
    if queue.fifo:
        _check_fifo_entries(queue, request.entries)
    now = sqs.clock.now()
    messages: list[Message] = []
    accepted: list[SendEntry] = []
    result = SendMessageBatchResult()
    size = 0
    for entry in request.entries:
        try:
            message = _message(queue, call, entry, now)
            if message.size > queue.maximum_message_size:
                raise sending.too_large(queue, "cannot be validated")
        except ApiError as error:
            result.failed.append(Failed.of(entry, error))
            size += len(entry.message_body.encode()) + attributes_size(
                entry.message_attributes or {}
            )
        else:
            messages.append(message)
            accepted.append(entry)
            size += message.size
    if size > limits.MESSAGE_BYTES:
        raise errors.prefixed(
            "BatchRequestTooLong",
            f"Batch requests cannot be longer than {limits.MESSAGE_BYTES} bytes. "
            f"You have sent {size} bytes.",
        )
    dedups = await sqs.send(call, queue, messages, call.held_reply)
    for entry, message, dedup in zip(accepted, messages, dedups or repeat(None)):  # noqa: B905
        sent = SentEntry(message.id, message.body_md5, None, None, None, entry.id)
        if dedup or entry.message_attributes or entry.message_system_attributes:
            _complete(sent, entry, message, dedup)
        result.successful.append(sent)
    return result


def _message(
    queue: Queue, call: Call, request: Sendable, now: Millis, body_md5: str | None = None
) -> Message:
    body = request.message_body
    data = body.encode()
    sending.check_body(body, data)
    size = len(data)
    attributes = digest = None
    if sent := request.message_attributes:
        drop_empty_lists(sent)
        attributes = checked_attributes(sent)
        digest, attribute_bytes = attributes_md5_and_size(sent)
        size += attribute_bytes
        if attributes != sent:  # a number was trimmed, so a receiver gets another digest
            digest = None
    group, deduplication_id = request.message_group_id, request.message_deduplication_id
    if queue.fifo or group is not None or deduplication_id is not None:
        sending.check_ordering(queue, group, deduplication_id)
        if queue.fifo and deduplication_id is None:
            deduplication_id = sending.content_deduplication_id(data)
    delay = request.delay_seconds
    system = request.message_system_attributes
    if system:
        drop_empty_lists(system)
    return Message(
        new_uuid(),
        body,
        body_md5 or md5_hex(data),
        size,
        call.caller.user_id,
        now,
        attributes,
        group,
        deduplication_id,
        None if delay is None else sending.checked_delay(queue, delay),
        checked_trace_header(system) if system else call.trace_header,
        digest,
    )


def _check_fifo_entries(queue: Queue, entries: list[SendEntry]) -> None:
    """A missing group or deduplication id fails the whole batch."""
    for entry in entries:
        if entry.message_group_id is None:
            raise errors.invalid_parameter(errors.missing_parameter("MessageGroupId").message)
        if entry.message_deduplication_id is None and not queue.content_based_deduplication:
            raise sending.no_deduplication_id()


def _complete(
    result: SendMessageResult, request: Sendable, message: Message, dedup: DedupEntry | None
) -> None:
    # Clients check these digests, so they cover numbers as sent, with any leading zeros.
    if request.message_attributes:
        result.attributes_md5 = message.attributes_md5 or attributes_md5(request.message_attributes)
    if request.message_system_attributes:
        result.system_attributes_md5 = attributes_md5(request.message_system_attributes)
    if dedup:
        result.message_id = dedup.value
        result.sequence_number = sequence_number(dedup.sequence)
