"""What is evicted, expires or is deduplicated is counted, logged and traced. Nothing else goes."""

import json

import pytest
from structlog.testing import capture_logs

from fanq.core.iam.call import Call
from fanq.delivery.metrics import DeliveryMetrics
from fanq.delivery.trace import Tracer
from fanq.queues import expiry
from fanq.queues.expiry_counts import ExpiryCounts
from tests.topics.support import HANG, Wiring, refusal, series


def counts(logs, event):
    return [each["count"] for each in logs if each["event"] == event]


def let_expire(broker, **time):
    broker.clock.advance(**time)
    if upkeep := getattr(broker.node.store, "upkeep", None):
        broker.run(upkeep.sweep())
    broker.wait_until_idle()


def outcomes(fate):
    return [step["outcome"] for step in fate["steps"]]


def test_a_slow_webhook_gets_all_of_a_backlog_above_the_bound(start_broker, receiver):
    broker = start_broker(max_undelivered_bytes=50_000)
    wiring = Wiring(broker)
    topic = wiring.topic()
    wiring.webhook(topic, receiver, RawMessageDelivery=True)
    receiver.default = HANG

    for number in range(80):
        wiring.publish(topic, f"{number:<15000}")

    assert series(broker, "topic_messages_waiting") == {"orders": 80}
    receiver.released.set()
    assert sorted(int(receiver.take().body) for _ in range(80)) == list(range(80))
    broker.wait_until_idle()
    for name in "waiting", "undelivered", "kept_total", "evicted_total":
        assert series(broker, f"topic_messages_{name}") == {"orders": 0}


@pytest.mark.every_store
def test_a_full_store_refuses_the_publisher_and_drops_no_delivery(
    start_broker, store_settings, receiver
):
    broker = start_broker(max_undelivered_bytes=20_000, max_stored_bytes=100_000, **store_settings)
    broker.clock.freeze()
    wiring = Wiring(broker)
    topic = wiring.topic()
    subscription = wiring.webhook(topic, receiver, RawMessageDelivery=True)
    broker.wait_until_idle()
    receiver.default = 503

    for _ in range(7):
        wiring.publish(topic, "x" * 15_000)

    assert "max-stored-bytes" in refusal(wiring.publish, topic=topic)[1]
    broker.wait_until_idle()
    status = wiring.api(f"subscriptions/{subscription}")
    assert (status["waiting"], status["kept"]) == (7, 0)


@pytest.mark.every_store
def test_kept_messages_that_are_evicted_or_expire_are_accounted_for(start_broker, store_settings):
    broker = start_broker(max_undelivered_bytes=50_000, **store_settings)
    wiring = Wiring(broker)
    topic = wiring.topic()
    queue = wiring.subscriber(topic, allowed=False)

    with capture_logs() as logs:
        ids = [wiring.publish(topic, "x" * 15_000) for _ in range(10)]
        broker.wait_until_idle()
        assert series(broker, "topic_messages_undelivered") == {"orders": 3}
        assert "max-undelivered-bytes" in wiring.fate(ids[0], queue.subscription)["reason"]
        let_expire(broker, days=14, seconds=1)
        let_expire(broker, minutes=1)

    assert counts(logs, "kept messages evicted") == [1, 6]
    assert counts(logs, "kept messages expired") == [1, 2]
    totals = {"kept_total": 10, "evicted_total": 7, "expired_total": 3, "undelivered": 0}
    for name, count in totals.items():
        assert series(broker, f"topic_messages_{name}") == {"orders": count}
    # The publish itself has left the log by now.
    fate = wiring.fate(ids[-1], queue.subscription)
    assert (fate["outcome"], "14 days" in fate["reason"]) == ("dropped", True)


