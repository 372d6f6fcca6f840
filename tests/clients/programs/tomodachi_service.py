"""One service with three handlers of a topic. tomodachi makes the queues, grants and filters."""

import json
import os

import tomodachi
from tomodachi.envelope import JsonBase
from tomodachi.transport.aws_sns_sqs import AWSSNSSQSInternalServiceError

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]


def report(handler, order):
    with open(os.environ["REPORT"], "a") as file:
        print(json.dumps([handler, order]), file=file)


class Orders(tomodachi.Service):
    name = "orders"
    message_envelope = JsonBase
    options = tomodachi.Options(
        aws_sns_sqs=tomodachi.Options.AWSSNSSQS(region_name="us-east-1"),
        aws_endpoint_urls=tomodachi.Options.AWSEndpointURLs(
            sns=ENDPOINT, sqs=ENDPOINT, sts=ENDPOINT
        ),
    )

    @tomodachi.aws_sns_sqs("order--paid", queue_name="billing")
    async def bill(self, data):
        report("billing", data)
        await tomodachi.sqs_send_message(self, data, queue_name="receipts")

    @tomodachi.aws_sns_sqs(queue_name="receipts")
    async def send_receipt(self, data):
        report("receipts", data)

    @tomodachi.aws_sns_sqs(
        "order--paid",
        queue_name="review",
        filter_policy={"total": [{"numeric": [">", 100]}]},
        visibility_timeout=60,
        dead_letter_queue_name="review-failed",
        max_receive_count=1,
    )
    async def review(self, data):
        report("review", data)
        raise AWSSNSSQSInternalServiceError("the message is left on its queue")

    async def _started_service(self):
        for order, total in ("small", 5), ("large", 500):
            await tomodachi.aws_sns_sqs_publish(
                self, order, topic="order--paid", message_attributes={"total": total}
            )
