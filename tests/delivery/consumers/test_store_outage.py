"""Work that is done is not repeated because the store failed for a while."""

import json
import threading
from urllib.request import urlopen

import pytest
from structlog.testing import capture_logs

from fanq.core.api.errors import StoreUnavailable
from fanq.delivery import leases
from fanq.services.lambda_.service import Functions
from fanq.topics.webhooks.outages import Outages
from fanq.topics.webhooks.target import WebhookTarget
from tests.delivery.consumers.leasing import (
    hidden_for,
    hold_renewals,
    jump,
    pipe_at_its_second_request,
    with_one_receive,
)
from tests.delivery.consumers.scene import HERE
from tests.support.sqs import until

EVERY_STEP = ("lease", "fetch", "renew", "extend", "remove", "commit")


class Outage:
    """Makes some methods of the store fail, before or after they have taken effect."""

    def __init__(self, scene, monkeypatch):
        self._store, self._monkeypatch = scene.broker.node.store, monkeypatch
        self._ended = threading.Event()
        self.refused, self.done = [], []

    def begin(self, *methods, takes_effect=False, of=None):
        owner = of or self._store
        for name in methods:
            failing = self._failing(name, getattr(owner, name), takes_effect)
            self._monkeypatch.setattr(owner, name, failing)

    def until_refused(self, name):
        """Twice, which shows that the step is tried again."""
        before = self.refused.count(name)
        until(lambda: self.refused.count(name) >= before + 2)

    def end(self):
        self._ended.set()

    def _failing(self, name, method, takes_effect):
        async def failing(*arguments, **options):
            if self._ended.is_set():
                result = await method(*arguments, **options)
                self.done.append(name)
                return result
            if takes_effect:
                await method(*arguments, **options)
            self.refused.append(name)
            raise StoreUnavailable("The disk has failed.")

        return failing


@pytest.fixture
def outage(scene, monkeypatch):
    monkeypatch.setattr(leases, "_RETRY_PAUSE", 10)
    outage = Outage(scene, monkeypatch)
    yield outage
    outage.end()


def events(logs):
    return [each["event"] for each in logs]


@pytest.mark.every_store
@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_a_delete_that_fails_is_tried_again(scene, endpoint, outage, name):
    queue, dead = with_one_receive(scene, name)
    scene.send(queue, "a1", "a2")
    outage.begin("remove")
    with capture_logs() as logs:
        scene.trigger(queue)
        outage.until_refused("remove")
    outage.end()

    until(lambda: scene.count(queue) == 0)
    assert (scene.count(dead), endpoint.batches) == (0, [["a1", "a2"]])
    assert events(logs).count("work waits for the store") == 1


@pytest.mark.every_store
@pytest.mark.parametrize("takes_effect", [False, True])
@pytest.mark.parametrize("kind", ["", ".fifo"])
def test_a_move_that_fails_is_made_once(scene, outage, kind, takes_effect):
    (queue, dead), target = with_one_receive(scene, f"orders{kind}"), scene.queue("target")
    scene.send(queue, "a1", "a2")
    outage.begin("commit", takes_effect=takes_effect)
    scene.pipe(queue, target, template="<$.body>")
    until(lambda: outage.refused)
    outage.end()

    until(lambda: scene.count(queue) == 0)
    assert (scene.count(dead), scene.bodies(target)) == (0, ["a1", "a2"])


@pytest.mark.every_store
def test_a_webhook_that_has_accepted_a_message_does_not_get_it_again(scene, endpoint, outage):
    sns = scene.broker.client("sns")
    topic = sns.create_topic(Name="orders")["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=endpoint.url)
    urlopen(until(lambda: endpoint.requests)[0].json["SubscribeURL"]).close()
    scene.settle()
    outage.begin("remove")
    with capture_logs() as logs:
        sns.publish(TopicArn=topic, Message="a")
        outage.until_refused("remove")
        outage.end()
        sns.publish(TopicArn=topic, Message="b")
        until(lambda: len(endpoint.requests) == 3)
        scene.broker.clock.advance(minutes=5)

    assert [each.json["Message"] for each in endpoint.requests[1:]] == ["a", "b"]
    assert "batch left for a retry" not in events(logs)


@pytest.mark.every_store
@pytest.mark.parametrize("seconds", [0, 100])
def test_a_failed_attempt_keeps_its_retry_delay(scene, endpoint, outage, seconds):
    sns = scene.broker.client("sns")
    topic = sns.create_topic(Name="orders")["TopicArn"]
    delays = {"minDelayTarget": 300, "maxDelayTarget": 300, "numRetries": 1}
    attributes = {"DeliveryPolicy": json.dumps({"healthyRetryPolicy": delays})}
    sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=endpoint.url, Attributes=attributes)
    urlopen(until(lambda: endpoint.requests)[0].json["SubscribeURL"]).close()
    scene.settle()
    endpoint.answer = lambda _: (503, b"", {})
    outage.begin("extend", "fetch", "renew")
    sns.publish(TopicArn=topic, Message="a")
    outage.until_refused("extend")
    jump(scene, seconds)
    outage.end()
    until(lambda: "extend" in outage.done)

    scene.broker.clock.advance(seconds=200 - seconds)
    assert len(endpoint.requests) == 2
    scene.broker.clock.advance(seconds=200)
    until(lambda: len(endpoint.requests) == 3)


