"""A Celery application. Run as a script, it sends its tasks."""

import json
import os
from urllib.parse import urlsplit

from celery import Celery, chain

address = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc
app = Celery("celery_app", broker=f"sqs://client:secret@{address}")
app.conf.task_acks_late = True
app.conf.task_acks_on_failure_or_timeout = False
app.conf.broker_transport_options = {"region": "us-east-1", "polling_interval": 0}
if url := os.environ.get("PREDEFINED_QUEUE"):
    app.conf.broker_transport_options["predefined_queues"] = {
        "celery": {"url": url, "backoff_policy": {1: 600, 2: 7200}, "backoff_tasks": ["fail"]}
    }


def report(value):
    with open(os.environ["REPORT"], "a") as file:
        print(json.dumps(value), file=file)


@app.task(name="add")
def add(a, b):
    report(a + b)
    return a + b


@app.task(name="fail")
def fail():
    report("failed")
    raise RuntimeError("this task always fails")


if __name__ == "__main__":
    if url:
        fail.delay()
    else:
        chain(add.s(1, 2), add.s(10), add.s(100)).delay()
