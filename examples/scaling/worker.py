"""A worker that finishes the messages in hand when it is asked to stop.

fanq scale thumbnails --max 4 --backlog-per-worker 10 -- python worker.py
"""

import os
import signal
import threading

import boto3

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())

sqs = boto3.client("sqs", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
queue = os.environ["QUEUE_URL"]

while not stopping.is_set():
    # A stop waits for the poll, so keep it well under `--grace`.
    received = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, WaitTimeSeconds=1)
    for message in received.get("Messages", []):
        # One write for the line and its ending, since all the workers share the output.
        print(f"worker {os.environ['WORKER_NUMBER']} did {message['Body']}\n", end="", flush=True)
        sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
