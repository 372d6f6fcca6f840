"""Shorthand for tests that drive queues through boto3."""

import json
import time
from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError

INVALID = "InvalidParameterValue"
NO_QUEUE = "AWS.SimpleQueueService.NonExistentQueue"


@contextmanager
def refused(code, message=None, status=400):
    with pytest.raises(ClientError) as caught:
        yield
    response = caught.value.response
    assert response["Error"]["Code"] == code
    assert response["ResponseMetadata"]["HTTPStatusCode"] == status
    if message is not None:
        assert response["Error"]["Message"] == message


def bodies(messages):
    return [message["Body"] for message in messages]


def until(condition):
    """For what happens in real time, such as a request reaching the broker."""
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)
    return found


class QueueClient:
    def __init__(self, sqs, name, **attributes):
        self.sqs = sqs
        self.fifo = name.endswith(".fifo")
        if self.fifo:
            attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"} | attributes
        self.url = sqs.create_queue(QueueName=name, Attributes=_as_text(attributes))["QueueUrl"]
        self.arn = f"arn:aws:sqs:{sqs.meta.region_name}:{self.url.split('/')[-2]}:{name}"

    def __getattr__(self, action):
        return lambda **parameters: getattr(self.sqs, action)(QueueUrl=self.url, **parameters)

    def send(self, body, group=None, **parameters):
        if group:
            parameters["MessageGroupId"] = group
        return self.send_message(MessageBody=body, **parameters)

    def send_all(self, texts, group=None):
        texts = list(texts)
        extra = {"MessageGroupId": group} if group else {}
        for start in range(0, len(texts), 10):
            batch = enumerate(texts[start : start + 10])
            entries = [{"Id": str(n), "MessageBody": text, **extra} for n, text in batch]
            assert "Failed" not in self.send_message_batch(Entries=entries)

    def receive(self, count=10, **parameters):
        everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
        reply = self.receive_message(MaxNumberOfMessages=count, **everything | parameters)
        return reply.get("Messages", [])

    def delete(self, *messages):
        for message in messages:
            self.delete_message(ReceiptHandle=message["ReceiptHandle"])

    def hide(self, message, seconds):
        handle = message["ReceiptHandle"]
        self.change_message_visibility(ReceiptHandle=handle, VisibilityTimeout=seconds)

    def set(self, **attributes):
        self.set_queue_attributes(Attributes=_as_text(attributes))

    def attributes(self):
        return self.get_queue_attributes(AttributeNames=["All"])["Attributes"]

    def counts(self):
        """Visible, in flight, delayed."""
        found = self.attributes()
        kinds = ("", "NotVisible", "Delayed")
        return tuple(int(found[f"ApproximateNumberOfMessages{kind}"]) for kind in kinds)


def redrive(target, count):
    return {"RedrivePolicy": {"deadLetterTargetArn": target.arn, "maxReceiveCount": count}}


def _as_text(attributes):
    return {k: json.dumps(v) if isinstance(v, dict) else str(v) for k, v in attributes.items()}
