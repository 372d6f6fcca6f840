"""A Lambda handler as it would run on AWS: each paid order becomes an invoice."""

import json

import boto3
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)

processor = BatchProcessor(EventType.SQS)
sqs = boto3.client("sqs")  # the broker sets AWS_ENDPOINT_URL_SQS
invoices_url = sqs.get_queue_url(QueueName="invoices")["QueueUrl"]


def write_invoice(record):
    order = record.json_body
    invoice = {"order": order["id"], "due": order["total"]}
    sqs.send_message(QueueUrl=invoices_url, MessageBody=json.dumps(invoice))


def handler(event, context):
    return process_partial_response(event, write_invoice, processor, context)
