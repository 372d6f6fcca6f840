"""A message as Lambda and Pipes present it."""

from base64 import b64encode
from typing import Any

import msgspec

from fanq.core.api.attributes import AttributeValue, attributes_md5
from fanq.core.api.text import parse_json
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.receiving import system_attributes

_encode = msgspec.json.Encoder().encode


class BatchItem(msgspec.Struct, eq=False, gc=False):
    """A queue's record, or something that an enrichment made of one."""

    value: Any
    origin: Entry | None
    """The message to retry if the event fails. None stands for the whole batch."""
    record: bytes = b""
    """The value as JSON, if it is a queue's record."""
    _parsed: Any = None

    @property
    def parsed(self) -> Any:
        """The value as filters and paths see it: a record's JSON body is no longer a string."""
        if self._parsed is None:
            self._parsed = self.value
            if self.record and isinstance(body := parse_json(self.value["body"]), dict | list):
                self._parsed = self.value | {"body": body}
        return self._parsed


RECORD_FIELDS = {
    *("messageId", "receiptHandle", "body", "attributes", "messageAttributes", "md5OfBody"),
    *("md5OfMessageAttributes", "eventSource", "eventSourceARN", "awsRegion"),
}


def record_event(queue: Queue, entry: Entry, receipt_handle: str) -> BatchItem:
    message = entry.message
    record: dict[str, Any] = {
        "messageId": message.id,
        "receiptHandle": receipt_handle,
        "body": message.body,
        "attributes": system_attributes(queue, entry),
        "messageAttributes": {},
        "md5OfBody": message.body_md5,
        "eventSource": "aws:sqs",
        "eventSourceARN": queue.key,
        "awsRegion": queue.region,
    }
    if attributes := message.attributes:
        record["messageAttributes"] = {name: _attribute(each) for name, each in attributes.items()}
        record["md5OfMessageAttributes"] = attributes_md5(attributes)
    return BatchItem(record, entry, _encode(record))


def _attribute(attribute: AttributeValue) -> dict[str, Any]:
    if attribute.binary_value:
        value = {"binaryValue": b64encode(attribute.binary_value).decode()}
    else:
        value = {"stringValue": attribute.string_value or ""}
    return {
        **value,
        "stringListValues": [],
        "binaryListValues": [],
        "dataType": attribute.data_type,
    }
