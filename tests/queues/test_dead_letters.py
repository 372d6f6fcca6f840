import base64
import json

import pytest

from tests.support.sqs import INVALID, NO_QUEUE, QueueClient, bodies, redrive, refused, until

pytestmark = pytest.mark.every_store


@pytest.fixture
def dead(make):
    return make("dead")


@pytest.fixture
def source(make, dead):
    return make("source", **redrive(dead, 1))


def poison(source, texts, group=None):
    source.send_all(texts, group)
    while source.receive(VisibilityTimeout=0):
        pass


def tasks(dead, **parameters):
    return dead.sqs.list_message_move_tasks(SourceArn=dead.arn, **parameters).get("Results", [])


def test_the_receive_after_the_last_allowed_one_moves_the_message(source, dead, clock):
    attributes = {"k": {"DataType": "String", "StringValue": "v"}}
    source.send("poison", MessageAttributes=attributes)
    [first] = source.receive()
    clock.advance(seconds=30)
    source.send("sound")
    assert dead.counts() == (0, 0, 0)
    assert bodies(source.receive(1)) == ["sound"]
    [letter] = dead.receive()
    assert (letter["MessageId"], letter["MessageAttributes"]) == (first["MessageId"], attributes)
    added = {"ApproximateReceiveCount": "2", "DeadLetterQueueSourceArn": source.arn}
    assert letter["Attributes"] == first["Attributes"] | added


def test_retention_runs_on_for_a_standard_letter_and_restarts_for_fifo(make, clock):
    for suffix, group, left in (("", None, ["direct"]), (".fifo", "g", ["direct", "x"])):
        dead = make(f"dead{suffix}", MessageRetentionPeriod=60)
        source = make(f"source{suffix}", **redrive(dead, 1))
        source.send("x", group)
        source.receive()
        clock.advance(seconds=40)
        dead.send("direct", group)
        source.receive()
        clock.advance(seconds=20)
        assert bodies(dead.receive()) == left


def test_a_fifo_letter_frees_its_group_and_is_deduplicated_by_its_id(make, clock):
    dead = make("dead.fifo")
    source = make("source.fifo", **redrive(dead, 1))
    source.send_all("12", "g")
    [first] = source.receive(1)
    clock.advance(seconds=30)
    assert bodies(source.receive()) == ["2"]
    assert dead.receive()[0]["Attributes"]["MessageDeduplicationId"] == first["MessageId"]


def test_messages_stay_when_the_dead_letter_queue_is_deleted(source, dead):
    source.send("x")
    dead.delete_queue()
    assert [len(source.receive(VisibilityTimeout=0)) for _ in range(3)] == [1, 1, 1]


def test_a_redrive_policy_is_checked_and_reads_back_compact(make, queue, dead, fifo):
    target = {"deadLetterTargetArn": dead.arn, "maxReceiveCount": "3"}
    for policy in (
        "[",
        {"maxReceiveCount": 1},
        {"deadLetterTargetArn": dead.arn},
        *(target | {"maxReceiveCount": count} for count in (0, 1001, "x", 1.5, True)),
        *(
            target | {"deadLetterTargetArn": arn}
            for arn in (
                "dead",
                dead.arn + "x",
                fifo.arn,
                dead.arn.replace("us-east-1", "eu-west-1"),
                dead.arn.replace("000000000000", "111122223333"),
            )
        ),
    ):
        with refused(INVALID):
            queue.set(RedrivePolicy=policy)
    queue.set(RedrivePolicy=target)
    compact = f'{{"deadLetterTargetArn":"{dead.arn}","maxReceiveCount":3}}'
    assert queue.attributes()["RedrivePolicy"] == compact
    assert dead.list_dead_letter_source_queues()["queueUrls"] == [queue.url]
    queue.set(RedrivePolicy="")
    assert not dead.list_dead_letter_source_queues().get("queueUrls")


