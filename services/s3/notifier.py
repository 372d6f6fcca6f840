"""Commits a change to an object together with its notifications."""

from collections.abc import Iterable
from typing import NamedTuple

from fanq.core.api.arn import Arn
from fanq.core.iam.access import service_call
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import Clock
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.records import RecordSwap
from fanq.delivery.fates import VisibleRoute
from fanq.delivery.notification import Notification
from fanq.delivery.owners import OutboxOwner
from fanq.delivery.plan import Plan
from fanq.delivery.route import Route
from fanq.delivery.service import Deliveries
from fanq.services.s3.events import PRINCIPAL, Cause, ObjectEvent
from fanq.services.s3.notification_rules import Matcher
from fanq.services.s3.resources import Bucket, BucketDestination, Buckets


class BucketRoute(Route):
    source_type = "bucket"

    def __init__(self, bucket: Bucket, destination: BucketDestination, clock: Clock) -> None:
        call = service_call(PRINCIPAL, bucket.arn, clock, (bucket.region, bucket.account))
        super().__init__(call, bucket.arn, destination.arn)
        self.id, self.owner = destination.id, destination.owner


class _Compiled(NamedTuple):
    matchers: list[Matcher]
    routes: dict[str, BucketRoute]
    """By the destination's ARN."""


def default_bus(bucket: Bucket) -> str:
    return str(Arn("events", bucket.region, bucket.account, "event-bus/default"))


def notification(body: str, cause: Cause) -> Notification:
    subject = "Amazon S3 Notification"
    return Notification(new_uuid(), body, subject=subject, trace_header=cause.trace_header)


class Notifier:
    def __init__(self, buckets: Buckets, deliveries: Deliveries, clock: Clock) -> None:
        self._buckets = buckets
        self._deliveries = deliveries
        self._clock = clock
        self._compiled: dict[str, _Compiled] = {}
        buckets.store.catalog.watch(Bucket, self._bucket_changed)

    def route(self, bucket: Bucket, arn: str) -> BucketRoute | None:
        compiled = self._compiled.get(bucket.key)
        return compiled.routes.get(arn) if compiled else None

    async def commit(self, bucket: Bucket, swap: RecordSwap, event: ObjectEvent) -> bool:
        """False, with nothing stored or sent, if another node has changed the key meanwhile."""

        async def planner() -> list[Plan]:
            plans = []
            for route, body in self._messages(self._buckets.current(bucket), event):
                plans.append(plan := Plan(admission="always" if swap.only_deletes else "as a send"))
                await self._deliveries.dispatch(plan, route, notification(body, event.cause))
                # Every plan compares the same record and only the last one changes it, so either
                # all of them apply or none does.
                plan.swap = swap._replace(writes=())
            return [*plans, Plan(swap=swap)]

        _, result = (await self._deliveries.commit(planner))[-1]
        return not result.source_gone

    def _messages(self, bucket: Bucket, event: ObjectEvent) -> Iterable[tuple[Route, str]]:
        if not bucket.notifications:
            return
        matchers, routes = self._compiled[bucket.key]
        for matcher in matchers:
            if matcher.matches(event.name, event.key):
                body = event.message(bucket, matcher.rule.id, self._clock.now())
                yield routes[matcher.rule.destination], body
        if bucket.notifications.event_bridge_configuration is not None:
            yield routes[default_bus(bucket)], event.bus_entry(bucket)

    def _bucket_changed(self, old: Bucket | None, new: Bucket | None) -> None:
        owners = self._deliveries.owners
        if old:
            self._compiled.pop(old.key, None)
            for gone in set(old.destinations).difference(new.destinations if new else ()):
                owners.remove(gone.owner)
        if new and new.destinations:
            rules = new.notifications.rules if new.notifications else []
            routes = {each.arn: BucketRoute(new, each, self._clock) for each in new.destinations}
            self._compiled[new.key] = _Compiled([Matcher.of(each) for each in rules], routes)
            for each in new.destinations:
                owners.put(self._owner(new, each, routes[each.arn]))

    def _owner(self, bucket: Bucket, destination: BucketDestination, route: Route) -> OutboxOwner:
        def authorise(call: Call, redelivers: bool) -> None:
            """Events name keys, so reading them takes the permission to list the bucket too."""
            action = "PutBucketNotification" if redelivers else "GetBucketNotification"
            for each in action, "ListBucket":
                self._buckets.authorise(call, each, bucket)

        queues = destination.outbox_arn, destination.kept_arn
        return OutboxOwner(destination.owner, lambda *_: route, *queues, authorise=authorise)

    # As a `TracedSource`.

    def may_read(self, call: Call | None, arn: str, source_id: int | None) -> bool:
        bucket = self._buckets.all.get(arn.rpartition(":")[2])
        return bucket is not None and (call is None or self._buckets.may_read(call, bucket))

    def routes(self, call: Call | None, arn: str) -> Iterable[VisibleRoute]:
        compiled = self._compiled.get(arn.rpartition(":")[2])
        for route in compiled.routes.values() if compiled else ():
            yield VisibleRoute(
                route,
                route.target_type,
                route.address,
                False,
                lambda _: ("filtered", "No rule for this destination matches the event."),
            )
