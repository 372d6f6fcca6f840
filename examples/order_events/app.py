"""Order events: one topic feeds a filtered queue, a FIFO worker and a verifying webhook.

    python examples/order_events/app.py

The app starts a broker of its own. All the rest is plain boto3, as it would be on AWS.

    orders ──filter: total >= 100──> review (queue)
           ──signed POST──────────> webhook ──> shipments.fifo ──> worker

A standard topic cannot feed a FIFO queue, so the webhook files each verified event there. The
queue gives one worker at a time a customer's events, and drops those that a retry repeats.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

from sns_message_validator import (
    InvalidCertURLException,
    SignatureVerificationFailureException,
    SNSMessageValidator,
)

import fanq

ORDERS = [
    {"id": 1, "customer": "ada", "total": 30},
    {"id": 2, "customer": "bob", "total": 250},
    {"id": 3, "customer": "ada", "total": 120},
]


def subscribe_review_queue(sns, sqs, topic):
    url = sqs.create_queue(QueueName="review")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"][
        "QueueArn"
    ]
    grant = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
        "Condition": {"ArnEquals": {"aws:SourceArn": topic}},
    }
    sqs.set_queue_attributes(
        QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [grant]})}
    )
    sns.subscribe(
        TopicArn=topic,
        Protocol="sqs",
        Endpoint=arn,
        Attributes={
            "RawMessageDelivery": "true",
            "FilterPolicyScope": "MessageBody",
            "FilterPolicy": json.dumps({"total": [{"numeric": [">=", 100]}]}),
        },
    )
    return url


def subscribe_webhook(sns, topic, on_notification):
    """Serves a webhook, and returns once it has confirmed its subscription."""
    # On AWS, leave the pattern at its default. It is what makes a certificate trustworthy.
    validator = SNSMessageValidator(f"^{re.escape(sns.meta.endpoint_url)}/")
    confirmed = threading.Event()

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                validator.validate_message(message)
            except (InvalidCertURLException, SignatureVerificationFailureException):
                return self.send_error(403)
            if message["TopicArn"] != topic:
                return self.send_error(403)
            if message["Type"] == "SubscriptionConfirmation":
                urlopen(message["SubscribeURL"]).close()
                confirmed.set()
            elif message["Type"] == "Notification":
                on_notification(message)
            self.send_response(204)
            return self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Webhook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sns.subscribe(
        TopicArn=topic, Protocol="http", Endpoint=f"http://127.0.0.1:{server.server_port}"
    )
    if not confirmed.wait(timeout=30):
        raise SystemExit("The subscription was not confirmed.")


def work(sqs, url, count, verb):
    for _ in range(count):
        [message] = sqs.receive_message(QueueUrl=url, WaitTimeSeconds=20)["Messages"]
        order = json.loads(message["Body"])
        print(f"{verb} order {order['id']} of {order['customer']}")
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])


def main(sns, sqs):
    topic = sns.create_topic(Name="orders")["TopicArn"]
    review = subscribe_review_queue(sns, sqs, topic)
    fifo = {"FifoQueue": "true"}
    shipments = sqs.create_queue(QueueName="shipments.fifo", Attributes=fifo)["QueueUrl"]

    def file_shipment(notification):
        sqs.send_message(
            QueueUrl=shipments,
            MessageBody=notification["Message"],
            MessageGroupId=json.loads(notification["Message"])["customer"],
            MessageDeduplicationId=notification["MessageId"],
        )

    subscribe_webhook(sns, topic, file_shipment)
    for order in ORDERS:
        sns.publish(TopicArn=topic, Message=json.dumps(order))
    work(sqs, review, 2, "reviewed")
    work(sqs, shipments, 3, "shipped")


if __name__ == "__main__":
    with fanq.Broker() as broker:
        main(broker.client("sns"), broker.client("sqs"))
