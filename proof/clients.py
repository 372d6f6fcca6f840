"""The queues and topics of a run, and the producers and consumers that use them."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from time import monotonic

from proof.caller import Caller, Shared, arn_of

FIFO, POISONED, DEAD = "ordered.fifo", "poisoned", "dead-letters"
# Nothing is taken from it until the drain, so its messages must outlive every fault that follows.
HOARD = "hoard"
SUBSCRIBED, LATE = ["fan-0", "fan-1", "fan-2"], "late"
# Many clients, so that the stores have calls to gather into one commit, as under real load.
CONSUMERS = {"plain": 60, FIFO: 24, POISONED: 6, DEAD: 2, LATE: 1} | dict.fromkeys(SUBSCRIBED, 3)
QUEUES = [*CONSUMERS, HOARD]


async def create_resources(shared: Shared) -> None:
    grant = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": "*",
    }
    from_topics = {"Policy": json.dumps({"Version": "2012-10-17", "Statement": [grant]})}
    redrive = {"deadLetterTargetArn": arn_of("sqs", DEAD), "maxReceiveCount": 1}
    attributes = {
        DEAD: {},
        POISONED: {"RedrivePolicy": json.dumps(redrive)},
        FIFO: {"FifoQueue": "true"},
        LATE: from_topics | {"DelaySeconds": "1"},
    } | dict.fromkeys(SUBSCRIBED, from_topics)
    for queue in dict.fromkeys([*attributes, *QUEUES]):
        settings = attributes.get(queue, {})
        await shared.nodes[0].sqs("CreateQueue", QueueName=queue, Attributes=settings)
    shared.history.dead_letter_queues[POISONED] = DEAD
    await shared.nodes[0].sns("CreateTopic", Name="events")
    for queue in SUBSCRIBED:
        await Caller(shared, queue).subscribe("events", queue)


Step = Callable[[Caller], Awaitable[None]]


def producers() -> list[Step]:
    return [
        *[partial(send, "plain")] * 30,
        *[OrderedSender(f"sender-{number}") for number in range(10)],
        *[partial(send, POISONED)] * 3,
        *[partial(send, HOARD)] * 3,
        *[partial(Caller.publish, topic="events")] * 12,
        partial(publish_just_after_subscribing, count()),
    ]


def consumers() -> list[Step]:
    return [partial(consume, queue) for queue, number in CONSUMERS.items() for _ in range(number)]


def new_serials(caller: Caller) -> list[int]:
    return [caller.shared.next_serial() for _ in range(caller.random.choice([1, *[10] * 7]))]


async def send(queue: str, caller: Caller) -> None:
    """Never repeated, so a standard queue has no excuse for a second copy."""
    if await caller.send(queue, serials := new_serials(caller)):
        caller.shared.acknowledged += len(serials)


class OrderedSender:
    """The only sender to its FIFO groups. It repeats unanswered sends, and some old ones."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._recent: deque[tuple[float, list[int], str]] = deque(maxlen=500)

    async def __call__(self, caller: Caller) -> None:
        serials, group = new_serials(caller), f"{self._name}-{caller.random.randrange(20)}"
        self._recent.append((monotonic(), serials, group))
        while not await caller.send(FIFO, serials, group):
            pass
        caller.shared.acknowledged += len(serials)
        sent_at, serials, group = caller.random.choice(self._recent)
        if caller.random.random() < 0.1 and monotonic() - sent_at < 120:
            await caller.send(FIFO, serials, group)


async def publish_just_after_subscribing(numbers: "count[int]", caller: Caller) -> None:
    topic = f"topic-{next(numbers)}"
    while not (await caller.sns("CreateTopic", Name=topic))["acknowledged"]:
        pass
    for _ in caller.shared.nodes:  # So that nodes have seen the topic with no subscriber.
        await caller.publish(topic)
    while not await caller.subscribe(topic, LATE):
        pass
    await caller.publish(topic)
    await asyncio.sleep(0.2)


async def consume(queue: str, caller: Caller) -> None:
    """Some first deliveries are abandoned, to come back or to become dead letters."""
    held = await caller.receive(queue)
    abandon = 0.3 if queue == POISONED else 0.005
    if held and held[-1][0].receive_count == 1 and caller.random.random() < abandon:
        held = held[: caller.random.randrange(len(held))]
    if held:
        await caller.delete(queue, held)


async def messages_left(caller: Caller) -> dict[str, dict[str, str]]:
    """The counts of the queues that are not known to be empty."""
    names = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]
    left = {}
    # The dead-letter queue is counted after its source, so that no move is missed.
    for queue in sorted(QUEUES, key=DEAD.__eq__):
        _, reply = await caller.sqs("GetQueueAttributes", queue, AttributeNames=names)
        counts = json.loads(reply)["Attributes"] if reply else {}
        if set(counts.values()) != {"0"}:
            left[queue] = counts
    return left
