"""A call that has ended before its sync is neither answered nor counted until that has ended."""

import asyncio
import json
import math
import re
import sqlite3

import pytest

from fanq.core.iam.call import Call
from fanq.queues.service import Sqs
from fanq.storage.embedded.sqlite import database
from fanq.topics.publishing.metrics import PublishMetrics
from tests.broker.http.raw import form, sqs_json, until
from tests.storage.embedded.syncs import Syncs

QUEUE = "arn:aws:sqs:us-east-1:000000000000:q"
DISK_FULL = sqlite3.OperationalError("database or disk is full")
COUNTED_AS = {
    "SendMessage": "sent",
    "SendMessageBatch": "sent",
    "ReceiveMessage": "received",
    "DeleteMessage": "deleted",
    "DeleteMessageBatch": "deleted",
}
each_action = pytest.mark.parametrize("action", COUNTED_AS)


class Scene:
    """A durable broker whose queue holds one visible message and one in flight."""

    def __init__(self, served, handle):
        self.served, self.node, self._handle = served, served.server.node, handle
        self.database = self.node.store._database

    def request(self, action):
        body, handle = {"MessageBody": "new"}, {"ReceiptHandle": self._handle}
        own = {"SendMessage": body, "DeleteMessage": handle}.get(action.removesuffix("Batch"), {})
        if action.endswith("Batch"):
            own = {"Entries": [{"Id": "1", **own}]}
        return sqs_json(action, {"QueueUrl": "q", **own})

    def counted(self, action):
        return getattr(self.node.service(Sqs).counters[QUEUE], COUNTED_AS[action])

    def held(self):
        return sum(map(len, self.served.server.connections.batch._held.values()))

    async def stored(self):
        """The numbers of visible messages and of those in flight, once the store has recovered."""
        await until(lambda: not self.node.store._state.failure)
        counts = await self.node.store.count(self.node.service(Sqs).queues.all[QUEUE])
        return counts.visible, counts.in_flight


@pytest.fixture
async def scene(start_server, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "SLOW_COMMIT_SECONDS", math.inf)
    served = await start_server(memory=False, data_dir=str(tmp_path))
    await served.sqs("CreateQueue", QueueName="q")
    for body in "ab":
        await served.sqs("SendMessage", QueueUrl="q", MessageBody=body)
    [message] = (await served.sqs("ReceiveMessage", QueueUrl="q"))["Messages"]
    return Scene(served, message["ReceiptHandle"])


@pytest.fixture
def syncs(scene, monkeypatch):
    monkeypatch.setattr(database, "SLOW_COMMIT_SECONDS", 0)
    syncs = Syncs(scene.database, monkeypatch)
    yield syncs
    syncs.end_all()


@each_action
async def test_the_reply_and_the_count_follow_the_sync(scene, syncs, action):
    line, before = await scene.served.connect(), scene.counted(action)

    asking = await syncs.begin(line.ask(scene.request(action)))
    await scene.served.sqs("GetQueueUrl", QueueName="q")  # an early reply would have come by now

    assert (scene.held(), asking.done(), scene.counted(action)) == (1, False, before)
    syncs.end_one()
    assert (await asking).status == 200
    assert scene.counted(action) == before + 1


@each_action
async def test_a_failed_sync_refuses_the_call_and_counts_no_message(scene, syncs, action):
    line, before = await scene.served.connect(), scene.counted(action)
    asking = await syncs.begin(line.ask(scene.request(action)))

    syncs.error = DISK_FULL
    syncs.end_one()
    reply = await asking
    syncs.error = None

    assert reply.status == 503
    assert "disk is full" in reply.json["message"]
    assert scene.counted(action) == before
    assert scene.node.timings.refusals == {("sqs", action, "ServiceUnavailable"): 1}
    assert await scene.stored() == (1, 1)


TOPIC = "arn:aws:sns:us-east-1:000000000000:t.fifo"
each_publish = pytest.mark.parametrize("action", ["Publish", "PublishBatch"])


def publish(action):
    """Each is a duplicate of the one before."""
    own = {"Message": "new", "MessageGroupId": "g", "MessageDeduplicationId": "same"}
    if action == "PublishBatch":
        own = {f"PublishBatchRequestEntries.member.1.{k}": v for k, v in (own | {"Id": 1}).items()}
    return form({"Action": action, "TopicArn": TOPIC, **own})


@pytest.fixture
async def published(scene):
    """Subscribes the queue to a FIFO topic, and gives the counts that a publish changes."""
    principal = {"Effect": "Allow", "Principal": "*", "Action": "sqs:*", "Resource": QUEUE}
    policy = {"Policy": json.dumps({"Statement": [principal]})}
    await scene.served.sqs("SetQueueAttributes", QueueUrl="q", Attributes=policy)
    fifo = {"Attributes.entry.1.key": "FifoTopic", "Attributes.entry.1.value": "true"}
    for call in (
        {"Action": "CreateTopic", "Name": "t.fifo", **fifo},
        {"Action": "Subscribe", "TopicArn": TOPIC, "Protocol": "sqs", "Endpoint": QUEUE},
    ):
        assert (await scene.served.ask(form(call))).status == 200

    def counts():
        topic = scene.node.service(PublishMetrics).topics[TOPIC]
        return topic.unbatched_calls, topic.published, topic.delivered, scene.counted("SendMessage")

    return counts


@each_publish
async def test_a_publish_is_answered_and_counted_after_its_sync(scene, published, syncs, action):
    line = await scene.served.connect()
    asking = await syncs.begin(line.ask(publish(action)))
    await scene.served.sqs("GetQueueUrl", QueueName="q")

    assert (scene.held(), asking.done(), published()) == (1, False, (0, 0, 0, 2))
    syncs.end_one()
    assert (await asking).status == 200
    assert published() == (1, 1, 1, 3)