@pytest.mark.every_store
def test_an_asynchronous_run_that_fails_is_counted(scene, endpoint, outage):
    endpoint.answer = lambda _: (500, b"", {})
    outage.begin("put_dedups")
    scene.broker.client("lambda").invoke(FunctionName="work", InvocationType="Event")
    outage.until_refused("put_dedups")
    outage.end()
    until(lambda: "put_dedups" in outage.done)

    for seconds, runs in (59, 1), (1, 2), (119, 2), (1, 3), (3600, 3):
        scene.broker.clock.advance(seconds=seconds)
        assert len(endpoint.requests) == runs


@pytest.mark.parametrize(
    ("status", "owner", "step"),
    [(410, WebhookTarget, "_disable"), (503, Outages, "get"), (503, Outages, "put")],
)
def test_what_a_standard_webhook_answered_is_stored_with_no_second_request(
    scene, endpoint, outage, status, owner, step
):
    sns = scene.broker.client("sns")
    topic = sns.create_topic(Name="orders")["TopicArn"]
    attributes = {"FanqWebhook": "{}"}
    sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=endpoint.url, Attributes=attributes)
    endpoint.answer = lambda _: (status, b"", {})
    outage.begin(step, of=owner)
    sns.publish(TopicArn=topic, Message="a")
    outage.until_refused(step)
    outage.end()

    until(lambda: step in outage.done)
    assert len(endpoint.requests) == 1


@pytest.mark.every_store
@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_an_outage_may_be_longer_than_the_lease(scene, endpoint, gate, outage, name):
    queue, dead = with_one_receive(scene, name)
    scene.send(queue, "a1", "a2")
    scene.trigger(queue)
    gate.next()
    scene.send(queue, "a3")  # on a standard queue, a second batch
    outage.begin(*EVERY_STEP)
    with capture_logs() as logs:
        jump(scene, 40)
        until(lambda: "fetch" in outage.refused)
        jump(scene, 40)
        gate.open()
        until(lambda: "work waits for the store" in events(logs))
    outage.end()

    until(lambda: scene.count(queue) == 0)
    assert scene.count(dead) == 0
    assert endpoint.batches == [["a1", "a2"], ["a3"]]


def test_a_pipe_waits_for_a_store_that_does_not_answer(scene, endpoint, gate, monkeypatch):
    queue = pipe_at_its_second_request(scene, endpoint, gate)
    released, clock = hold_renewals(scene, monkeypatch), scene.broker.node.clock
    with capture_logs() as logs:
        jump(scene, 40)
        until(lambda: clock.now() + 2000 in [timer.when for timer in list(clock.timers)])
        jump(scene, 2)
        gate.open()
        scene.broker.run(release(released))
        assert scene.count(queue) == 0

    assert "lease lost" not in events(logs)
    assert [each.body for each in endpoint.requests] == [b"a0", b"a1", b"a2", b"a3"]


@pytest.mark.every_store
def test_a_changed_trigger_leaves_the_batch_that_the_old_one_has(
    scene, endpoint, gate, monkeypatch
):
    queue, dead = with_one_receive(scene, "orders")
    scene.send(queue, "a")
    uuid = scene.trigger(queue)["UUID"]
    gate.next()
    scene.functions.update_event_source_mapping(UUID=uuid, BatchSize=5)
    node = scene.broker.node

    async def freeze():
        node.clock.frozen_at += 40_000  # starts no timer: after a freeze, a lease may come first

    scene.broker.run(freeze())
    scene.send(queue, "b")
    gate.next()
    gate.open()

    assert (scene.count(queue), scene.count(dead)) == (0, 0)
    assert endpoint.batches == [["a"], ["b"]]


@pytest.mark.every_store
@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_a_handler_is_stopped_only_if_another_node_could_overtake_it(scene, outage, name):
    arn = scene.function("hang", handler="handlers:hang", path=HERE)
    queue, node = scene.queue(name), scene.broker.node
    scene.send(queue, "a")
    scene.trigger(queue, "hang")
    history = node.service(Functions).get(arn).history
    until(lambda: history)
    outage.begin(*EVERY_STEP)
    with capture_logs() as logs:
        jump(scene, 40)
        until(lambda: "fetch" in outage.refused)
        jump(scene, 2)
        stored = hidden_for(scene, queue)

    assert stored == [-12]
    assert ("lease lost" in events(logs)) == (name.endswith(".fifo") and node.info.shared)


def test_a_step_that_fails_for_a_quarter_of_an_hour_frees_the_pump(scene, endpoint, outage):
    queue = scene.queue("orders", VisibilityTimeout="3600")
    scene.send(queue, "a")
    outage.begin("remove")
    with capture_logs() as logs:
        scene.trigger(queue)
        outage.until_refused("remove")
        jump(scene, 14 * 60)
        outage.until_refused("remove")
        assert "batch left for a retry" not in events(logs)
        jump(scene, 60)
        until(lambda: "batch left for a retry" in events(logs))

    assert hidden_for(scene, queue) == [45 * 60]


async def release(event):
    event.set()
