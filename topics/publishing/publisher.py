"""Publishing to a topic: by an action, or as the target of another source."""

# Or each publish would evaluate the annotations of its inner functions, at 4% of its cost.
from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fanq.core.api.errors import ApiError, StoreUnavailable
from fanq.core.iam.call import Call, in_region_of
from fanq.core.iam.caller import Caller
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.tables import remember
from fanq.delivery.notification import Notification
from fanq.delivery.plan import Plan
from fanq.delivery.publication import Publication
from fanq.delivery.route import Route, Undeliverable
from fanq.delivery.service import Deliveries
from fanq.delivery.target import JoiningTarget
from fanq.queues.commit import Counters, Outcomes, count_singly
from fanq.queues.service import Sqs
from fanq.queues.store import CommitResult, Transaction
from fanq.topics import errors, limits
from fanq.topics.definitions.topic import Topic
from fanq.topics.publishing.fanout import FanOut
from fanq.topics.publishing.metrics import PublishMetrics
from fanq.topics.publishing.publication import Draft, accept
from fanq.topics.publishing.renderer import Renderer
from fanq.topics.publishing.routes import SubscriptionRoutes
from fanq.topics.publishing.selection import Selector
from fanq.topics.publishing.signing import Signer
from fanq.topics.resources import Topics

_REMEMBERED_SOURCES = 1000


class _PublishBatch(NamedTuple):
    """The messages that a source publishes as one call."""

    topic: Topic
    selector: Selector
    publications: list[Publication]


