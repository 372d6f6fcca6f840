# mypy: ignore-errors
"""200 typical fan-out tests: eight kinds, each for 25 orders. They use boto3 and nothing else."""

import json

import pytest

pytestmark = pytest.mark.parametrize("order", range(25))


class Shop:
    """One topic, and the queues that a test subscribes to it."""

    def __init__(self, clients, topic="orders", **attributes):
        self.sqs, self.sns = clients
        self.topic = self.sns.create_topic(Name=topic, Attributes=attributes)["TopicArn"]

    def queue(self, name, **attributes):
        url = self.sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        found = self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
        return url, found["Attributes"]["QueueArn"]

    def subscribe(self, name, queue_attributes=None, **attributes):
        url, arn = self.queue(name, **queue_attributes or {})
        grant = {
            "Effect": "Allow",
            "Principal": {"Service": "sns.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": arn,
            "Condition": {"ArnEquals": {"aws:SourceArn": self.topic}},
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [grant]})
        self.sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
        self.subscription = self.sns.subscribe(
            TopicArn=self.topic, Protocol="sqs", Endpoint=arn, Attributes=attributes
        )["SubscriptionArn"]
        return url

    def publish(self, event, **options):
        self.sns.publish(TopicArn=self.topic, Message=json.dumps(event), **options)

    def receive(self, url, **options):
        reply = self.sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, **options)
        return reply.get("Messages", [])

    def consume(self, url):
        messages = self.receive(url)
        for message in messages:
            self.sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return [json.loads(message["Body"]) for message in messages]


def kind(name):
    return {"kind": {"DataType": "String", "StringValue": name}}


def test_every_queue_gets_the_envelope(clients, order):
    shop = Shop(clients)
    queues = [shop.subscribe(name) for name in ("billing", "shipping", "audit")]
    shop.publish({"order": order}, Subject="placed")
    for queue in queues:
        [envelope] = shop.consume(queue)
        assert (envelope["Subject"], json.loads(envelope["Message"])) == (
            "placed",
            {"order": order},
        )


def test_raw_delivery_carries_attributes(clients, order):
    shop = Shop(clients)
    queue = shop.subscribe("billing", RawMessageDelivery="true")
    shop.publish({"order": order}, MessageAttributes=kind("placed"))
    [message] = shop.receive(queue, MessageAttributeNames=["All"])
    assert message["MessageAttributes"]["kind"]["StringValue"] == "placed"


def test_attribute_filters_route_events(clients, order):
    shop = Shop(clients)
    queues = {
        name: shop.subscribe(
            name, RawMessageDelivery="true", FilterPolicy=json.dumps({"kind": [name]})
        )
        for name in ("placed", "cancelled")
    }
    for name in "placed", "cancelled", "viewed":
        shop.publish({name: order}, MessageAttributes=kind(name))
    for name, queue in queues.items():
        assert shop.consume(queue) == [{name: order}]


def test_a_body_filter_picks_large_orders(clients, order):
    shop = Shop(clients)
    queue = shop.subscribe(
        "review",
        RawMessageDelivery="true",
        FilterPolicyScope="MessageBody",
        FilterPolicy=json.dumps({"total": [{"numeric": [">=", 100]}]}),
    )
    shop.publish({"total": order})
    shop.publish({"total": 100 + order})
    assert shop.consume(queue) == [{"total": 100 + order}]


def test_a_batch_reaches_every_queue(clients, order):
    shop = Shop(clients)
    queues = [shop.subscribe(name, RawMessageDelivery="true") for name in ("billing", "audit")]
    entries = [{"Id": str(n), "Message": str(order + n)} for n in range(5)]
    shop.sns.publish_batch(TopicArn=shop.topic, PublishBatchRequestEntries=entries)
    for queue in queues:
        assert sorted(shop.consume(queue)) == list(range(order, order + 5))


def test_a_fifo_topic_keeps_order(clients, order):
    shop = Shop(clients, "orders.fifo", FifoTopic="true")
    queue = shop.subscribe("billing.fifo", {"FifoQueue": "true"}, RawMessageDelivery="true")
    for step in range(3):
        shop.publish(step, MessageGroupId=f"order-{order}", MessageDeduplicationId=str(step))
    assert shop.consume(queue) == [0, 1, 2]


def test_a_poison_event_is_dead_lettered(clients, order):
    shop = Shop(clients)
    dead_letters, arn = shop.queue("billing-dead")
    redrive = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})
    queue = shop.subscribe("billing", {"RedrivePolicy": redrive}, RawMessageDelivery="true")
    shop.publish({"order": order})
    [message] = shop.receive(queue)
    shop.sqs.change_message_visibility(
        QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0
    )
    assert shop.receive(queue) == []
    assert shop.consume(dead_letters) == [{"order": order}]


def test_an_unsubscribed_queue_gets_no_more(clients, order):
    shop = Shop(clients)
    queue = shop.subscribe("billing", RawMessageDelivery="true")
    shop.publish({"order": order})
    shop.sns.unsubscribe(SubscriptionArn=shop.subscription)
    shop.publish({"order": order + 1})
    assert shop.consume(queue) == [{"order": order}]
