"""Ways to hold work at a chosen point, and to let its lease run out there."""

import asyncio
import json
import threading
from queue import SimpleQueue

from fanq.queues.queue import Queue


class Gate:
    """Holds each request at the endpoint until the test answers it."""

    def __init__(self, endpoint):
        self._arrivals, self._opened = SimpleQueue(), threading.Event()
        self._answers = []
        endpoint.answer = self._hold

    def _hold(self, request):
        if self._opened.is_set():
            return None
        answer = SimpleQueue()
        self._answers.append(answer)
        self._arrivals.put((request, answer.put))
        return answer.get(timeout=60)

    def next(self):
        """The next request, and the function that answers it."""
        return self._arrivals.get(timeout=30)

    def open(self):
        self._opened.set()
        for answer in self._answers:
            answer.put(None)


def jump(scene, seconds):
    """Move the frozen clock with no wait for running work, and no stop at any deadline."""

    async def move():
        clock = scene.broker.node.clock
        clock.adjust(clock.offset, clock.frozen_at + seconds * 1000)

    scene.broker.run(move())


def stored(scene, queue):
    node = scene.broker.node
    return scene.broker.run(node.store.peek(node.catalog.get(Queue, queue.arn), 0, 100))


def hidden_for(scene, queue):
    """Seconds, for each message that has been received."""
    now = scene.broker.node.clock.now()
    return [(each.visible_at - now) / 1000 for each in stored(scene, queue) if each.receive_count]


def with_one_receive(scene, name):
    """A queue that dead-letters whatever is received twice, and its dead-letter queue."""
    dead = scene.queue(f"dead-{name}")
    policy = json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": 1})
    return scene.queue(name, RedrivePolicy=policy), dead


def pipe_at_its_second_request(scene, endpoint, gate):
    queue = scene.queue("orders.fifo")
    scene.send(queue, "a0", "a1", "a2", "a3")
    parameters = {"SqsQueueParameters": {"BatchSize": 10}}
    scene.pipe(queue, endpoint.url, template="<$.body>", SourceParameters=parameters)
    gate.next()[1](None)
    gate.next()
    return queue


def hold_renewals(scene, monkeypatch):
    """Each waits for the event that this returns."""
    store, released = scene.broker.node.store, asyncio.Event()
    fetch = store.fetch

    async def fetch_later(*arguments):
        await released.wait()
        return await fetch(*arguments)

    monkeypatch.setattr(store, "fetch", fetch_later)
    return released
