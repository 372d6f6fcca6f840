from datetime import UTC, datetime, timedelta

import pytest

from fanq.testing.kit import Kit


@pytest.fixture
def kit(store_settings):
    with Kit(**store_settings) as kit:
        yield kit


def test_a_frozen_clock_moves_only_when_it_is_advanced(fanq):
    fanq.clock.freeze()
    start = fanq.clock.now()
    fanq.clock.advance(90, days=1)
    assert fanq.clock.now() - start == timedelta(days=1, seconds=90)


def test_a_resumed_clock_runs_on_from_where_it_stood(fanq):
    fanq.clock.freeze()
    fanq.clock.advance(days=3)
    fanq.clock.resume()
    url = fanq.sqs.create_queue(QueueName="jobs")["QueueUrl"]
    fanq.sqs.send_message(QueueUrl=url, MessageBody="late", DelaySeconds=1)
    fanq.clock.advance(milliseconds=970)
    assert fanq.wait_for("jobs").text == "late"
    assert fanq.clock.now() > datetime.now(UTC) + timedelta(days=2)


def test_the_clock_does_not_go_back(fanq):
    with pytest.raises(ValueError, match="only moves forward"):
        fanq.clock.advance(-1)


def test_a_message_is_kept_for_fourteen_days_and_no_longer(fanq):
    fanq.clock.freeze()
    fanq.declare({"queues": {"jobs": {"retention": "14d"}}})
    fanq.sqs.send_message(QueueUrl=fanq.queue_url("jobs"), MessageBody="old")
    fanq.clock.advance(days=14, seconds=-1)
    assert [message.text for message in fanq.peek("jobs")] == ["old"]
    fanq.clock.advance(1)
    assert fanq.peek("jobs") == []


def test_the_deduplication_window_closes_after_five_minutes(fanq):
    fanq.clock.freeze()
    topic = fanq.wire("orders.fifo", "billing.fifo").topic_arn
    for text, pause in ("first", 299), ("repeat", 2), ("new", 0):
        fanq.sns.publish(
            TopicArn=topic, Message=text, MessageGroupId="g", MessageDeduplicationId="same"
        )
        fanq.clock.advance(pause)
    assert [message.text for message in fanq.peek("billing.fifo")] == ["first", "new"]


@pytest.mark.every_store
def test_one_advance_runs_a_whole_retry_schedule(kit):
    kit.clock.freeze()
    retries = {"numRetries": 30, "minDelayTarget": 100, "maxDelayTarget": 100}
    hook = kit.webhook(
        "orders",
        statuses=[500],
        dead_letter="dead",
        delivery_policy={"healthyRetryPolicy": retries},
    )
    kit.sns.publish(TopicArn=hook.topic_arn, Message="paid")

    kit.clock.advance(hours=1)

    times = [post.at for post in hook.posts]
    assert len(times) == 31
    assert all(90_000 <= times[n + 1] - times[n] <= 100_000 for n in range(30))
    assert kit.wait_for("dead", timeout=0).text == "paid"


def test_every_node_follows_the_clock(start_broker, postgres_url, tmp_path):
    one, other = (start_broker(store=postgres_url, key_file=tmp_path / "key") for _ in range(2))
    one.clock.freeze()
    sqs = one.client("sqs")
    url = sqs.create_queue(QueueName="jobs")["QueueUrl"]
    sqs.send_message(QueueUrl=url, MessageBody="later", DelaySeconds=900)

    one.clock.advance(900)

    assert other.client("sqs").receive_message(QueueUrl=url, WaitTimeSeconds=10)["Messages"]
    assert other.clock.now() == one.clock.now()
