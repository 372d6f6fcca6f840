"""Short names for the calls that most tests of triggers and pipes make."""

import json
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pytest
from botocore.exceptions import ClientError

from fanq.delivery.consumers.supervisor import Supervisor
from fanq.services.lambda_.service import Functions
from fanq.services.lambda_.settings import FunctionSettings

ROLE = "arn:aws:iam::000000000000:role/pipes"
WORK = "arn:aws:lambda:us-east-1:000000000000:function:work"
FORGET = {"LambdaFunctionParameters": {"InvocationType": "FIRE_AND_FORGET"}}
HERE = str(Path(__file__).parent)


class Queue(NamedTuple):
    url: str
    arn: str


class Scene:
    def __init__(self, broker):
        self.broker = broker
        self.sqs = broker.client("sqs")
        broker.clock.freeze()

    @cached_property
    def functions(self):
        return self.broker.client("lambda")

    @cached_property
    def pipes(self):
        return self.broker.client("pipes")

    def function(self, name, **settings):
        async def add():
            return self.broker.node.service(Functions).add(name, FunctionSettings(**settings))

        return self.broker.run(add())

    def queue(self, name, dead_letters=None, **attributes):
        if name.endswith(".fifo"):
            attributes["FifoQueue"] = "true"
        if dead_letters:
            policy = {"deadLetterTargetArn": dead_letters.arn, "maxReceiveCount": 2}
            attributes["RedrivePolicy"] = json.dumps(policy)
        url = self.sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        return Queue(url, f"arn:aws:sqs:us-east-1:000000000000:{name}")

    def send(self, queue, *bodies):
        """On a FIFO queue, a body's first character is its group."""
        texts = [body if isinstance(body, str) else json.dumps(body) for body in bodies]
        entries = [{"Id": str(n), "MessageBody": text} for n, text in enumerate(texts)]
        if queue.arn.endswith(".fifo"):
            for entry, text in zip(entries, texts, strict=True):
                entry.update(MessageGroupId=text[0], MessageDeduplicationId=text)
        for start in range(0, len(entries), 10):
            sent = self.sqs.send_message_batch(QueueUrl=queue.url, Entries=entries[start:][:10])
            assert not sent.get("Failed")

    def trigger(self, queue, function="work", **options):
        return self.functions.create_event_source_mapping(
            EventSourceArn=queue.arn, FunctionName=function, **options
        )

    def pipe(self, source, target, name="pipe", template=None, **options):
        if template:
            options.setdefault("TargetParameters", {})["InputTemplate"] = template
        target = target.arn if isinstance(target, Queue) else target
        return self.pipes.create_pipe(
            Name=name, Source=source.arn, Target=target, RoleArn=ROLE, **options
        )

    def settle(self):
        self.broker.wait_until_idle()

    def retry(self):
        """Let the default visibility timeout end."""
        self.settle()
        self.broker.clock.advance(seconds=30)
        self.settle()

    def count(self, queue):
        self.settle()
        found = self.sqs.get_queue_attributes(QueueUrl=queue.url, AttributeNames=["All"])
        kinds = "ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"
        return sum(int(found["Attributes"][kind]) for kind in kinds)

    def take(self, queue):
        """Receive and delete all that is visible."""
        self.settle()
        taken = []
        asked = {"QueueUrl": queue.url, "MaxNumberOfMessages": 10, "AttributeNames": ["All"]}
        while messages := self.sqs.receive_message(**asked).get("Messages"):
            taken += messages
            entries = [
                {"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]}
                for n, each in enumerate(messages)
            ]
            self.sqs.delete_message_batch(QueueUrl=queue.url, Entries=entries)
        return taken

    def bodies(self, queue):
        return [message["Body"] for message in self.take(queue)]

    def activity(self, kind):
        self.settle()
        [definition] = self.broker.node.catalog.all(kind).values()
        return self.broker.node.service(Supervisor).activity(definition)


def filters(*patterns):
    return {"Filters": [{"Pattern": json.dumps(pattern)} for pattern in patterns]}


def failures(records, *bodies):
    """A report that fails the records with these bodies."""
    failed = [record for record in records if record["body"] in bodies]
    return {"batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed]}


def refusal(call, *arguments, **options):
    """The code and message of a call that must fail."""
    with pytest.raises(ClientError) as caught:
        call(*arguments, **options)
    return "{Code}: {Message}".format(**caught.value.response["Error"])