def test_an_allow_policy_says_who_may_use_the_dead_letter_queue(make, queue, dead):
    for policy in (
        {"redrivePermission": "some"},
        {"redrivePermission": "byQueue"},
        {"redrivePermission": "allowAll", "sourceQueueArns": [queue.arn]},
        {"redrivePermission": "byQueue", "sourceQueueArns": [queue.arn] * 11},
    ):
        with refused(INVALID):
            dead.set(RedriveAllowPolicy=policy)
    dead.set(RedriveAllowPolicy={"redrivePermission": "denyAll"})
    assert dead.attributes()["RedriveAllowPolicy"] == '{"redrivePermission":"denyAll"}'
    with refused(INVALID):
        queue.set(**redrive(dead, 1))
    dead.set(RedriveAllowPolicy={"redrivePermission": "byQueue", "sourceQueueArns": [queue.arn]})
    queue.set(**redrive(dead, 1))
    with refused(INVALID):
        make("unlisted", **redrive(dead, 1))


def test_a_move_task_returns_each_message_to_its_source_as_new(broker, sqs, make, source, dead):
    other = make("other", **redrive(dead, 1))
    poison(source, "ab")
    poison(other, "c")
    old_ids = {message["MessageId"] for message in dead.receive(VisibilityTimeout=0)}
    handle = sqs.start_message_move_task(SourceArn=dead.arn)["TaskHandle"]
    assert json.loads(base64.b64decode(handle)).keys() == {"taskId", "sourceArn"}
    broker.wait_until_idle()
    moved = source.receive() + other.receive()
    assert (bodies(moved), dead.counts()) == (["a", "b", "c"], (0, 0, 0))
    assert old_ids.isdisjoint(message["MessageId"] for message in moved)
    assert {message["Attributes"]["ApproximateReceiveCount"] for message in moved} == {"1"}
    [task] = tasks(dead)
    assert task.pop("StartedTimestamp") == round(broker.clock.now().timestamp() * 1000)
    assert task == {
        "Status": "COMPLETED",
        "SourceArn": dead.arn,
        "ApproximateNumberOfMessagesMoved": 3,
        "ApproximateNumberOfMessagesToMove": 3,
    }


def test_a_move_task_works_while_producers_are_refused(start_broker, store_settings):
    broker = start_broker(max_stored_bytes=10_000, **store_settings)
    sqs = broker.client("sqs")
    dead = QueueClient(sqs, "dead")
    source = QueueClient(sqs, "source", **redrive(dead, 1))
    poison(source, "abc")
    ballast = QueueClient(sqs, "ballast")

    def is_refused():
        try:
            ballast.send("x" * 20_000)
        except sqs.exceptions.ClientError as error:
            return error.response["Error"]["Code"] == "OverLimit"

    until(is_refused)
    sqs.start_message_move_task(SourceArn=dead.arn)
    broker.wait_until_idle()

    [task] = tasks(dead)
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", 3)
    assert bodies(source.receive()) == list("abc")
    assert is_refused()


def test_a_fifo_move_task_keeps_order(broker, sqs, make):
    dead = make("dead.fifo")
    source = make("source.fifo", **redrive(dead, 1))
    poison(source, "12345", "g")
    sqs.start_message_move_task(SourceArn=dead.arn)
    broker.wait_until_idle()
    assert bodies(source.receive()) == list("12345")