@pytest.mark.every_store
@pytest.mark.parametrize("kind", ["", ".fifo"])
def test_an_expiry_in_a_queue_is_counted_logged_and_traced(broker, wiring, kind):
    topic = wiring.topic(f"orders{kind}")
    idle, busy = (wiring.subscriber(topic, f"{name}{kind}") for name in ("idle", "busy"))
    published = wiring.publish(topic)
    ordering = {"MessageGroupId": "g", "MessageDeduplicationId": "d"} if kind else {}
    sent = wiring.sqs.send_message(QueueUrl=idle.url, MessageBody="secret", **ordering)["MessageId"]
    assert busy.bodies() == ["hello"]

    with capture_logs() as logs:
        let_expire(broker, days=4, minutes=2)

    assert series(broker, "queue_messages_expired_total") == {f"idle{kind}": 2, f"busy{kind}": 0}
    assert sum(counts(logs, "messages expired")) == 2
    fate = wiring.fate(published, idle.subscription)
    assert outcomes(fate) == ["delivered", "expired"]
    assert "345600 seconds" in fate["reason"]
    [recent] = wiring.api("publishes")["messages"]
    assert recent["outcomes"] == {"expired": 1, "delivered": 1}
    [direct] = wiring.api(f"messages/{sent}")["fates"]
    assert (direct["endpoint"], direct["outcome"]) == (idle.arn, "expired")


def test_what_expires_while_the_broker_is_stopped_is_counted_as_it_starts(start_broker, tmp_path):
    first = Wiring(start_broker(data_dir=tmp_path))
    queue = first.queue("idle", MessageRetentionPeriod="60")
    first.broker.node.clock.offset = -61_000
    sent = first.sqs.send_message(QueueUrl=queue.url, MessageBody="old")["MessageId"]
    first.broker.stop()

    second = Wiring(start_broker(data_dir=tmp_path))
    second.broker.wait_until_idle()

    assert series(second.broker, "queue_messages_expired_total") == {"idle": 1}
    second.broker.stop()
    third = Wiring(start_broker(data_dir=tmp_path))
    assert third.api(f"messages/{sent}")["outcomes"] == {"expired": 1}
    assert series(third.broker, "queue_messages_expired_total") == {"idle": 0}