class Publisher(JoiningTarget):
    policy_action = "sns:Publish"

    def __init__(
        self,
        sqs: Sqs,
        topics: Topics,
        deliveries: Deliveries,
        routes: SubscriptionRoutes,
        fan_out: FanOut,
        metrics: PublishMetrics,
        signer: Signer,
        node: NodeInfo,
    ) -> None:
        self._sqs = sqs
        self._catalog = sqs.catalog
        self._clock = sqs.clock
        self._topics = topics
        self._deliveries = deliveries
        self._routes = routes
        self._fan_out = fan_out
        self._counters = metrics.topics
        self._signer = signer
        self._node = node
        self._warned_callers: dict[str, Caller] = {}
        """By source. Each remembers what it has been warned of, so that is logged once."""

    async def publish(self, call: Call, topic_arn: str, draft: Draft) -> Publication:
        """Authorise, check and publish one message."""
        topics = self._topics
        topic = topics.known(call, topic_arn) or await topics.find(call, topic_arn, "Publish")
        publications = [self._accept(topic, draft, call.trace_header)]
        await self.publish_all(call, topic, publications)
        return publications[0]

    async def publish_all(self, call: Call, topic: Topic, publications: list[Publication]) -> None:
        """Publish in one commit, as the call's last step, since its reply may be held.

        In the list, a duplicate is replaced by one with the id and sequence of the first.
        """
        if topic.kms_key:
            await self._check_key(call, topic)
        renderers: list[Renderer] = []
        for publication in publications:
            renderers.append(Renderer(publication, self._signer))
        version = self._catalog.version

        async def planner() -> list[Plan]:
            if topic.fifo:  # each try needs new numbers: another publish may have overtaken it
                await self._number(publications)
                renderers[:] = [Renderer(each, self._signer) for each in publications]
            current = topic
            if self._topics.all.get(topic.key) is not topic:
                current = self._topics.get(call, topic.key, "Publish")
            routes = self._routes
            selector = routes.selectors.get(topic.key) or await routes.selector(topic.key)
            # On a retry, plan without yielding: steady catalog changes could starve this publish.
            may_yield = self._catalog.version == version and not topic.fifo
            plans = []
            for renderer in renderers:
                plans.append(await self._fan_out.plan(current, selector, renderer, may_yield))
            return plans

        def count(queues: Counters, outcomes: Outcomes[Transaction]) -> None:
            count_singly(queues, outcomes)
            counters = self._counters[topic.key]
            counters.count_call(len(publications), counters.measure(publications))

        outcomes = await self._deliveries.commit(planner, count, call.held_reply)
        for n, (_, result) in enumerate(outcomes) if topic.fifo else ():
            if first := result.repeated:  # a copy, since the log is still to get its own id
                publications[n] = replace(publications[n], id=first.value, sequence=first.sequence)

    def check(self, call: Call, address: str) -> None:
        self._topics.get(in_region_of(call, address), address, "Publish")

    async def check_route(self, route: Route, address: str, sample: Notification) -> None:
        call = in_region_of(route.call, address)
        topic = self._topics.get(call, address, "Publish")
        if topic.kms_key:
            await self._check_key(call, topic)
        self._accept_from(route, topic, sample)

    async def add(self, plan: Plan, route: Route, notification: Notification) -> None:
        assert not (plan.deliveries or plan.records or plan.events or plan.dedup or plan.on_commit)
        try:
            await self._plan(plan, route, await route.unseal(notification))
        except StoreUnavailable:
            raise
        except ApiError as error:
            raise Undeliverable.of(error) from None

    async def _plan(self, plan: Plan, route: Route, notification: Notification) -> None:
        batch: _PublishBatch = route.batch_state or await self._start_batch(route)
        topic, publications = batch.topic, batch.publications
        publication = self._accept_from(route, topic, notification)
        if topic.fifo:
            await self._number([publication], publications)
        renderer = Renderer(publication, self._signer)
        planned = await self._fan_out.plan(topic, batch.selector, renderer, may_yield=False)
        publications.append(publication)
        plan.deliveries, plan.records = planned.deliveries, planned.records
        plan.parts = planned.parts
        plan.events, plan.event_of_delivery = planned.events, planned.event_of_delivery
        plan.dedup, plan.order, plan.new_id = planned.dedup, planned.order, publication.id
        plan.on_commit = partial(self._record, batch, planned)

    async def _start_batch(self, route: Route) -> _PublishBatch:
        call = in_region_of(route.call, route.address)
        asking = call
        if call.caller.service and not self._node.enforce_policies:
            asking = replace(call, caller=self._only_warned(route))
        topic = await self._topics.find(asking, route.address, "Publish")
        if topic.kms_key:
            await self._check_key(call, topic)
        batch = _PublishBatch(topic, await self._routes.selector(topic.key), [])
        if route.is_batch:
            route.batch_state = batch
        return batch

    def _only_warned(self, route: Route) -> Caller:
        """The route's service, for which a policy's refusal is logged and not enforced."""
        if route.source_arn not in self._warned_callers:
            caller = route.call.caller
            assert caller.identity
            identity = dataclasses.replace(caller.identity, warn_only=True, decisions={})
            warned = replace(caller, identity=identity)
            remember(self._warned_callers, route.source_arn, warned, _REMEMBERED_SOURCES)
        return self._warned_callers[route.source_arn]

    def _record(
        self, batch: _PublishBatch, planned: Plan, plan: Plan, result: CommitResult
    ) -> None:
        assert planned.on_commit
        planned.on_commit(plan, result)
        if batch.publications:  # the first message to be recorded counts the call
            counters = self._counters[batch.topic.key]
            counters.count_call(len(batch.publications), counters.measure(batch.publications))
            batch.publications.clear()

    def _accept_from(self, route: Route, topic: Topic, notification: Notification) -> Publication:
        group, deduplication_id = route.ordering(notification, topic)
        draft = Draft(
            message=notification.body,
            subject=notification.subject,
            message_attributes=notification.attributes,
            message_group_id=group,
            message_deduplication_id=deduplication_id,
        )
        return self._accept(topic, draft, notification.trace_header)

    def _accept(self, topic: Topic, draft: Draft, trace_header: str | None) -> Publication:
        publication = accept(topic, draft, self._clock.now(), trace_header)
        if publication.size > topic.size_limit:
            raise errors.invalid_parameter("Message too long")
        return publication

    async def _check_key(self, call: Call, topic: Topic) -> None:
        """The publisher must be allowed to use the key, whether or not anything is stored."""
        assert topic.kms_key
        await self._sqs.vault.seal(call, topic.arn, topic.kms_key, limits.KEY_REUSE_SECONDS, "")

    async def _number(
        self, publications: Sequence[Publication], earlier: Sequence[Publication] = ()
    ) -> None:
        """One number from the store serves as many messages as a batch can hold."""
        sequence = earlier[-1].sequence if earlier else None
        for publication in publications:
            if sequence is None or (sequence := sequence + 1) % limits.BATCH_ENTRIES == 0:
                sequence = await self._sqs.store.next_sequence() * limits.BATCH_ENTRIES
            publication.sequence = sequence
            publication.published_at = self._clock.now()  # an archive is in order of time
