"""A poison message raises an alarm, a webhook hears of it, and a redrive clears it.

Run `python app.py` with fanq[test] installed. The broker runs inside this process, and its clock
is moved so that no one waits for a minute to end.
"""

import json
from pathlib import Path

from fanq.testing.kit import Kit


def work(broker, prices):
    """Receive each order that is visible. One that fails returns after its visibility timeout."""
    url = broker.queue_url("orders")
    for message in broker.sqs.receive_message(QueueUrl=url).get("Messages", []):
        item = json.loads(message["Body"])["item"]
        if item in prices:
            print(f"worker: charged {prices[item]} for {item}")
            broker.sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        else:
            print(f"worker: no price for {item}")


def report(webhook):
    """The webhook is a real HTTP endpoint, and its last notification is CloudWatch's."""
    alarm = webhook.posts[-1].message.json
    print(f"pager: {alarm['AlarmName']} went from {alarm['OldStateValue']}", end=" ")
    print(f"to {alarm['NewStateValue']}")


with Kit(Path(__file__).with_name("fanq.toml")) as broker:
    broker.clock.freeze()
    broker.clock.advance(minutes=1)  # the new alarm finds no dead letters, and is OK
    pager = broker.webhook("pager")

    broker.sqs.send_message(QueueUrl=broker.queue_url("orders"), MessageBody='{"item": "kettle"}')
    for _ in range(4):  # the fourth receive moves it to orders-dead
        work(broker, prices={})
        broker.clock.advance(minutes=1)
    report(pager)

    broker.sqs.start_message_move_task(SourceArn=broker.queue_arn("orders-dead"))
    broker.wait_until_idle()
    work(broker, prices={"kettle": 30})
    broker.clock.advance(minutes=1)
    report(pager)
