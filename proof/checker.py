"""Judges the history of a run that ended with every queue drained.

A call takes effect at some instant between its beginning and its end, and an unacknowledged one
perhaps never. So a rule is broken only if no choice of those instants could explain the history.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from itertools import combinations, pairwise
from typing import NamedTuple

from msgspec import Struct

from proof.history import Delete, Delivery, History, Publish, Receive, Send, Subscribe

DEDUPLICATION_WINDOW = 300.0
# The server's clock counts whole milliseconds, and a node's estimate of a database's is not exact.
CLOCK_SLACK = 0.05


class Anomaly(StrEnum):
    LOST = "lost message"
    PHANTOM = "phantom message"
    RESURRECTED = "redelivery after a delete"
    TWO_LEASES = "two live leases"
    OUT_OF_ORDER = "broken FIFO order"
    DUPLICATE = "duplicate within the deduplication window"
    PARTIAL_FANOUT = "partial fan-out"
    MISSED_SUBSCRIPTION = "missed subscription"
    IN_BOTH = "in a queue and its dead-letter queue"


class Violation(NamedTuple):
    anomaly: Anomaly
    queue: str
    serial: int


class Life(Struct, gc=False):
    """All that happened to one message in one queue and that queue's dead-letter queue."""

    origins: list[Send | Publish] = []
    leases: list[tuple[Receive, Delivery]] = []
    deletes: list[tuple[Delete, Delivery]] = []


Lives = dict[str, dict[int, Life]]


def check(history: History) -> list[Violation]:
    lives = _lives(history)
    violations = [
        Violation(anomaly, queue, serial)
        for queue, by_serial in lives.items()
        for serial, life in by_serial.items()
        for anomaly in _judge_life(life, queue)
    ]
    violations += _judge_order(history, lives)
    violations += _judge_fanout(history, lives)
    return list(dict.fromkeys(violations))


def _lives(history: History) -> Lives:
    source_of = {dead: source for source, dead in history.dead_letter_queues.items()}
    lives: Lives = defaultdict(lambda: defaultdict(Life))
    for send in history.sends:
        for serial in send.serials:
            lives[send.queue][serial].origins.append(send)
    for publish, subscriptions in _publishes(history):
        for queue in {s.queue for s in subscriptions if s.began < publish.ended}:
            lives[queue][publish.serial].origins.append(publish)
    for receive in history.receives:
        by_serial = lives[source_of.get(receive.queue, receive.queue)]
        for delivery in receive.deliveries:
            by_serial[delivery.serial].leases.append((receive, delivery))
    for delete in history.deletes:
        by_serial = lives[source_of.get(delete.queue, delete.queue)]
        for delivery in delete.deliveries:
            by_serial[delivery.serial].deletes.append((delete, delivery))
    return lives


def _publishes(history: History) -> Iterator[tuple[Publish, list[Subscribe]]]:
    by_topic = defaultdict(list)
    for subscribe in history.subscribes:
        by_topic[subscribe.topic].append(subscribe)
    return ((publish, by_topic[publish.topic]) for publish in history.publishes)


def _judge_life(life: Life, queue: str) -> Iterator[Anomaly]:
    if not life.leases:
        # A publish that never arrived is judged with the rest of its fan-out.
        if any(isinstance(origin, Send) and origin.acknowledged for origin in life.origins):
            yield Anomaly.LOST
        return
    first_seen = min(receive.ended for receive, _ in life.leases)
    if not any(origin.began < first_seen for origin in life.origins):
        yield Anomaly.PHANTOM
        return
    if not life.deletes:  # It was there, nobody deleted it, and the drain did not find it.
        yield Anomaly.LOST
    if len(life.leases) == 1:
        return
    if len({delivery.message_id for _, delivery in life.leases}) > 1:
        span = max(o.ended for o in life.origins) - min(o.began for o in life.origins)
        if span < DEDUPLICATION_WINDOW:
            yield Anomaly.DUPLICATE
        return
    yield from _judge_leases(life, queue)
    yield from _judge_deletes(life, queue)


def _judge_leases(life: Life, queue: str) -> Iterator[Anomaly]:
    in_order = sorted(life.leases, key=lambda lease: lease[0].began)
    for (first, one), (second, other) in combinations(in_order, 2):
        earliest_expiry = min(first.began + first.lease, second.began + second.lease)
        overlap = max(first.ended, second.ended) < earliest_expiry - CLOCK_SLACK
        if first.queue == second.queue:
            # A count that repeats means that the first lease was forgotten.
            if overlap or one.receive_count == other.receive_count:
                yield Anomaly.TWO_LEASES
        elif overlap or (second.queue == queue and first.ended < second.began):
            yield Anomaly.IN_BOTH


def _judge_deletes(life: Life, queue: str) -> Iterator[Anomaly]:
    for delete, deleted in life.deletes:
        if not delete.acknowledged:
            continue
        own = next(r for r, d in life.leases if r.queue == delete.queue and d == deleted)
        in_time = delete.ended < own.began + own.lease - CLOCK_SLACK
        for receive, delivery in life.leases:
            if receive is own:
                continue
            afterwards = receive.began > delete.ended
            if receive.queue != delete.queue:
                if in_time and delete.queue == queue:  # So it should never have been moved.
                    yield Anomaly.IN_BOTH
                continue
            # The receipt was current if its lease was still live, or if no lease came between.
            further = delivery.receive_count - deleted.receive_count
            if (in_time and (afterwards or further > 0)) or (afterwards and further == 1):
                yield Anomaly.RESURRECTED


def _judge_order(history: History, lives: Lives) -> Iterator[Violation]:
    """A FIFO message may be handed out only behind the one before it, or once that is gone."""
    groups: dict[tuple[str, str], dict[int, None]] = defaultdict(dict)
    for send in sorted(history.sends, key=lambda send: send.began):
        if send.group is not None:
            groups[send.queue, send.group] |= dict.fromkeys(send.serials)
    for (queue, _), serials in groups.items():
        for before, serial in pairwise(serials):
            earlier = lives[queue][before]
            for receive, _ in lives[queue][serial].leases:
                together = [delivery.serial for delivery in receive.deliveries]
                if before in together:
                    in_order = together.index(before) < together.index(serial)
                else:
                    deleted = any(delete.began < receive.ended for delete, _ in earlier.deletes)
                    came_back = any(again.began > receive.ended for again, _ in earlier.leases)
                    in_order = deleted and not came_back
                if not in_order:
                    yield Violation(Anomaly.OUT_OF_ORDER, queue, serial)


def _judge_fanout(history: History, lives: Lives) -> Iterator[Violation]:
    for publish, subscriptions in _publishes(history):
        due = {s.queue for s in subscriptions if s.acknowledged and s.ended < publish.began}
        reached = {s.queue for s in subscriptions if lives[s.queue][publish.serial].leases}
        if publish.acknowledged or reached:
            missing = (
                Anomaly.MISSED_SUBSCRIPTION if publish.acknowledged else Anomaly.PARTIAL_FANOUT
            )
            yield from (Violation(missing, queue, publish.serial) for queue in due - reached)
