"""Keeps consumers running, and pauses one that lacks a resource or a permission.

A paused consumer leases nothing, so its messages wait with their receive counts untouched.
"""

import asyncio
from collections.abc import Callable

from fanq.broker.node import Node
from fanq.broker.services.consumers.activity import Activity
from fanq.broker.services.consumers.consumer import Consumer
from fanq.broker.services.consumers.definition import D, Definition
from fanq.core.clock import MINUTE
from fanq.core.errors import ApiError, StoreUnavailable
from fanq.queues.queue import Queue
from fanq.topics.topic import Topic


class Supervisor:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._activities: dict[int, Activity] = {}
        self._paused: set[asyncio.Event] = set()
        node.catalog.watch(Queue, self.resume_paused)
        node.catalog.watch(Topic, self.resume_paused)

    def activity(self, definition: Definition) -> Activity:
        return self._activities.get(definition.id) or Activity(definition.key)

    async def run(self, definition: D, consumer: Callable[[Node, D], Consumer]) -> None:
        """Run a consumer until cancelled."""
        activity = self._activities.setdefault(definition.id, Activity(definition.key))
        await self._node.serving.wait()
        try:
            while True:
                try:
                    await consumer(self._node, definition).run(activity)
                except StoreUnavailable:
                    raise
                except ApiError as error:
                    activity.pause(error.message, self._node.clock.now())
                    await self._until_something_changes()
        finally:
            activity.paused = False

    def forget(self, definition: Definition) -> None:
        self._activities.pop(definition.id, None)

    def resume_paused(self, *_: object) -> None:
        """Let each paused consumer look again for what it lacked."""
        for resumed in self._paused:
            resumed.set()

    async def _until_something_changes(self) -> None:
        # The timer is for what has no watcher here: a key's state, or a time in a policy.
        clock, resumed = self._node.clock, asyncio.Event()
        timer = clock.call_at(clock.now() + MINUTE, resumed.set)
        self._paused.add(resumed)
        try:
            with self._node.jobs.parked():
                await resumed.wait()
        finally:
            self._paused.remove(resumed)
            timer.cancel()


def supervise(node: Node, kind: type[D], consumer: Callable[[Node, D], Consumer]) -> None:
    """Keep a consumer running for each enabled definition of a kind."""

    def changed(old: D | None, new: D | None) -> None:
        if old and not new:
            node.service(Supervisor).forget(old)

    async def job(definition: D) -> None:
        await node.service(Supervisor).run(definition, consumer)

    node.catalog.watch(kind, changed)
    node.jobs.for_each(kind, job, lambda definition: definition.enabled)
