"""Sends a large message to a queue, publishes another to a topic, and receives both.

pip install amazon-sqs-extended-client amazon-sns-extended-client
fanq run --config fanq.toml -- python round_trip.py 200
"""

import os
import sys

import boto3
from sns_extended_client import SNSExtendedClientSession
from sqs_extended_client import SQSExtendedClientSession

endpoint = os.environ["AWS_ENDPOINT_URL"]
sqs = SQSExtendedClientSession().client("sqs", endpoint_url=endpoint)
sns = SNSExtendedClientSession().client("sns", endpoint_url=endpoint)
for client in sqs, sns:
    # The S3 client that each makes for itself does not inherit `endpoint_url`.
    client.s3_client = boto3.client("s3", endpoint_url=endpoint)
    client.large_payload_support = "payloads"
sqs.delete_payload_from_s3 = True

queue = sqs.get_queue_url(QueueName="reports")["QueueUrl"]
topic = sns.create_topic(Name="published")["TopicArn"]
report = "".join(f"{line:999}\n" for line in range(int(sys.argv[1]) * 1000))


def receive(way: str) -> None:
    [message] = sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=20)["Messages"]
    state = "intact" if message["Body"] == report else "damaged"
    print(f"{len(message['Body'])} bytes came {state} through the {way}")
    sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])


sqs.send_message(QueueUrl=queue, MessageBody=report)
receive("queue")
sns.publish(TopicArn=topic, Message=report)
receive("topic")
