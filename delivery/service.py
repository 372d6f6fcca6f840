"""What a source calls to deliver a message.

A message goes to its target or its outbox; failing that, to the dead-letter queue; failing that, it
is kept. Each of these only adds to a plan, so that a publish with all its outcomes is one commit.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from fanq.core.api.errors import StoreFull
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.log import log
from fanq.delivery.lease_in_hand import pause_work, settle_work
from fanq.delivery.metrics import DeliveryMetrics
from fanq.delivery.notification import Notification
from fanq.delivery.owners import Owners
from fanq.delivery.plan import Plan
from fanq.delivery.queue_target import QueueTarget
from fanq.delivery.route import Route, Undeliverable
from fanq.delivery.target import JoiningTarget, OutboxTarget
from fanq.delivery.targets import Targets
from fanq.queues.commit import Count, Outcomes, Planner, count_singly
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.store import Admission, Origin, Transaction

T = TypeVar("T", bound=Transaction)
Step: TypeAlias = Callable[[Plan, Route, Notification], Awaitable[None]]

ROOM_RETRY_SECONDS = 1.0


class Deliveries:
    def __init__(
        self,
        sqs: Sqs,
        targets: Targets,
        queues: QueueTarget,
        owners: Owners,
        metrics: DeliveryMetrics,
        jobs: Jobs,
    ) -> None:
        self.targets = targets
        self.owners = owners
        self.metrics = metrics
        self._sqs = sqs
        self._clock = sqs.clock
        self._queues = queues
        self._jobs = jobs

    def commit(
        self, planner: Planner[T], count: Count = count_singly, reply: HeldReply | None = None
    ) -> Awaitable[Outcomes[T]]:
        """As `Sqs.commit`, and then the events of those that are plans are counted and logged."""
        return self._sqs.commit(planner, count, self._record, reply)

    async def commit_or_wait(self, planner: Planner[T], count: Count = count_singly) -> Outcomes[T]:
        """For work on leased messages. A full or failing store must not use up their receives."""
        while True:
            try:
                return await settle_work(partial(self.commit, planner, count))
            except StoreFull as full:
                log.warning("deliveries wait for room", reason=full.message)
            with self._jobs.parked():
                await pause_work(ROOM_RETRY_SECONDS)

    def _record(self, outcomes: Outcomes[Transaction]) -> None:
        for plan, result in outcomes:
            if isinstance(plan, Plan):
                self.metrics.record(plan, result)

    async def send(self, route: Route, notification: Notification) -> None:
        """Deliver to a queue or topic now, for a source that handles `Undeliverable` itself."""
        await self.commit(partial(self._plan_one, route, notification, None, "as a send"))

    async def pass_on(self, route: Route, notification: Notification, origin: Origin) -> None:
        """As `send`, for what is made of a leased message."""
        await self.commit_or_wait(partial(self._plan_one, route, notification, origin, "as a move"))

    async def _plan_one(
        self, route: Route, notification: Notification, origin: Origin | None, admission: Admission
    ) -> list[Plan]:
        plan = Plan(origin=origin, admission=admission)
        await self._joining_target(route).add(plan, route, notification)
        return [plan]

    async def move(self, arn: str, hidden: Queue, entries: Sequence[Entry], step: Step) -> None:
        """Take entries out of an owner's hidden queue, in one commit with what `step` plans."""

        async def planner() -> list[Plan]:
            plans = []
            if owner := self.owners.all.get(arn):
                for entry in entries:
                    notification = owner.read(entry.message)
                    if route := owner.route(notification):
                        plans.append(Plan(source=(hidden, entry.sequence)))
                        await step(plans[-1], route, notification)
            return plans

        await self.commit(planner)

    async def dispatch(self, plan: Plan, route: Route, notification: Notification) -> None:
        """Plan a message's way: into its target, or into the outbox if it must wait."""
        outbox = self.owners.outbox(route.owner)
        if outbox and self._must_wait(outbox, route, notification):
            await self._store_in(outbox, plan, route, notification)
            plan.note(route, notification, self._clock.now(), "queued")
        else:
            await self.deliver(plan, route, notification)

    async def deliver(self, plan: Plan, route: Route, notification: Notification) -> None:
        """Plan a message into its target, or else give it up."""
        try:
            target = self._joining_target(route)
            await target.add(plan, route, route.transform(notification))
        except Undeliverable as error:
            plan.note(route, notification, self._clock.now(), error.outcome, detail=error.reason)
            await self.give_up(plan, route, notification, error)
        else:
            if target is self._queues:
                _link_to_next_event(plan)
            plan.note(route, notification, self._clock.now(), target.outcome, new_id=plan.new_id)

    async def give_up(
        self,
        plan: Plan,
        route: Route,
        notification: Notification,
        failure: Undeliverable,
        *,
        dead_letters: bool = True,
    ) -> None:
        reason, now = failure.reason, self._clock.now()
        # A confirmation is never saved, since subscribing again sends a new one.
        is_saved = not notification.is_confirmation
        arn = route.dead_letter_arn if dead_letters and is_saved else None
        if arn:
            try:
                await self._queues.add_to(
                    arn, plan, route.dead_letter_route, route.dead_letter(notification, failure)
                )
            except Undeliverable as error:
                reason = f"{reason} The dead-letter queue did not take it: {error.reason}"
            else:
                self._warn(route, "undelivered messages go to the dead-letter queue", reason)
                _link_to_next_event(plan)
                plan.note(route, notification, now, "dead-lettered", detail=arn)
                return
        if is_saved and (kept := self.owners.kept(route.owner)):
            await self._store_in(kept, plan, route, replace(notification, reason=reason))
            self._warn(route, "undelivered messages are kept for redelivery", reason)
            _link_to_next_event(plan)
            plan.note(
                route, notification, now, "kept", detail=reason, dead_letter_refused=bool(arn)
            )
        else:
            self._warn(route, f"undelivered {notification.type} dropped", reason)
            plan.note(route, notification, now, "dropped", detail=reason)

    def _must_wait(self, outbox: Queue, route: Route, notification: Notification) -> bool:
        # A FIFO outbox holds messages back during a replay. A confirmation is exempt, since the
        # replay starts only after it.
        if outbox.fifo and not notification.is_confirmation:
            return True
        try:
            return isinstance(self.targets.get(route.target_type), OutboxTarget)
        except Undeliverable:
            return False

    def _joining_target(self, route: Route) -> JoiningTarget:
        target = self.targets.get(route.target_type)
        if not isinstance(target, JoiningTarget):
            raise Undeliverable(
                "The target is reached only through an outbox.", "UnsupportedTarget"
            )
        return target

    async def _store_in(
        self, hidden: Queue, plan: Plan, route: Route, notification: Notification
    ) -> None:
        if route.encrypted and not notification.data_key:
            notification = await route.seal(notification)
        message = notification.stored(route.sender_id, self._clock.now(), in_order=hidden.fifo)
        plan.deliveries.append((hidden, message))

    def _warn(self, route: Route, event: str, reason: str) -> None:
        if route.should_warn(event, self._clock.now()):
            log.warning(event, **route.log_fields, reason=reason)


def _link_to_next_event(plan: Plan) -> None:
    plan.event_of_delivery[len(plan.deliveries) - 1] = len(plan.events)