@each_publish
async def test_a_failed_sync_refuses_a_publish_and_its_duplicate(scene, published, syncs, action):
    first, second = await scene.served.connect(), await scene.served.connect()
    asking = await syncs.begin(first.ask(publish(action)))
    second.send(publish(action))
    await until(lambda: scene.held() == 2)

    syncs.error = DISK_FULL
    syncs.end_one()

    assert [(await asking).status, (await second.reply()).status] == [503, 503]
    syncs.error = None
    assert (published(), await scene.stored()) == ((0, 0, 0, 2), (1, 1))
    syncs.end_all()
    assert (await first.ask(publish(action))).status == 200
    assert await scene.stored() == (2, 1)


@each_publish
async def test_a_held_duplicate_is_logged_under_its_own_id(scene, published, syncs, action):
    steps, lines = [], [await scene.served.connect() for _ in range(2)]
    scene.node.service(Sqs).steps.listeners.append(steps.append)
    asking = await syncs.begin(lines[0].ask(publish(action)))
    lines[1].send(publish(action))
    await until(lambda: scene.held() == 2)

    syncs.end_all()

    replies = await asking, await lines[1].reply()
    [answered] = {re.search("<MessageId>(.*)</MessageId>", each.text)[1] for each in replies}
    ids = {step.kind: step.message_ids for step in steps}
    assert ids["duplicate-dropped"] == [answered] != ids["deduplicated"]


async def test_calls_that_came_during_a_failed_sync_are_refused_in_their_own_protocol(scene, syncs):
    first, second = await scene.served.connect(), await scene.served.connect()
    asking = await syncs.begin(first.ask(scene.request("SendMessage")))
    second.send(form({"Action": "SendMessage", "QueueUrl": "q", "MessageBody": "new"}))
    await until(lambda: scene.held() == 2)

    syncs.error = DISK_FULL
    syncs.end_one()

    assert (await asking).status == 503
    assert "<Code>ServiceUnavailable</Code>" in (await second.reply()).text
    syncs.error = None
    assert await scene.stored() == (1, 1)


async def test_a_change_is_counted_though_its_client_has_hung_up(scene, syncs):
    line = await scene.served.connect()
    line.send(scene.request("SendMessage"))
    await until(lambda: syncs.count)
    line.reset()
    await until(lambda: not scene.served.server.connections.open)

    syncs.end_one()

    await until(lambda: scene.counted("SendMessage") == 3)
    assert await scene.stored() == (2, 1)


async def test_a_stopping_broker_answers_the_held_calls(scene, syncs):
    line = await scene.served.connect()
    asking = await syncs.begin(line.ask(scene.request("SendMessage")))
    stopping = asyncio.create_task(scene.served.server.stop())
    await until(lambda: scene.served.server.connections.closing)

    syncs.end_all()

    assert (await asking).status == 200
    await stopping


async def test_the_time_of_a_call_includes_its_sync(scene, syncs):
    scene.served.server.dispatcher._is_timed = iter(())  # the next call is timed
    times = scene.node.timings.requests["sqs", "DeleteMessage"]
    line = await scene.served.connect()

    asking = await syncs.begin(line.ask(scene.request("DeleteMessage")))
    assert sum(times.counts) == 0
    syncs.end_one()
    await asking

    assert sum(times.counts) > 0


async def test_calls_that_arrive_together_share_a_sync(scene):
    lines = [await scene.served.connect() for _ in range(10)]
    await until(lambda: len(scene.served.server.connections.open) == 10)
    before = sum(scene.node.timings.commits.counts)

    replies = await asyncio.gather(*(line.ask(scene.request("SendMessage")) for line in lines))

    assert [reply.status for reply in replies] == [200] * 10
    assert sum(scene.node.timings.commits.counts) == before + 1


@each_action
async def test_a_lone_client_is_refused_too_if_its_sync_fails(scene, monkeypatch, action):
    line, held_meanwhile = await scene.served.connect(), []
    await line.ask(scene.request("SendMessage"))
    before = scene.counted(action)

    def fail(*_):
        held_meanwhile.append(scene.held())
        scene.database.undo(DISK_FULL)

    with monkeypatch.context() as patch:
        patch.setattr(scene.database, "commit", fail)
        reply = await line.ask(scene.request(action))

    assert held_meanwhile == [0]  # it was committed within its action
    assert (reply.status, scene.counted(action)) == (503, before)
    assert await scene.stored() == (2, 1)


async def test_held_and_waiting_callers_end_in_the_order_of_their_changes(scene, syncs):
    sqs, told = scene.node.service(Sqs), []
    queue, call = sqs.queues.all[QUEUE], Call.internal("000000000000", "us-east-1")
    sqs.steps.force_all()
    sqs.steps.listeners.append(lambda step: told.append(step.kind))
    lines = [await scene.served.connect() for _ in range(3)]
    asking = [await syncs.begin(lines[0].ask(scene.request("SendMessage")))]

    asking.append(asyncio.create_task(lines[1].ask(scene.request("SendMessage"))))
    await until(lambda: scene.held() == 2)
    asking.append(asyncio.create_task(sqs.lease(call, queue, 1)))
    await asyncio.sleep(0)
    asking.append(asyncio.create_task(lines[2].ask(scene.request("SendMessage"))))
    await until(lambda: scene.held() == 3)
    syncs.end_all()
    await asyncio.gather(*asking)

    assert told == ["sent", "sent", "received", "sent"]
