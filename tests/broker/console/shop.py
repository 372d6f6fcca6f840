"""A small shop with one of everything that the map draws, some of it broken."""

import json
from itertools import count

ORDERS = "arn:aws:sns:us-east-1:000000000000:orders"
DECLARED = {
    "topics": {"orders": {}},
    "queues": {
        "billing": {"dead_letter": {"queue": "billing-dead", "max_receives": 3}},
        "billing-dead": {},
        "shipping": {},
        "analytics": {},
        "fraud-check": {},
        "review.fifo": {},
    },
    "subscriptions": [
        {"topic": "orders", "queue": "billing"},
        {"topic": "orders", "queue": "shipping", "raw": True, "filter": {"kind": ["physical"]}},
        {"topic": "orders", "queue": "fraud-check", "raw": True},
        {"topic": "orders", "queue": "analytics", "grant": False},
    ],
    "triggers": [{"queue": "shipping", "function": "print-label"}],
    "pipes": {
        "large-orders": {
            "source": "fraud-check",
            "filters": [{"body": {"total": [{"numeric": [">=", 500]}]}}],
            "target": {"queue": "review.fifo", "message_group_id": "$.body.customer"},
        }
    },
}


def backlog_alarm(name, threshold):
    return {
        "AlarmName": name,
        "Namespace": "AWS/SQS",
        "MetricName": "ApproximateNumberOfMessagesVisible",
        "Dimensions": [{"Name": "QueueName", "Value": "billing"}],
        "Statistic": "Maximum",
        "Period": 60,
        "EvaluationPeriods": 1,
        "Threshold": threshold,
        "ComparisonOperator": "GreaterThanThreshold",
    }


class Shop:
    def __init__(self, kit):
        self.kit = kit
        self._numbers = count(1041)
        kit.function("print-label", lambda event, context: None)
        kit.declare(DECLARED)
        self.webhook = kit.webhook("orders")

    def order(self, kind=None):
        number = next(self._numbers)
        kind = kind or ("physical" if number % 3 else "digital")
        body = {"order": number, "customer": f"c{number % 4}", "total": number * 37 % 700}
        return self.kit.sns.publish(
            TopicArn=ORDERS,
            Message=json.dumps(body),
            MessageAttributes={"kind": {"DataType": "String", "StringValue": kind}},
        )["MessageId"]

    def fail_to_bill(self, messages):
        """Receive some orders until they are dead letters."""
        url = self.kit.queue_url("billing")
        for _ in range(messages):
            self.order()
        for _ in range(4):
            self.kit.sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=0)