def test_a_task_keeps_its_rate_and_can_be_cancelled(broker, sqs, source, dead, queue, clock):
    dead.send_all(map(str, range(20)))
    start = {"SourceArn": dead.arn, "DestinationArn": queue.arn, "MaxNumberOfMessagesPerSecond": 2}
    handle = sqs.start_message_move_task(**start)["TaskHandle"]
    broker.wait_until_idle()
    clock.advance(seconds=3)
    assert queue.counts() == (7, 0, 0)
    assert tasks(dead)[0].items() >= (start | {"Status": "RUNNING", "TaskHandle": handle}).items()
    with refused(
        INVALID,
        "There is already a task running. Only one active task is allowed for a source queue arn "
        "at a given time.",
    ):
        sqs.start_message_move_task(**start)
    assert sqs.cancel_message_move_task(TaskHandle=handle)["ApproximateNumberOfMessagesMoved"] == 7
    clock.advance(seconds=10)
    assert (queue.counts(), dead.counts()) == ((7, 0, 0), (13, 0, 0))
    with refused("AWS.SimpleQueueService.UnsupportedOperation"):
        sqs.cancel_message_move_task(TaskHandle=handle)
    sqs.start_message_move_task(**start)
    assert len(tasks(dead)) == 1
    assert [task["Status"] for task in tasks(dead, MaxResults=10)] == ["RUNNING", "CANCELLED"]


def test_a_task_that_cannot_deliver_fails_and_loses_nothing(
    broker, sqs, source, dead, queue, clock
):
    dead.send_all("abc")
    sqs.start_message_move_task(
        SourceArn=dead.arn, DestinationArn=queue.arn, MaxNumberOfMessagesPerSecond=1
    )
    broker.wait_until_idle()
    queue.delete_queue()
    clock.advance(seconds=1)
    assert (tasks(dead)[0]["Status"], tasks(dead)[0]["FailureReason"]) == ("FAILED", NO_QUEUE)
    sqs.start_message_move_task(SourceArn=dead.arn)
    broker.wait_until_idle()
    assert tasks(dead)[0]["FailureReason"] == "CouldNotDetermineMessageSource"
    assert dead.counts() == (2, 0, 0)


def test_move_task_requests_are_checked(sqs, source, dead, fifo):
    missing = "The resource that you specified for the {} parameter doesn't exist."
    with refused(INVALID, "Source queue must be configured as a Dead Letter Queue."):
        sqs.start_message_move_task(SourceArn=source.arn)
    with refused("ResourceNotFoundException", missing.format("SourceArn"), 404):
        sqs.start_message_move_task(SourceArn=dead.arn + "x")
    with refused("ResourceNotFoundException", missing.format("DestinationArn"), 404):
        sqs.start_message_move_task(SourceArn=dead.arn, DestinationArn=dead.arn + "x")
    for bad in ({"DestinationArn": fifo.arn}, {"MaxNumberOfMessagesPerSecond": 501}):
        with refused(INVALID):
            sqs.start_message_move_task(SourceArn=dead.arn, **bad)
    with refused(INVALID, "Value for parameter TaskHandle is invalid."):
        sqs.cancel_message_move_task(TaskHandle="foobared")
    unknown = base64.b64encode(json.dumps({"taskId": "1", "sourceArn": dead.arn}).encode())
    with refused("ResourceNotFoundException", "Task does not exist.", 404):
        sqs.cancel_message_move_task(TaskHandle=unknown.decode())
    with refused(INVALID):
        tasks(dead, MaxResults=11)


def test_dead_letter_queues_cannot_form_a_loop(sqs):
    last = QueueClient(sqs, "last")
    first = QueueClient(sqs, "first", **redrive(QueueClient(sqs, "next", **redrive(last, 1)), 1))
    with refused(INVALID):
        last.set(**redrive(first, 1))


def test_a_queue_that_is_its_own_dead_letter_queue_keeps_its_messages(make):
    own = make("own")
    own.set(**redrive(own, 1))
    make("feeder", **redrive(own, 1)).send("unrelated")
    own.send("stays")
    for _ in range(3):
        assert bodies(own.receive(VisibilityTimeout=0)) == ["stays"]


def test_an_old_letter_gets_the_retention_that_was_raised_before_it_arrived(make, clock):
    dead = make("dead", MessageRetentionPeriod=60)
    source = make("source", **redrive(dead, 1))
    source.send("old")
    source.receive()
    dead.send("expired")
    clock.advance(hours=1)
    dead.set(MessageRetentionPeriod=1_209_600)
    source.receive()
    assert bodies(dead.receive()) == ["old"]
