"""A subscription as a route: SNS's principal, envelope, retry schedule and metrics."""

import random
from collections.abc import Mapping
from copy import copy

from msgspec.structs import replace

from fanq.core.iam.access import service_call
from fanq.core.iam.call import Call
from fanq.core.iam.vault import Vault
from fanq.core.runtime.clock import SECOND, Millis
from fanq.delivery.log import DeliveryEvent
from fanq.delivery.notification import ID_STEM, Notification
from fanq.delivery.route import QueueOrTopic, Route, TargetRequest, Undeliverable
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.topics.definitions.delivery_policy import DEFAULT_CONTENT_TYPE, EffectivePolicy, effective
from fanq.topics.definitions.subscription import Subscription
from fanq.topics.definitions.topic import Topic
from fanq.topics.publishing import encryption
from fanq.topics.publishing.counters import TopicCounters
from fanq.topics.publishing.envelope import Links

SENDER_ID = "AIDAIT2UOQQY3AUEKVGXU"
"""What SQS reports as the sender of a message from a topic."""
_PRINCIPAL = "sns.amazonaws.com"
_JITTER = 0.1
"""A retry comes up to this share of its delay early, so it is due once the delay has passed."""


class SubscriptionRoute(Route):
    source_type = "topic"
    has_checked_headers = True
    id_suffix: str

    def __init__(
        self,
        call: Call,
        topic: Topic,
        subscription: Subscription,
        base_url: str,
        vault: Vault,
        counters: Mapping[str, TopicCounters],
    ) -> None:
        super().__init__(call, topic.arn, subscription.endpoint)
        self.id = subscription.id
        self.owner = subscription.arn
        self.target_type = subscription.rules.target_type
        self.counts_retries = subscription.rules.has_delivery_policy
        self.dead_letter_arn = subscription.dead_letter_arn
        self.sender_id = SENDER_ID
        self.id_suffix = subscription.arn[ID_STEM - 36 :]
        self.topic = topic
        self.subscription = subscription
        self.base_url = base_url
        self.links = Links(base_url, subscription)
        self.signed = not topic.fifo
        self.raw = subscription.raw
        self.pattern = subscription.pattern
        self.queue: Queue | None = None
        """Set if a publish can put messages straight into this queue, with no further check."""
        self._vault = vault
        self._counters = counters

    def ordering(
        self, notification: Notification, target: QueueOrTopic
    ) -> tuple[str | None, str | None]:
        if not target.fifo:
            return None if self.topic.fifo else notification.group, None
        if notification.is_confirmation:
            return notification.message_id, notification.message_id
        if not self.topic.fifo:
            raise Undeliverable(f"A standard topic cannot send to the FIFO queue {target.arn}.")
        return notification.group, notification.deduplication_id

    async def request(self, notification: Notification) -> TargetRequest:
        content_type = self._policy.request.header_content_type
        if notification.is_confirmation:
            content_type = DEFAULT_CONTENT_TYPE
        notification = await self.unseal(notification)
        return self.subscription.rules.request(notification, self.owner, content_type)

    @property
    def dead_letter_route(self) -> Route:
        """The dead-letter queue is in the topic's region, so the principal names no region."""
        if self.call.caller.arn == _PRINCIPAL:
            return self
        route, identity = copy(self), self.call.caller.identity
        route.call = service_call(_PRINCIPAL, self.source_arn, identity.clock if identity else None)
        return route

    def refusal(self, notification: Notification) -> str | None:
        if self.subscription.state == "active" or notification.is_confirmation:
            return None
        return "The subscription was cancelled."

    def retry_at(self, entry: Entry, now: Millis) -> Millis | None:
        delay = self._policy.retries.delay(entry.receive_count)
        if delay is None or not self.subscription.rules.has_delivery_policy:
            return None
        return now + int(delay * SECOND * (1 - random.random() * _JITTER))

    @property
    def per_second(self) -> float | None:
        throttle = self._policy.throttle if self.subscription.rules.has_delivery_policy else None
        return throttle.max_receives_per_second if throttle else None

    @property
    def encrypted(self) -> bool:
        return bool(self.topic.kms_key)

    async def seal(self, notification: Notification) -> Notification:
        body, data_key = await encryption.seal(self._vault, self.topic, notification.body)
        return replace(notification, body=body, data_key=data_key)

    async def unseal(self, notification: Notification) -> Notification:
        if not (data_key := notification.data_key):
            return notification
        body = await encryption.unseal(self._vault, self.topic, notification.body, data_key)
        return replace(notification, body=body, data_key=None)

    def count(self, event: DeliveryEvent) -> None:
        counters = self._counters[self.source_arn]
        match event.outcome:
            case "delivered" | "captured":
                counters.delivered += 1
                counters.replay_delivered += event.replayed
            case "denied" | "failed":
                counters.failed += 1
                counters.replay_failed += event.replayed
            case "dead-lettered":
                counters.dead_lettered += 1
            case "kept":
                counters.failed_to_dead_letter += event.dead_letter_refused

    @property
    def _policy(self) -> EffectivePolicy:
        return effective(self.topic.delivery_policy, self.subscription.delivery_policy)
