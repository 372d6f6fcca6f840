"""What the SNS actions share."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from fanq.core.runtime.catalog import Edit
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.log import log
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.records import Records
from fanq.delivery.kept import KeptMessages
from fanq.delivery.notification import Notification
from fanq.delivery.plan import Plan
from fanq.delivery.route import logged_address
from fanq.delivery.service import Deliveries
from fanq.queues.service import Sqs
from fanq.topics import errors
from fanq.topics.definitions.directory import Directory
from fanq.topics.definitions.subscription import Stamp, Subscription, save
from fanq.topics.mobile.push import Pushes
from fanq.topics.mobile.texts import Texts
from fanq.topics.publishing import envelope
from fanq.topics.publishing.inbox import Inbox
from fanq.topics.publishing.metrics import PublishMetrics
from fanq.topics.publishing.publisher import Publisher
from fanq.topics.publishing.routes import SubscriptionRoutes
from fanq.topics.publishing.signing import Signer
from fanq.topics.resources import Subscriptions, Topics
from fanq.topics.settings import TopicSettings


class Sns:
    def __init__(
        self,
        sqs: Sqs,
        records: Records,
        topics: Topics,
        subscriptions: Subscriptions,
        directory: Directory,
        routes: SubscriptionRoutes,
        publisher: Publisher,
        metrics: PublishMetrics,
        deliveries: Deliveries,
        kept: KeptMessages,
        inbox: Inbox,
        pushes: Pushes,
        texts: Texts,
        signer: Signer,
        settings: TopicSettings,
        node: NodeInfo,
    ) -> None:
        self.sqs = sqs
        self.store = sqs.store
        self.catalog = sqs.catalog
        self.clock = sqs.clock
        self.records = records
        self.topics = topics
        self.subscriptions = subscriptions
        self.directory = directory
        self.routes = routes
        self.publisher = publisher
        self.metrics = metrics
        self.deliveries = deliveries
        self.kept = kept
        self.inbox = inbox
        self.pushes = pushes
        self.texts = texts
        self.signer = signer
        self.settings = settings
        self.node = node

    async def send_confirmation(self, subscription: Subscription) -> None:
        """Send the endpoint the token that makes its subscription active."""
        route, message_id = self.routes.get(subscription.arn), new_uuid()
        if route is None:
            return
        kind, body = await envelope.confirmation(
            route.topic, subscription, message_id, self.clock.now(), route.base_url, self.signer
        )

        async def planner() -> list[Plan]:
            if current := self.routes.get(subscription.arn):
                plan = Plan(admission="always")
                await self.deliveries.dispatch(plan, current, Notification(message_id, body, kind))
                return [plan]
            return []

        await self.deliveries.commit(planner)

    def stamp(self) -> Stamp:
        """Within an edit: earlier than each publish that will see the edit, and no other."""
        return self.clock.now(), self.catalog.version

    def save(self, edit: Edit, subscription: Subscription) -> None:
        """Store a subscription, if the quotas of filter policies allow."""
        before = self.directory.subscriptions.get(subscription.arn)
        if subscription.filter_policy and not (before and before.filter_policy):
            for scope, owner, quota in (
                (subscription.topic_arn, "topic", self.settings.max_filter_policies),
                (subscription.namespace, "account", self.settings.max_filter_policies_per_account),
            ):
                if self.directory.filter_counts[scope] >= quota:
                    raise errors.limit_exceeded(
                        "FilterPolicy", f"The {owner} has its {quota} filter policies already."
                    )
        save(self.catalog, edit, subscription, self.clock.now())

    @asynccontextmanager
    async def logging_losses(self, subscriptions: Iterable[Subscription]) -> AsyncIterator[None]:
        """Goes around an edit that may delete subscriptions, and their messages with them."""
        counted = [
            (each, await self.kept.count_waiting(each.arn), await self.kept.count(each.arn))
            for each in subscriptions
        ]
        try:
            yield
        finally:  # a job is cancelled by deleting its own subscription
            for subscription, waiting, kept in counted:
                if (waiting or kept) and subscription.arn not in self.directory.subscriptions:
                    log.warning(
                        "undelivered messages deleted with their subscription",
                        topic=subscription.topic_arn,
                        endpoint=logged_address(subscription.endpoint),
                        waiting=waiting,
                        kept=kept,
                    )
