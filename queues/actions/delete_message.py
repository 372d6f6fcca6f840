"""DeleteMessage and DeleteMessageBatch."""

from typing import Annotated

from fanq.core.api.actions import Shape, flattened
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.queues import errors
from fanq.queues.api import SQS
from fanq.queues.batches import Failed, Failures, Succeeded, check_entries
from fanq.queues.service import Sqs


class DeleteMessageRequest(Shape):
    receipt_handle: str
    queue_url: str | None = None


class DeleteEntry(Shape):
    receipt_handle: str
    id: str = ""


class DeleteMessageBatchRequest(Shape):
    queue_url: str | None = None
    entries: Annotated[list[DeleteEntry], flattened("DeleteMessageBatchRequestEntry")] = []


class DeleteMessageBatchResult(Shape):
    successful: Annotated[list[Succeeded], flattened("DeleteMessageBatchResultEntry")] = []
    failed: Failures = []


@SQS.action(inline=True)
async def delete_message(sqs: Sqs, call: Call, request: DeleteMessageRequest) -> None:
    url, action = request.queue_url, "DeleteMessage"
    queue = sqs.queues.known(call, url, action) or await sqs.queues.find(call, url, action)
    receipt, _ = sqs.handles.read(queue, request.receipt_handle)
    [removed] = await sqs.remove(queue, (receipt,), call.held_reply)
    if not removed:
        raise _expired(request.receipt_handle)


@SQS.action(inline=True)
async def delete_message_batch(
    sqs: Sqs, call: Call, request: DeleteMessageBatchRequest
) -> DeleteMessageBatchResult:
    url, action = request.queue_url, "DeleteMessage"
    queue = sqs.queues.known(call, url, action) or await sqs.queues.find(call, url, action)
    check_entries("DeleteMessageBatch", request.entries)
    result = DeleteMessageBatchResult()
    readable = request.entries
    receipts = sqs.handles.read_all(queue, [entry.receipt_handle for entry in readable])
    if receipts is None:
        readable, receipts = [], []
        for entry in request.entries:
            try:
                receipts.append(sqs.handles.read(queue, entry.receipt_handle)[0])
                readable.append(entry)
            except ApiError as error:
                result.failed.append(Failed.of(entry, error))
    outcomes = await sqs.remove(queue, receipts, call.held_reply)
    for entry, removed in zip(readable, outcomes, strict=True):
        if removed:
            result.successful.append(Succeeded(entry.id))
        else:
            result.failed.append(Failed.of(entry, _expired(entry.receipt_handle)))
    return result


def _expired(handle: str) -> ApiError:
    return errors.invalid_value("ReceiptHandle", handle, "The receipt handle has expired.")
