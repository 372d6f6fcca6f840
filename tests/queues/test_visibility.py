import pytest

from tests.support.sqs import INVALID, QueueClient, bodies, refused

pytestmark = pytest.mark.every_store


def test_an_undeleted_message_returns_ahead_of_later_ones(queue, clock):
    queue.send("first")
    [message] = queue.receive()
    clock.advance(milliseconds=29_999)
    assert (queue.receive(), queue.counts()) == ([], (0, 1, 0))
    queue.send("second")
    clock.advance(milliseconds=1)
    again, second = queue.receive()
    assert bodies([again, second]) == ["first", "second"]
    assert again["Attributes"]["ApproximateReceiveCount"] == "2"
    assert again["ReceiptHandle"] != message["ReceiptHandle"]


def test_deleting_works_again_late_and_with_an_older_handle(queue, clock):
    queue.send_all(["twice", "late", "older"])
    twice, late, older = queue.receive()
    queue.delete(twice, twice)
    clock.advance(seconds=30)
    queue.delete(late)
    assert bodies(queue.receive()) == ["older"]
    queue.delete(older)
    assert queue.counts() == (0, 0, 0)


def test_a_change_counts_from_the_call_and_for_this_receive_only(queue, clock):
    queue.send("x")
    [message] = queue.receive()
    clock.advance(seconds=20)
    queue.hide(message, 100)
    clock.advance(seconds=99)
    assert queue.receive() == []
    clock.advance(seconds=1)
    assert len(queue.receive()) == 1
    clock.advance(seconds=30)
    assert queue.counts() == (1, 0, 0)


def test_a_change_works_late_and_with_an_older_handle_but_not_after_a_delete(queue, clock):
    queue.send("x")
    [old] = queue.receive()
    clock.advance(seconds=30)
    queue.hide(old, 5)
    assert queue.counts() == (0, 1, 0)
    clock.advance(seconds=5)
    [new] = queue.receive()
    queue.hide(old, 0)
    assert queue.counts() == (1, 0, 0)
    queue.delete(new)
    with refused(
        INVALID,
        f"Value {new['ReceiptHandle']} for parameter ReceiptHandle is invalid. "
        "Reason: Message does not exist or is not available for visibility timeout change.",
    ):
        queue.hide(new, 1)


def test_a_message_stays_hidden_for_twelve_hours_at_most(queue, clock):
    queue.send("x")
    [message] = queue.receive()
    queue.hide(message, 43_200)
    clock.advance(hours=1)
    for seconds in (-1, 43_201, 39_601):
        with refused(INVALID):
            queue.hide(message, seconds)
    queue.hide(message, 39_600)


def test_receive_parameters_are_checked(queue):
    for name, values, reason in [
        ("MaxNumberOfMessages", (0, 11), "Must be between 1 and 10, if provided."),
        ("WaitTimeSeconds", (-1, 21), "Must be >= 0 and <= 20, if provided."),
        ("VisibilityTimeout", (-1, 43_201), "Must be between 0 and 43200, if provided."),
    ]:
        for value in values:
            with refused(
                INVALID, f"Value {value} for parameter {name} is invalid. Reason: {reason}"
            ):
                queue.receive_message(**{name: value})
    queue.send_all("ab")
    assert bodies(queue.receive_message()["Messages"]) == ["a"]


def test_made_up_altered_and_foreign_handles_delete_nothing(queue, make):
    other = make("other")
    for each in (queue, other):
        each.send("x")
    real = queue.receive()[0]["ReceiptHandle"]
    altered = real[:-1] + ("0" if real[-1] != "0" else "1")
    for handle in ("garbage", "é" * 32, altered, real * 2, other.receive()[0]["ReceiptHandle"]):
        text = f'The input receipt handle "{handle}" is not a valid receipt handle.'
        with refused("ReceiptHandleIsInvalid", text, 404):
            queue.delete_message(ReceiptHandle=handle)
    assert queue.counts() == other.counts() == (0, 1, 0)


