import hashlib

import pytest

from tests.support.sqs import INVALID, bodies, refused

pytestmark = pytest.mark.every_store
NO_ID = (
    "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId "
    "provided explicitly"
)


def test_a_send_needs_a_group_and_a_deduplication_id(make):
    fifo = make("strict.fifo", ContentBasedDeduplication="false")
    no_group = "The request must contain the parameter MessageGroupId."
    with refused("MissingParameter", no_group):
        fifo.send("x", MessageDeduplicationId="1")
    with refused(INVALID, NO_ID):
        fifo.send("x", "g")
    with refused(INVALID):
        fifo.send("x", "g", MessageDeduplicationId="a b")
    with refused(
        INVALID,
        "Value 2 for parameter DelaySeconds is invalid. "
        "Reason: The request include parameter that is not valid for this queue type.",
    ):
        fifo.send("x", "g", MessageDeduplicationId="1", DelaySeconds=2)
    good = {"Id": "good", "MessageBody": "x", "MessageGroupId": "g", "MessageDeduplicationId": "1"}
    for missing, message in (("MessageGroupId", no_group), ("MessageDeduplicationId", NO_ID)):
        bad = {name: value for name, value in good.items() if name != missing} | {"Id": "bad"}
        with refused(INVALID, message):
            fifo.send_message_batch(Entries=[good, bad])
    assert fifo.counts() == (0, 0, 0)


def test_a_duplicate_is_dropped_for_five_minutes_even_after_a_delete(fifo, clock):
    first = fifo.send("x", "g")
    [message] = fifo.receive()
    digest = hashlib.sha256(b"x").hexdigest()
    assert message["Attributes"]["MessageDeduplicationId"] == digest
    assert message["Attributes"]["SequenceNumber"] == first["SequenceNumber"]
    fifo.delete(message)
    clock.advance(seconds=299)
    for again in (fifo.send("x", "other"), fifo.send("y", "g", MessageDeduplicationId=digest)):
        assert (again["MessageId"], again["SequenceNumber"]) == (
            first["MessageId"],
            first["SequenceNumber"],
        )
    assert fifo.receive() == []
    clock.advance(seconds=1)
    assert int(fifo.send("x", "g")["SequenceNumber"]) > int(first["SequenceNumber"])
    assert bodies(fifo.receive()) == ["x"]


def test_group_scope_a_batch_and_a_purge_bound_deduplication(make):
    fifo = make("scoped.fifo", DeduplicationScope="messageGroup")
    fifo.send_all("xx", "one")
    fifo.send("x", "two")
    fifo.send("x", "two", MessageDeduplicationId="explicit")
    assert fifo.counts() == (3, 0, 0)
    fifo.purge_queue()
    fifo.send("x", "one")
    assert fifo.counts() == (1, 0, 0)


def test_a_batch_drains_one_group_before_the_next(fifo):
    for body in ("a1", "b1", "a2", "a3"):
        fifo.send(body, body[0])
    assert bodies(fifo.receive()) == ["a1", "a2", "a3", "b1"]


def test_a_group_is_blocked_until_all_that_was_received_is_deleted(fifo):
    fifo.send_all("123", "g")
    one, two = fifo.receive(2)
    fifo.send("other", "h")
    assert fifo.counts() == (2, 2, 0)
    assert bodies(fifo.receive()) == ["other"]
    fifo.delete(one)
    assert fifo.receive() == []
    fifo.delete(two)
    assert bodies(fifo.receive()) == ["3"]


def test_a_receive_stops_at_the_first_message_in_flight(make, clock):
    for extended, expected in ((1, ["1"]), (0, [])):
        fifo = make(f"extended-{extended}.fifo")
        fifo.send_all("123", "g")
        fifo.hide(fifo.receive()[extended], 100)
        clock.advance(seconds=30)
        assert bodies(fifo.receive()) == expected


def test_a_group_that_returns_goes_behind_those_not_yet_served(fifo, clock):
    fifo.send("a", "a")
    fifo.send("b", "b")
    fifo.receive(1)
    clock.advance(seconds=30)
    assert bodies(fifo.receive()) == ["b", "a"]


def test_a_handle_is_good_only_while_its_lease_lasts(fifo, clock):
    fifo.send("x", "g")
    [stale] = fifo.receive()
    clock.advance(seconds=30)
    expired = (
        f"Value {stale['ReceiptHandle']} for parameter ReceiptHandle is invalid. "
        "Reason: The receipt handle has expired."
    )
    with refused(INVALID, expired):
        fifo.delete(stale)
    [current] = fifo.receive()
    with refused(INVALID, expired):
        fifo.delete(stale)
    with refused(INVALID):
        fifo.hide(stale, 0)
    fifo.hide(current, 100)
    clock.advance(seconds=99)
    fifo.delete(current)
    assert fifo.counts() == (0, 0, 0)


def test_the_queue_delay_applies_and_reaches_back(make, clock):
    fifo = make("slow.fifo", DelaySeconds=100)
    fifo.send("x", "g", DelaySeconds=0)
    clock.advance(seconds=10)
    assert fifo.counts() == (0, 0, 1)
    fifo.set(DelaySeconds=5)
    assert fifo.counts() == (1, 0, 0)
    fifo.set(DelaySeconds=11)
    assert fifo.receive() == []
    clock.advance(seconds=1)
    assert bodies(fifo.receive()) == ["x"]


def test_a_repeated_attempt_gets_the_same_handles_and_a_new_timeout(fifo, clock):
    fifo.send_all("12", "g")
    first = fifo.receive(ReceiveRequestAttemptId="try")
    for _ in range(2):
        clock.advance(seconds=20)
        assert fifo.receive(ReceiveRequestAttemptId="try") == first
    assert fifo.receive(ReceiveRequestAttemptId="another") == []
    fifo.delete(first[0])
    assert fifo.receive(ReceiveRequestAttemptId="try") == []
    with refused(INVALID):
        fifo.receive(ReceiveRequestAttemptId="x" * 129)


def test_an_attempt_is_forgotten_after_a_change_or_five_minutes(fifo, clock):
    fifo.send("a", "a")
    fifo.send("b", "b")
    fifo.hide(fifo.receive(1, ReceiveRequestAttemptId="changed")[0], 1000)
    fifo.receive(ReceiveRequestAttemptId="old", VisibilityTimeout=1000)
    assert fifo.receive(ReceiveRequestAttemptId="changed") == []
    clock.advance(minutes=5)
    assert fifo.receive(ReceiveRequestAttemptId="old") == []
