"""Keeps consumers running, and pauses one that lacks a resource or a permission.

A paused consumer leases nothing, so its messages wait with their receive counts untouched. Nor
does it hold its job's claim, since another node's config may have the function, the API
destination or the user that this one lacks.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from fanq.core.api.errors import ApiError, StoreUnavailable
from fanq.core.iam.principals import PrincipalLookup
from fanq.core.runtime.catalog import Catalog, Resource
from fanq.core.runtime.clock import MINUTE, Clock
from fanq.core.runtime.jobs import Jobs, job_name
from fanq.core.runtime.node_info import NodeInfo
from fanq.delivery.consumers.activity import Activity
from fanq.delivery.consumers.consumer import Consumer
from fanq.delivery.consumers.definition import ConsumerDefinition, D
from fanq.delivery.consumers.poller import Poller
from fanq.queues.queue import Queue


class Supervisor:
    def __init__(
        self,
        poller: Poller,
        catalog: Catalog,
        jobs: Jobs,
        clock: Clock,
        info: NodeInfo,
        principals: PrincipalLookup,
    ) -> None:
        self.poller = poller
        self.clock = clock
        self._catalog = catalog
        self._jobs = jobs
        self._info = info
        self._activities: dict[int, Activity] = {}
        self._tasks: dict[asyncio.Task[Any], int] = {}
        """The id of the definition that each runs."""
        self._paused: set[asyncio.Event] = set()
        self.resume_on(Queue)
        principals.on_change.append(self.resume_paused)

    def supervise(self, kind: type[D], consumer: Callable[[D], Consumer]) -> None:
        """Keep a consumer running for each enabled definition of a kind."""
        self._catalog.watch(kind, self._forget_deleted)
        self._jobs.on_every_node(
            kind, lambda each: self._run(each, consumer), lambda each: each.enabled
        )

    def activity(self, definition: ConsumerDefinition) -> Activity:
        return self._activities.get(definition.id) or Activity(definition.key)

    async def until_earlier_versions_end(self, definition: ConsumerDefinition) -> None:
        """After an edit: a lease that was already under way could still take a later message."""
        tasks = [task for task, id_ in self._tasks.items() if id_ == definition.id]
        if cancelled := [task for task in tasks if task.cancelling()]:
            await asyncio.wait(cancelled)

    async def _run(self, definition: D, consumer: Callable[[D], Consumer]) -> None:
        activity = self._activities.setdefault(definition.id, Activity(definition.key))
        task = asyncio.current_task()
        assert task
        self._tasks[task] = definition.id
        try:
            while self._jobs.enabled:
                await self._info.serving.wait()
                try:
                    await self._claim_and_run(consumer(definition), activity)
                except ApiError as error:
                    activity.pause(error.message, self.clock.now())
                    await self._until_something_changes()
        finally:
            activity.paused = False
            del self._tasks[task]

    async def _claim_and_run(self, consumer: Consumer, activity: Activity) -> None:
        """Raises, with the claim released, when this node cannot run the consumer."""
        self.poller.check(consumer, self.poller.owners_call(consumer))
        consumer.check_ready()
        activity.paused = False
        refusals: list[ApiError] = []

        async def job() -> None:
            try:
                await self.poller.run(consumer, activity)
            except StoreUnavailable:
                raise  # the job starts again
            except ApiError as error:
                refusals.append(error)

        await self._jobs.keep_running(job_name(consumer.definition), job)
        if refusals:
            raise refusals[0]

    def _forget_deleted(
        self, old: ConsumerDefinition | None, new: ConsumerDefinition | None
    ) -> None:
        if old and not new:
            self._activities.pop(old.id, None)

    def resume_on(self, kind: type[Resource]) -> None:
        """A change to a resource of this kind may be what a paused consumer waits for."""
        self._catalog.watch(kind, self.resume_paused)

    def resume_paused(self, *_: object) -> None:
        """Let each paused consumer look again for what it lacked."""
        for resumed in self._paused:
            resumed.set()

    async def _until_something_changes(self) -> None:
        # The timer is for what has no watcher here: a key's state, or a time in a policy.
        resumed = asyncio.Event()
        self._paused.add(resumed)
        try:
            await self._jobs.sleep_until(self.clock.now() + MINUTE, resumed)
        finally:
            self._paused.remove(resumed)
