"""ReceiveMessage."""

import asyncio
from typing import Annotated

from msgspec import field

from fanq.core.api.actions import Shape, flattened
from fanq.core.api.attributes import Attributes, attributes_md5
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import SECOND, Millis
from fanq.queues import errors, limits, sending
from fanq.queues.api import SQS
from fanq.queues.attempts import ReceiveAttempt
from fanq.queues.message import Entry
from fanq.queues.message_attributes import selected
from fanq.queues.queue import Queue
from fanq.queues.receiving import system_attributes
from fanq.queues.service import Sqs
from fanq.queues.store import TooManyInFlight


class ReceiveMessageRequest(Shape):
    queue_url: str | None = None
    max_number_of_messages: int = 1
    visibility_timeout: int | None = None
    wait_time_seconds: int | None = None
    attribute_names: Annotated[list[str], flattened("AttributeName")] | None = None
    message_system_attribute_names: (
        Annotated[list[str], flattened("MessageSystemAttributeName")] | None
    ) = None
    message_attribute_names: Annotated[list[str], flattened("MessageAttributeName")] | None = None
    receive_request_attempt_id: str | None = None


class ReceivedMessage(Shape):
    message_id: str
    receipt_handle: str
    body_md5: str = field(name="MD5OfBody")
    body: str
    attributes: Annotated[dict[str, str], flattened("Attribute")] | None = None
    attributes_md5: str | None = field(default=None, name="MD5OfMessageAttributes")
    message_attributes: Annotated[Attributes, flattened("MessageAttribute")] | None = None


class ReceiveMessageResult(Shape):
    messages: Annotated[list[ReceivedMessage], flattened("Message")] = []


@SQS.action(inline=True)
async def receive_message(
    sqs: Sqs, call: Call, request: ReceiveMessageRequest
) -> ReceiveMessageResult:
    url, action = request.queue_url, "ReceiveMessage"
    queue = sqs.queues.known(call, url, action) or await sqs.queues.find(call, url, action)
    if not 1 <= (count := request.max_number_of_messages) <= limits.BATCH_ENTRIES:
        raise _out_of_range("MaxNumberOfMessages", count, "between 1 and 10")
    if (wait := request.wait_time_seconds) is None:
        wait = queue.receive_wait
    elif not 0 <= wait <= limits.WAIT_SECONDS:
        raise _out_of_range("WaitTimeSeconds", wait, ">= 0 and <= 20")
    if (timeout := request.visibility_timeout) is None:
        timeout = queue.visibility_timeout
    elif not 0 <= timeout <= limits.VISIBILITY_SECONDS:
        raise _out_of_range("VisibilityTimeout", timeout, "between 0 and 43200")
    visibility = timeout * SECOND
    if not call.peer.is_connected():  # it hung up while the call was held back
        return ReceiveMessageResult()

    attempt = None
    if queue.fifo and (attempt_id := request.receive_request_attempt_id) is not None:
        sending.check_token("ReceiveRequestAttemptId", attempt_id)
        attempt = ReceiveAttempt(queue, attempt_id)

    try:
        refuse = not (wait or queue.fifo)
        entries = await sqs.lease(call, queue, count, visibility, attempt, call.held_reply, refuse)
    except TooManyInFlight:
        await sqs.store.until_synced(queue)
        raise errors.over_limit("The maximum number of in flight messages is reached.") from None
    if wait and not entries:
        entries = await _long_poll(sqs, call, queue, count, visibility, wait, attempt)
    if not entries:
        await sqs.store.until_synced(queue)
        sqs.counters[queue.key].empty_receives += 1
        return ReceiveMessageResult()
    received_at = attempt.received_at if attempt else entries[0].visible_at - visibility
    return _result(sqs, call, request, queue, entries, received_at)


def _out_of_range(parameter: str, value: int, allowed: str) -> ApiError:
    return errors.invalid_value(parameter, value, f"Must be {allowed}, if provided.")


async def _long_poll(
    sqs: Sqs,
    call: Call,
    queue: Queue,
    count: int,
    visibility: Millis,
    seconds: float,
    attempt: ReceiveAttempt | None,
) -> list[Entry]:
    # The wait is in real time, so that a poll ends under a frozen clock too.
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    while seconds > 0 and call.peer.is_connected():
        with call.peer.cancellable_wait:
            if not await sqs.store.wait(queue, seconds):
                break
        current = sqs.queues.current(queue)
        if not call.peer.is_connected():
            await sqs.store.lease(queue, 0, 0, None)  # takes nothing, and wakes the next waiter
            break
        if current is not queue:
            queue = current
            sqs.queues.authorise(call, "ReceiveMessage", queue)
        if entries := await sqs.lease(call, queue, count, visibility, attempt, call.held_reply):
            return entries
        seconds = deadline - loop.time()
    if attempt and call.peer.is_connected():
        # The call that this one retries may have been waiting too, and have got messages meanwhile.
        return await sqs.lease(call, queue, 0, visibility, attempt)
    return []


def _result(
    sqs: Sqs,
    call: Call,
    request: ReceiveMessageRequest,
    queue: Queue,
    entries: list[Entry],
    received_at: Millis,
) -> ReceiveMessageResult:
    names, system_names = request.attribute_names, request.message_system_attribute_names
    if system_names and not (names and call.over_query):
        names = [*system_names, *(names or ())]
    handles = iter(sqs.handles.issue(queue, entries, received_at))
    messages = []
    for entry in entries:
        message = entry.message
        received = ReceivedMessage(message.id, next(handles), message.body_md5, message.body)
        if names:
            found = system_attributes(queue, entry)
            if "All" not in names:
                found = {name: value for name, value in found.items() if name in names}
            received.attributes = found or None
        if message.attributes and request.message_attribute_names:
            chosen = selected(message.attributes, request.message_attribute_names)
            if chosen:
                received.message_attributes = chosen
                known = message.attributes_md5 if chosen is message.attributes else None
                received.attributes_md5 = known or attributes_md5(chosen)
        messages.append(received)
    return ReceiveMessageResult(messages)
