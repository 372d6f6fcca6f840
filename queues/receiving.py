"""What a receiver is told about a message, besides its body."""

from fanq.queues import lifecycle
from fanq.queues.message import Entry
from fanq.queues.queue import Queue


def system_attributes(queue: Queue, entry: Entry) -> dict[str, str]:
    message = entry.message
    attributes = {
        "SenderId": message.sender_id,
        "SentTimestamp": str(message.sent_at),
        "ApproximateReceiveCount": str(entry.receive_count),
        "ApproximateFirstReceiveTimestamp": str(entry.first_received_at),
    }
    if message.group:
        attributes["MessageGroupId"] = message.group
    if queue.fifo:
        attributes["MessageDeduplicationId"] = message.deduplication_id or message.id
        attributes["SequenceNumber"] = lifecycle.sequence_number(entry.sequence)
    if message.trace_header:
        attributes["AWSTraceHeader"] = message.trace_header
    if message.dead_letter_source:
        attributes["DeadLetterQueueSourceArn"] = message.dead_letter_source
    return attributes
