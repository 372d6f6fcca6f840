"""Empties outboxes into their targets.

Each outbox has its own pump, so a slow target holds up no other. A retry is a lease that is
extended, and the number of an attempt is the message's receive count.
"""

import asyncio
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from fanq.core.iam.call import Call
from fanq.core.runtime.clock import SECOND
from fanq.core.runtime.jobs import Jobs, job_name
from fanq.core.runtime.node_info import NodeInfo
from fanq.delivery.http_client import REQUEST_BYTES
from fanq.delivery.leases import Lease, Leases
from fanq.delivery.notification import Notification
from fanq.delivery.plan import Plan
from fanq.delivery.pump import Pump
from fanq.delivery.route import Route, Undeliverable
from fanq.delivery.service import Deliveries
from fanq.delivery.target import OutboxTarget
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs


class Outboxes:
    def __init__(self, deliveries: Deliveries, sqs: Sqs, jobs: Jobs, node: NodeInfo) -> None:
        self._deliveries = deliveries
        self._owners = deliveries.owners
        self._sqs = sqs
        self._jobs = jobs
        self._node = node
        self._tasks: dict[str, asyncio.Task[None]] = {}
        """By owner, as is the next."""
        self._pumps: dict[str, tuple[Pump, OutboxTarget]] = {}
        self._leases: WeakValueDictionary[str, Leases] = WeakValueDictionary()
        self._owners.watch(self._owner_changed)

    def _owner_changed(self, arn: str) -> None:
        # The job is not restarted, so that a change does not cut off the attempts under way.
        outbox = self._owners.outbox(arn)
        if outbox and arn in self._tasks:
            self._configure(arn)
        elif outbox:
            self._tasks[arn] = self._jobs.spawn(self._run(arn, outbox))
        elif task := self._tasks.pop(arn, None):
            task.cancel()
            self._pumps.pop(arn, None)

    async def _run(self, arn: str, outbox: Queue) -> None:
        with self._jobs.parked():
            await self._node.serving.wait()  # a target may call the broker back
        route = self._owners.all[arn].route()
        target = route and self._deliveries.targets.get(route.target_type)
        if route and self._jobs.enabled and isinstance(target, OutboxTarget):
            new_pump = partial(self._new_pump, arn, outbox, target)
            await target.until_available(route.address, outbox, new_pump)
            await self._jobs.keep_running(job_name(outbox), lambda: new_pump().run())

    def _new_pump(self, arn: str, outbox: Queue, target: OutboxTarget) -> Pump:
        pump = Pump(
            sqs=self._sqs,
            jobs=self._jobs,
            source_arn=outbox.arn,
            call=Call.internal(outbox.account, outbox.region),
            handle=partial(self._attempt_all, arn, target),
            earlier_leases=self._leases,
        )
        self._pumps[arn] = pump, target
        self._configure(arn)
        return pump

    def _configure(self, arn: str) -> None:
        if arn in self._pumps and (route := self._owners.all[arn].route()):
            pump, target = self._pumps[arn]
            pump.per_second = route.per_second
            target.configure(pump, route)

    async def _attempt_all(self, arn: str, target: OutboxTarget, lease: Lease) -> None:
        if len(lease.entries) == 1:
            await self._attempt(arn, target, lease, lease.entries[0])
            return
        attempts = [self._attempt(arn, target, lease, entry) for entry in lease.entries]
        for error in await asyncio.gather(*attempts, return_exceptions=True):
            if error:
                raise error

    async def _attempt(self, arn: str, target: OutboxTarget, lease: Lease, entry: Entry) -> None:
        await self._jobs.budget.take(entry.message.size + REQUEST_BYTES)
        await lease.check()
        if (owner := self._owners.all.get(arn)) is None:
            return
        loop = asyncio.get_running_loop()  # an attempt takes real time, even with the clock frozen
        notification, started = owner.read(entry.message), loop.time()
        if (route := owner.route(notification)) is None:
            return
        result = await target.attempt(route, notification, lease, entry)
        if arn in self._pumps:
            self._pumps[arn][0].is_answering = result.failure is None or result.status is not None
        details: dict[str, Any] = {
            "detail": result.failure,
            "attempt": entry.receive_count,
            "status": result.status,
            "reply": result.reply,
            "invocation": lease.invocations[-1] if lease.invocations else None,
            "duration_ms": round((loop.time() - started) * SECOND),
        }
        plan, now = Plan(), self._sqs.clock.now()

        async def give_up(plan: Plan, route: Route, notification: Notification) -> None:
            code = "RetriesExhausted" if result.retryable else "Refused"
            failure = Undeliverable(result.failure or "", code, entry.receive_count)
            plan.note(route, notification, now, "failed", **details)
            await self._deliveries.give_up(
                plan, route, notification, failure, dead_letters=not result.accepted
            )

        if result.failure is None or result.handed_on:
            await lease.remove([entry.receipt], self._sqs.store.remove)
            plan.note(
                route, notification, now, "failed" if result.failure else "delivered", **details
            )
        elif due := result.retry_at or (result.retryable and route.retry_at(entry, now)):
            await lease.return_at([entry], due)
            plan.note(route, notification, now, "failed", next_retry_at=due, **details)
        else:
            await lease.settle(partial(self._deliveries.move, arn, lease.queue, [entry], give_up))
        self._deliveries.metrics.record(plan)
