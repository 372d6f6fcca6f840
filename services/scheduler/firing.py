"""The job of a group: it sleeps until its earliest schedule is due, or until one is changed.

A firing is one commit, which holds both the delivery and the schedule's next time. So a crash can
neither lose nor repeat it.
"""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec import json
from msgspec.structs import replace

from fanq.core.api.errors import ApiError
from fanq.core.runtime.busy_stacks import BusyStacks
from fanq.core.runtime.clock import MINUTE, NEVER, SECOND, Millis
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.turns import gather_in_turns
from fanq.delivery.notification import NOTIFICATION_BYTES, Notification
from fanq.delivery.plan import Plan
from fanq.delivery.route import Undeliverable
from fanq.delivery.service import Deliveries
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.services.scheduler.group import ScheduleGroup
from fanq.services.scheduler.payloads import payload
from fanq.services.scheduler.records import ScheduleRecords
from fanq.services.scheduler.resources import ScheduleGroups
from fanq.services.scheduler.routes import TOO_OLD, Firing, FiringRoutes
from fanq.services.scheduler.schedule import Schedule

_FIRED_TOGETHER = 50
_CHANGES_TOGETHER = 500


class GroupJobs:
    def __init__(
        self,
        groups: ScheduleGroups,
        records: ScheduleRecords,
        routes: FiringRoutes,
        deliveries: Deliveries,
        sqs: Sqs,
        jobs: Jobs,
        node: NodeInfo,
        stacks: BusyStacks,
    ) -> None:
        self._groups = groups
        self._records = records
        self._routes = routes
        self._deliveries = deliveries
        self._sqs = sqs
        self._clock = sqs.clock
        self._jobs = jobs
        self._node = node
        self._stacks = stacks

    async def run(self, group: ScheduleGroup) -> None:
        if group.deleting:
            await self._groups.finish_deleting(group)
            return
        if (changes := self._sqs.catalog.get(Queue, group.changes_arn)) is None:
            return  # it has never had a schedule
        with self._jobs.parked():
            await self._node.serving.wait()  # the config may yet change a schedule or its target
        while True:
            # Before the index is read, so that no change is both unseen and forgotten.
            await self._take_changes(group, changes)
            await self._wait(changes, await self._fire_all_due(group, changes))

    async def _take_changes(self, group: ScheduleGroup, changes: Queue) -> None:
        """If there are any, wait for the stacks that may have made them."""
        store = self._sqs.store
        if entries := await store.lease(changes, _CHANGES_TOGETHER, MINUTE, None):
            await store.remove(changes, [entry.receipt for entry in entries])
            await self._stacks.until_deployed(group.account, group.region)

    async def _wait(self, changes: Queue, until: Millis) -> None:
        with suppress(TimeoutError), self._jobs.parked():
            async with asyncio.timeout(None) as scope:
                timer = until < NEVER and self._clock.call_at(until, partial(scope.reschedule, 0))
                try:
                    await self._sqs.store.wait(changes, None)
                finally:
                    if timer:
                        timer.cancel()

    async def _fire_all_due(self, group: ScheduleGroup, changes: Queue) -> Millis:
        """Returns when the next is due."""
        while earliest := await self._records.earliest(group, 2):
            if earliest[0][0] > (now := self._clock.now()):
                return earliest[0][0]
            if len(earliest) > 1 and earliest[1][0] <= now:
                earliest = await self._records.earliest(group, _FIRED_TOGETHER)
            due = [each for each in earliest if each[0] <= now]
            if self._stacks.busy_in(group.account, group.region):
                await self._take_changes(group, changes)  # one may be newer than the last look
            await self._jobs.budget.take(len(due) * NOTIFICATION_BYTES)
            await self._deliveries.commit(partial(self._plan_all, group, due))
        return NEVER

    async def _plan_all(self, group: ScheduleGroup, due: list[tuple[Millis, str]]) -> list[Plan]:
        read = await gather_in_turns([name for _, name in due], partial(self._records.read, group))
        plans = []
        for (due_at, _), stored in zip(due, read, strict=True):
            plans.append(plan := Plan())
            if (schedule := stored.schedule) and max(schedule.due_at, 0) == due_at:
                schedule = schedule.caught_up(self._clock.now())
                await self._plan(plan, group, schedule)
                plan.swap = stored.replaced_by(schedule.fired(self._clock.now()))
            else:
                plan.swap = stored.without_time(due_at)
        return plans

    async def _plan(self, plan: Plan, group: ScheduleGroup, schedule: Schedule) -> None:
        firing, execution_id = Firing.of(schedule), new_uuid()
        route, route_key = self._routes.route(group, firing), json.encode(firing).decode()
        failure = Undeliverable(route.denial, "AccessDenied") if route.denial else None
        if schedule.is_too_old(self._clock.now()):
            reason = "The broker could not fire it within its MaximumEventAgeInSeconds."
            failure = Undeliverable(reason, TOO_OLD)
        try:
            notification, delay = payload(schedule, execution_id, route_key)
        except ApiError as error:
            text = schedule.options.target.input or ""
            notification, delay = Notification(execution_id, text, route_key=route_key), None
            failure = Undeliverable.of(error)
        if failure:
            plan.note(
                route, notification, self._clock.now(), failure.outcome, detail=failure.reason
            )
            await self._deliveries.give_up(plan, route, notification, failure)
            return
        await self._deliveries.dispatch(plan, route, notification)
        if delay is not None:
            plan.deliveries = [
                (queue, replace(each, delay=delay * SECOND))
                if queue.arn == route.address and not queue.fifo
                else (queue, each)
                for queue, each in plan.deliveries
            ]