@pytest.mark.every_store
def test_a_dead_letter_that_expires_on_arrival_says_so(broker, wiring, topic, clock):
    dead = wiring.queue("dead", MessageRetentionPeriod="60")
    queue = wiring.subscriber(topic)
    queue.set(RedrivePolicy=json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": 1}))
    message_id = wiring.publish(topic)
    wiring.sqs.receive_message(QueueUrl=queue.url)
    clock.advance(minutes=2)

    with capture_logs() as logs:
        assert queue.drain() == dead.drain() == []
        let_expire(broker, seconds=1)

    fate = wiring.fate(message_id, queue.subscription)
    assert fate["outcome"] == "expired"
    assert f"{dead.arn}, and expired on arrival" in fate["reason"]
    assert counts(logs, "dead letters expired on arrival") == [1]
    assert series(broker, "queue_messages_expired_total") == {"dead": 1, "billing": 0}


@pytest.mark.every_store
@pytest.mark.parametrize("has_key", [False, True])
def test_a_delivery_that_a_fifo_queue_drops_is_deduplicated(start_broker, store_settings, has_key):
    broker = start_broker(policies="warn", **store_settings)
    wiring = Wiring(broker)
    attributes = {}
    if has_key:
        policy = {"Effect": "Allow", "Principal": "*", "Action": "kms:*", "Resource": "*"}
        key = broker.client("kms").create_key(Policy=json.dumps({"Statement": [policy]}))
        attributes = {"KmsMasterKeyId": key["KeyMetadata"]["KeyId"]}
    one, other = wiring.topic("one.fifo"), wiring.topic("other.fifo")
    own = wiring.subscriber(other, "own.fifo")
    shared = wiring.queue("shared.fifo", **attributes)
    _, second = (wiring.subscribe(topic, "sqs", shared.arn) for topic in (one, other))

    ids = [wiring.publish(topic, MessageDeduplicationId="same") for topic in (one, other)]

    [message] = shared.drain()
    fate = wiring.fate(ids[1], second)
    assert outcomes(fate) == ["deduplicated"]
    assert message["MessageId"] in fate["reason"]
    assert wiring.fate(ids[1], own.subscription)["outcome"] == "delivered"
    assert series(broker, "queue_sent_total") == {"shared.fifo": 1, "own.fifo": 1}
    assert series(broker, "queue_deduplicated_total") == {"shared.fifo": 1, "own.fifo": 0}


def test_a_dead_letter_that_a_fifo_queue_drops_is_deduplicated(broker, wiring):
    topic = wiring.topic("orders.fifo")
    dead = wiring.queue("dead.fifo", topic)
    redrive = {"deadLetterTargetArn": dead.arn}
    for name in "a.fifo", "b.fifo":
        wiring.subscriber(topic, name, allowed=False, RedrivePolicy=redrive)

    fates = wiring.api(f"messages/{wiring.publish(topic)}")["fates"]

    assert [outcomes(fate)[1:] for fate in fates] == [
        ["dead-lettered"],
        ["dead-lettered", "deduplicated"],
    ]
    assert series(broker, "queue_sent_total")["dead.fifo"] == len(dead.drain()) == 1


def test_a_duplicate_from_a_redrive_or_a_pipe_is_not_counted_as_sent(broker, wiring):
    dead, target = wiring.queue("dead.fifo"), wiring.queue("target.fifo")
    redrive = json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": 1})
    target.set(RedrivePolicy=redrive)

    def send(queue, key):
        ordering = {"MessageGroupId": "g", "MessageDeduplicationId": key}
        return wiring.sqs.send_message(QueueUrl=queue.url, MessageBody="a", **ordering)["MessageId"]

    send(target, send(dead, "first"))  # a moved message's deduplication id is its old id
    wiring.sqs.start_message_move_task(SourceArn=dead.arn, DestinationArn=target.arn)
    source = wiring.queue("source.fifo")
    send(source, "one")
    send(source, "two")
    broker.client("pipes").create_pipe(
        Name="copy",
        RoleArn="arn:aws:iam::000000000000:role/pipe",
        Source=source.arn,
        Target=target.arn,
        TargetParameters={
            "SqsQueueParameters": {"MessageGroupId": "g", "MessageDeduplicationId": "same"}
        },
    )
    broker.wait_until_idle()

    assert series(broker, "queue_sent_total")["target.fifo"] == len(target.drain()) == 2
    assert series(broker, "queue_deduplicated_total")["target.fifo"] == 2
    deleted = series(broker, "queue_deleted_total")
    assert (deleted["dead.fifo"], deleted["source.fifo"]) == (1, 2)


def test_an_expiry_is_shown_only_to_those_who_may_read_the_queue(broker, wiring):
    queue = wiring.queue("idle")
    sent = wiring.sqs.send_message(QueueUrl=queue.url, MessageBody="a")["MessageId"]
    let_expire(broker, days=5)

    def seen_by(account):
        call = Call.internal(account, "us-east-1")
        return broker.run(broker.node.service(Tracer).trace(call, sent))

    assert seen_by("000000000000")
    assert seen_by("111111111111") is None


def test_counters_go_with_their_resources(broker, wiring, clock):
    def use():
        topic = wiring.topic()
        return topic, wiring.subscriber(topic), wiring.subscriber(topic, "denied", allowed=False)

    topic, *queues = use()
    wiring.publish(topic)
    let_expire(broker, days=5)
    clock.freeze()
    wiring.publish(topic)

    wiring.sns.delete_topic(TopicArn=topic)
    for queue in queues:
        wiring.sqs.delete_queue(QueueUrl=queue.url)

    metrics = broker.node.service(DeliveryMetrics)
    assert not (metrics.routes or metrics.kept or metrics.failures)
    assert not broker.node.service(ExpiryCounts).by_queue_id
    use()
    assert series(broker, "queue_sent_total") == {"billing": 0, "denied": 0}
    assert series(broker, "topic_published_total") == {"orders": 0}


@pytest.mark.every_store
def test_an_expiry_too_large_to_name_its_messages_shows_in_traces(
    broker, wiring, topic, monkeypatch
):
    monkeypatch.setattr(expiry, "READ_BYTES_PER_MINUTE", 0)
    brief, lasting = (wiring.subscriber(topic, name) for name in ("brief", "lasting"))
    brief.set(MessageRetentionPeriod="60")
    old = wiring.publish(topic)
    broker.clock.advance(seconds=40)
    young = wiring.publish(topic)

    let_expire(broker, seconds=25)

    assert series(broker, "queue_messages_expired_total")["brief"] == 1
    assert "may have expired" in wiring.fate(old, brief.subscription)["reason"]
    assert "reason" not in wiring.fate(old, lasting.subscription)
    assert "reason" not in wiring.fate(young, brief.subscription)