def test_batches_of_deletes_and_changes_fail_entry_by_entry(queue, clock):
    queue.send_all("abc")
    a, b, c = (message["ReceiptHandle"] for message in queue.receive(VisibilityTimeout=500))
    deleted = queue.delete_message_batch(
        Entries=[{"Id": "bad", "ReceiptHandle": "?"}, {"Id": "a", "ReceiptHandle": a}]
    )
    assert deleted["Successful"] == [{"Id": "a"}]
    assert [(e["Id"], e["Code"]) for e in deleted["Failed"]] == [("bad", "ReceiptHandleIsInvalid")]
    changed = queue.change_message_visibility_batch(
        Entries=[
            {"Id": "a", "ReceiptHandle": a, "VisibilityTimeout": 0},
            {"Id": "b", "ReceiptHandle": b, "VisibilityTimeout": 0},
            {"Id": "c", "ReceiptHandle": c},
        ]
    )
    assert changed["Successful"] == [{"Id": "b"}, {"Id": "c"}]
    assert [(e["Id"], e["Code"]) for e in changed["Failed"]] == [("a", INVALID)]
    assert queue.counts() == (1, 1, 0)
    clock.advance(seconds=30)
    assert queue.counts() == (2, 0, 0)


def test_a_message_delay_overrides_the_queue_delay_which_does_not_reach_back(make, clock):
    queue = make(DelaySeconds=10)
    queue.send("queue's")
    queue.send("own", DelaySeconds=5)
    queue.send("none", DelaySeconds=0)
    queue.set(DelaySeconds=900)
    assert queue.counts() == (1, 0, 2)
    for expected in ("none", "own", "queue's"):
        assert bodies(queue.receive()) == [expected]
        clock.advance(seconds=5)


def test_retention_takes_messages_in_every_state_and_reaches_back(queue, clock):
    queue.send("in flight")
    [message] = queue.receive(VisibilityTimeout=1000)
    queue.send("visible")
    queue.send("delayed", DelaySeconds=900)
    clock.advance(seconds=30)
    queue.send("younger")
    queue.set(MessageRetentionPeriod=60)
    clock.advance(seconds=29)
    assert queue.counts() == (2, 1, 1)
    clock.advance(seconds=1)
    assert queue.counts() == (1, 0, 0)
    queue.delete(message)
    queue.set(MessageRetentionPeriod=1000)
    assert bodies(queue.receive()) == ["younger"]


def test_a_purge_takes_messages_in_every_state(queue, clock):
    queue.send_all("ab")
    queue.receive(1)
    queue.send("delayed", DelaySeconds=5)
    queue.purge_queue()
    queue.send("after")
    clock.advance(minutes=1)
    assert bodies(queue.receive()) == ["after"]


def test_the_in_flight_limit_is_an_error_only_for_a_standard_short_poll(
    start_broker, store_settings
):
    broker = start_broker(max_in_flight=2, **store_settings)
    queue, fifo = (QueueClient(broker.client("sqs"), name) for name in ("jobs", "jobs.fifo"))
    for n in "abc":
        queue.send(n)
        fifo.send(n, n)
    first, _ = queue.receive()
    with refused("OverLimit", status=403):
        queue.receive()
    assert (len(fifo.receive()), fifo.receive()) == (2, [])
    broker.run(_release_polls(broker))
    assert queue.receive(WaitTimeSeconds=20) == []
    queue.delete(first)
    assert bodies(queue.receive()) == ["c"]


async def _release_polls(broker):
    broker.node.store.release_waiters()


def test_a_noisy_group_does_not_starve_quiet_ones(queue):
    queue.send_all((f"noisy {n}" for n in range(80)), "noisy")
    for _ in range(4):
        queue.receive()
    queue.send_all(["quiet 1", "quiet 2"], "quiet")
    queue.send("no group")
    assert sorted(bodies(queue.receive(3))) == ["no group", "quiet 1", "quiet 2"]
    assert len(queue.receive()) == 10
