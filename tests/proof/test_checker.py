"""The checker must object to a bad history of each kind, and to nothing that is merely unlucky."""

import pytest

from proof.checker import Anomaly, check
from proof.history import DAMAGED, Delete, Delivery, History, Publish, Receive, Send, Subscribe

LEASE = 10


def during(at, until=None, ok=True):
    return {"began": at, "ended": until or at + 0.1, "acknowledged": ok}


def send(at, *serials, queue="q", group=None, **timing):
    return Send(queue, list(serials), group, **during(at, **timing))


def receive(at, *serials, queue="q", count=1, copy="", **timing):
    deliveries = [Delivery(serial, f"id-{serial}{copy}", count) for serial in serials]
    return Receive(queue, LEASE, deliveries, **during(at, **timing))


def delete(at, received, **timing):
    return Delete(received.queue, received.deliveries, **during(at, **timing))


def consume(at, *serials, **options):
    received = receive(at, *serials, **options)
    return [received, delete(received.ended + 0.1, received)]


def subscribe(at, queue, **timing):
    return Subscribe("t", queue, **during(at, **timing))


def publish(at, serial, **timing):
    return Publish("t", serial, **during(at, **timing))


def anomalies(calls):
    kinds = (Send, Publish, Subscribe, Receive, Delete)
    by_kind = [[call for call in calls if isinstance(call, kind)] for kind in kinds]
    return {violation.anomaly for violation in check(History({"q": "dead"}, *by_kind))}


FIRST = receive(1, 1)
ORDERED = [send(0, 1, group="g"), send(0.5, 2, group="g")]
TWO_SUBSCRIBERS = [subscribe(0, "a"), subscribe(0, "b")]

BAD = {
    "acknowledged and never seen": (Anomaly.LOST, [send(0, 1)]),
    "seen, not deleted, and gone": (Anomaly.LOST, [send(0, 1, ok=False), FIRST]),
    "never sent": (Anomaly.PHANTOM, consume(1, 1)),
    "sent elsewhere": (Anomaly.PHANTOM, [send(0, 1, queue="x", ok=False), *consume(1, 1)]),
    "seen before it was sent": (Anomaly.PHANTOM, [*consume(1, 1), send(5, 1)]),
    "a damaged body": (Anomaly.PHANTOM, consume(1, DAMAGED)),
    "published before the subscription": (
        Anomaly.PHANTOM,
        [publish(0, 1), subscribe(1, "a"), *consume(2, 1, queue="a")],
    ),
    "back after a timely delete": (
        Anomaly.RESURRECTED,
        [send(0, 1), *consume(1, 1), *consume(20, 1, count=2)],
    ),
    "back in a poll that began before the delete": (
        Anomaly.RESURRECTED,
        [send(0, 1), *consume(1, 1), *consume(1.05, 1, count=2, until=15)],
    ),
    "back after a late delete with the newest receipt": (
        Anomaly.RESURRECTED,
        [send(0, 1), FIRST, delete(15, FIRST), *consume(20, 1, count=2)],
    ),
    "leased while leased": (Anomaly.TWO_LEASES, [send(0, 1), FIRST, *consume(5, 1, count=2)]),
    "a forgotten lease": (Anomaly.TWO_LEASES, [send(0, 1), FIRST, *consume(20, 1, count=1)]),
    "swapped between receives": (Anomaly.OUT_OF_ORDER, [*ORDERED, *consume(1, 2), *consume(2, 1)]),
    "swapped in one receive": (Anomaly.OUT_OF_ORDER, [*ORDERED, *consume(1, 2, 1)]),
    "past a message in flight": (
        Anomaly.OUT_OF_ORDER,
        [*ORDERED, FIRST, *consume(2, 2), delete(3, FIRST)],
    ),
    "past a message whose delete had failed": (
        Anomaly.OUT_OF_ORDER,
        [*ORDERED, FIRST, delete(2, FIRST, ok=False), *consume(3, 2), *consume(20, 1, count=2)],
    ),
    "a repeated send stored twice": (
        Anomaly.DUPLICATE,
        [send(0, 1, group="g"), *consume(1, 1), send(9, 1, group="g"), *consume(10, 1, copy="b")],
    ),
    "half of an interrupted publish": (
        Anomaly.PARTIAL_FANOUT,
        [*TWO_SUBSCRIBERS, publish(1, 1, ok=False), *consume(2, 1, queue="a")],
    ),
    "a publish that ignored a new subscription": (
        Anomaly.MISSED_SUBSCRIPTION,
        [subscribe(0, "a"), subscribe(1, "b"), publish(1.2, 1), *consume(2, 1, queue="a")],
    ),
    "still in the queue after the move": (
        Anomaly.IN_BOTH,
        [send(0, 1), receive(1, 1, queue="dead"), *consume(20, 1)],
    ),
    "moved while leased": (Anomaly.IN_BOTH, [send(0, 1), FIRST, *consume(3, 1, queue="dead")]),
    "moved though deleted": (
        Anomaly.IN_BOTH,
        [send(0, 1), *consume(1, 1), *consume(20, 1, queue="dead")],
    ),
}

GOOD = {
    "the plain life cycle": [send(0, 1, 2), *consume(1, 2, 1)],
    "an interrupted send that was not stored": [send(0, 1, ok=False)],
    "an interrupted send that was stored": [send(0, 1, ok=False), *consume(1, 1)],
    "seen before the send was answered": [send(0, 1, until=5), *consume(1, 1)],
    "an interrupted delete that worked": [send(0, 1), FIRST, delete(2, FIRST, ok=False)],
    "an interrupted delete that did not": [
        *[send(0, 1), FIRST, delete(2, FIRST, ok=False)],
        *consume(20, 1, count=2),
    ],
    "a delete with a receipt that an unseen lease had replaced": [
        *[send(0, 1), FIRST, delete(15, FIRST)],
        *consume(30, 1, count=3),
    ],
    "a long poll that waited out a lease": [send(0, 1), FIRST, *consume(2, 1, count=2, until=12)],
    "a group handed out again in order": [*ORDERED, receive(1, 1, 2), *consume(20, 1, 2, count=2)],
    "a send repeated after the window": [
        *[send(0, 1, group="g"), *consume(1, 1)],
        *[send(400, 1, group="g"), *consume(401, 1, copy="b")],
    ],
    "an interrupted publish that reached nobody": [*TWO_SUBSCRIBERS, publish(1, 1, ok=False)],
    "a publish during a subscribe": [subscribe(0, "a", until=2), publish(1, 1)],
    "a dead letter": [send(0, 1), FIRST, *consume(20, 1, queue="dead")],
    "a dead letter whose delete came too late": [
        *[send(0, 1), FIRST, delete(15, FIRST)],
        *consume(20, 1, queue="dead"),
    ],
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_history_shows_its_anomaly_and_no_other(name):
    anomaly, calls = BAD[name]
    assert anomalies(calls) == {anomaly}


def test_every_anomaly_has_a_bad_history():
    assert {anomaly for anomaly, _ in BAD.values()} == set(Anomaly)


@pytest.mark.parametrize("name", GOOD)
def test_a_history_that_can_be_explained_passes(name):
    assert anomalies(GOOD[name]) == set()
