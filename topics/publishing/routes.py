"""Where a topic's messages go. Worked out when the catalog changes, and not for each publish."""

from collections import defaultdict
from functools import partial

from fanq.core.iam.access import service_call
from fanq.core.resources.metrics import CounterTables
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.turns import in_turns
from fanq.delivery.notification import Notification
from fanq.delivery.owners import OutboxOwner, Owners
from fanq.delivery.queue_target import QueueTarget
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.topics.definitions.directory import Directory
from fanq.topics.definitions.subscription import Subscription
from fanq.topics.definitions.topic import Topic
from fanq.topics.publishing.counters import TopicCounters
from fanq.topics.publishing.route import SubscriptionRoute
from fanq.topics.publishing.selection import Selector
from fanq.topics.publishing.webhook_route import WebhookRoute
from fanq.topics.settings import TopicSettings

_ROUTES_PER_TURN = 64
"""Compiling this many filters and policies holds the event loop for a few milliseconds."""


class SubscriptionRoutes:
    def __init__(
        self,
        sqs: Sqs,
        directory: Directory,
        queues: QueueTarget,
        owners: Owners,
        tables: CounterTables,
        node: NodeInfo,
        settings: TopicSettings,
    ) -> None:
        self._sqs = sqs
        self._directory = directory
        self._queues = queues
        self._owners = owners
        self._counters = tables.of(TopicCounters)
        self._node = node
        self._settings = settings
        self._routes: dict[str, SubscriptionRoute] = {}
        self.selectors: dict[str, Selector] = {}
        """By topic: those that `selector` has made, and that are still current."""
        self._by_endpoint: defaultdict[str, set[str]] = defaultdict(set)
        """The ARNs of the subscriptions that deliver there."""
        sqs.catalog.watch(Topic, self._topic_changed)
        sqs.catalog.watch(Subscription, self._subscription_changed)
        sqs.catalog.watch(Queue, self._queue_changed)

    async def selector(self, topic_arn: str) -> Selector:
        if selector := self.selectors.get(topic_arn):
            return selector
        new = [arn for arn in self._active(topic_arn) if arn not in self._routes]
        async for arn in in_turns(new, _ROUTES_PER_TURN, resting=True):
            self.get(arn)
        if topic_arn not in self.selectors:
            routes = filter(None, map(self.get, self._active(topic_arn)))
            self.selectors[topic_arn] = Selector(list(routes))
        return self.selectors[topic_arn]

    def get(self, arn: str, _: Notification | None = None) -> SubscriptionRoute | None:
        """The route of a subscription as the catalog has it now."""
        route, subscription = self._routes.get(arn), self._directory.subscriptions.get(arn)
        if subscription is None:
            return None
        if route is None or route.subscription is not subscription:
            route = self._routes[arn] = self._new_route(subscription)
        return route

    def _new_route(self, subscription: Subscription) -> SubscriptionRoute:
        node, topic = self._node, self._directory.topics[subscription.topic_arn]
        call = service_call(subscription.delivering_principal, topic.arn, self._sqs.clock)
        url = node.callback_url or subscription.base_url or node.public_url
        webhook = subscription.webhook
        kind = partial(WebhookRoute, clock=self._sqs.clock) if webhook else SubscriptionRoute
        route = kind(
            call,
            topic,
            subscription,
            (url or node.base_url).rstrip("/"),
            self._sqs.vault,
            self._counters,
        )
        route.timeout = (webhook and webhook.settings.timeout) or self._settings.webhook_timeout
        if route.target_type == "sqs" and not self._settings.sign_queue_envelopes:
            route.signed = False
        if not self._owners.outbox(subscription.arn):
            route.queue = self._queues.direct_queue(route)
        return route

    def _active(self, topic_arn: str) -> list[str]:
        subscriptions = self._directory.subscriptions_of(topic_arn).values()
        return [each.arn for each in subscriptions if each.state == "active"]

    def _topic_changed(self, old: Topic | None, new: Topic | None) -> None:
        if old and not new:
            self.selectors.pop(old.key, None)
        elif old and new:
            for subscription in self._directory.subscriptions_of(new.arn).values():
                if route := self._routes.get(subscription.arn):
                    route.topic = new
                if old.delivery_policy != new.delivery_policy:
                    self._put_owner(subscription)

    def _subscription_changed(self, old: Subscription | None, new: Subscription | None) -> None:
        if old:
            self._by_endpoint[old.endpoint].discard(old.key)
            if not self._by_endpoint[old.endpoint]:
                del self._by_endpoint[old.endpoint]
        if new:
            self._forget(new.key)
            self._by_endpoint[new.endpoint].add(new.key)
            self._put_owner(new)
        elif old:
            self._forget(old.key)
            self._owners.remove(old.key)

    def _put_owner(self, each: Subscription) -> None:
        self._owners.put(OutboxOwner(each.arn, self.get, each.outbox_arn, each.undelivered_arn))

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if queue := old or new:
            for subscription_arn in self._by_endpoint.get(queue.key, ()):
                self._forget(subscription_arn)

    def _forget(self, subscription_arn: str) -> None:
        self._routes.pop(subscription_arn, None)
        self.selectors.pop(subscription_arn.rpartition(":")[0], None)
