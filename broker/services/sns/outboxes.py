"""Empties subscriptions' outboxes into webhooks and functions.

Each outbox has its own pump, so a slow endpoint holds up no other. A retry is a lease that is
extended, and the number of an attempt is the message's receive count.
"""

import asyncio
import random
from functools import partial
from time import monotonic
from typing import NamedTuple

from fanq.broker.node import Node
from fanq.broker.outbound import Outbound, OutboundError
from fanq.broker.pump import Pump
from fanq.broker.services.functions import Functions, InvocationError
from fanq.core.call import Call
from fanq.core.clock import MINUTE, SECOND, Millis
from fanq.core.errors import ApiError
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.topics import delivery_policy
from fanq.topics.envelope import function_event
from fanq.topics.letters import Letter
from fanq.topics.plan import Plan
from fanq.topics.routes import Route
from fanq.topics.service import Sns
from fanq.topics.subscription import Subscription, is_outbox, owner_arn
from fanq.topics.topic import Topic

_BATCH = 10
_BATCHES = 5
_LEASE_MARGIN = 5 * SECOND
_FUNCTION_LEASE = 16 * MINUTE
"""Longer than any function may run."""
_REPLY_BYTES = 16 * 1024
_JITTER = 0.1
"""A retry comes up to this share of its delay early, so it is due once the delay has passed."""


class Attempt(NamedTuple):
    failure: str | None = None
    retryable: bool = False
    status: int | None = None


class Outboxes:
    def __init__(self, node: Node, sns: Sns) -> None:
        self._node = node
        self._sns = sns
        self._pumps: dict[str, Pump] = {}
        """By subscription ARN."""

    def start(self) -> None:
        # A pump belongs to the outbox, not to the subscription: a change to that, such as its
        # confirmation, must not cut off the requests under way.
        jobs, catalog = self._node.jobs, self._node.catalog
        jobs.for_each(Queue, self._call_endpoint, lambda q: is_outbox(q) and not q.fifo)
        catalog.watch(Subscription, self._subscription_changed)
        catalog.watch(Topic, self._topic_changed)

    async def _call_endpoint(self, outbox: Queue) -> None:
        arn = owner_arn(outbox)
        pump = self._pumps[arn] = Pump(
            node=self._node,
            source_arn=outbox.arn,
            call=Call.internal(outbox.account, outbox.region),
            handle=partial(self._attempt_all, arn),
        )
        try:
            self._tune(arn)
            await pump.run()
        finally:
            del self._pumps[arn]

    def _tune(self, arn: str) -> None:
        pump, subscription = self._pumps.get(arn), self._sns.directory.subscriptions.get(arn)
        if not (pump and subscription):
            return
        if subscription.protocol == "lambda":
            pump.batch_size, pump.concurrency, pump.visibility = 1, _BATCH, _FUNCTION_LEASE
            return
        throttle = self._policy(subscription).throttle
        pump.per_second = throttle.max_receives_per_second if throttle else None
        pump.batch_size = 1 if pump.per_second else _BATCH
        pump.concurrency = _BATCH * _BATCHES // pump.batch_size
        pump.visibility = int(self._node.settings.webhook_timeout * SECOND) + _LEASE_MARGIN

    def _policy(self, subscription: Subscription) -> delivery_policy.EffectivePolicy:
        topic = self._sns.directory.topics[subscription.topic_arn]
        return delivery_policy.effective(topic.delivery_policy, subscription.delivery_policy)

    def _subscription_changed(self, old: Subscription | None, new: Subscription | None) -> None:
        if new:
            self._tune(new.arn)

    def _topic_changed(self, old: Topic | None, new: Topic | None) -> None:
        if old and new and old.delivery_policy != new.delivery_policy:
            for subscription in self._sns.directory.subscriptions_of(new.arn).values():
                self._tune(subscription.arn)

    async def _attempt_all(self, arn: str, outbox: Queue, entries: list[Entry]) -> None:
        attempts = [self._attempt(arn, outbox, entry) for entry in entries]
        for result in await asyncio.gather(*attempts, return_exceptions=True):
            if result:
                raise result

    async def _attempt(self, arn: str, outbox: Queue, entry: Entry) -> None:
        sns = self._sns
        subscription = sns.directory.subscriptions.get(arn)
        if subscription is None:
            return
        topic, policy = sns.directory.topics[subscription.topic_arn], self._policy(subscription)
        letter = Letter.from_held(entry.message)
        started = monotonic()
        if letter.is_notification and subscription.state != "active":
            attempt = Attempt("The subscription was cancelled.")
        else:
            attempt = await self._hand_over(topic, subscription, policy, letter)
        duration = round((monotonic() - started) * SECOND)
        details = {"attempt": entry.receive_count, "status": attempt.status, "duration": duration}

        retries = delivery_policy.FUNCTION_RETRIES
        if subscription.protocol != "lambda":
            retries = policy.retries
        delay = retries.delay(entry.receive_count) if attempt.retryable else None
        if attempt.failure and delay is None:
            await sns.ship_for(arn, partial(self._give_up, outbox, entry, attempt.failure, details))
            return
        plan, route = Plan(topic), sns.routes.route(subscription)
        if delay is None:
            await sns.store.remove(outbox, [entry.receipt])
            sns.courier.note(plan, route, letter, "delivered", **details)
        else:
            due: Millis = sns.clock.now() + int(delay * SECOND * (1 - random.random() * _JITTER))
            await sns.store.extend(outbox, [(entry.receipt, due)])
            sns.courier.note(
                plan, route, letter, "failed", detail=attempt.failure, next_retry_at=due, **details
            )
        sns.ledger.enter(plan, sns.catalog.version)

    async def _give_up(
        self,
        outbox: Queue,
        entry: Entry,
        reason: str,
        details: dict[str, int | None],
        topic: Topic,
        route: Route,
    ) -> list[Plan]:
        plan, letter = Plan(topic, (outbox, entry.sequence)), Letter.from_held(entry.message)
        self._sns.courier.note(plan, route, letter, "failed", detail=reason, **details)
        await self._sns.courier.give_up(plan, route, letter, reason)
        return [plan]

    async def _hand_over(
        self,
        topic: Topic,
        subscription: Subscription,
        policy: delivery_policy.EffectivePolicy,
        letter: Letter,
    ) -> Attempt:
        try:
            body = await self._sns.courier.unseal(topic, letter.body, letter.data_key)
            if subscription.protocol == "lambda":
                event = function_event(subscription, body)
                functions = self._node.service(Functions)
                await functions.invoke(
                    self._sns.routes.route(subscription).call, subscription.endpoint, event
                )
                return Attempt()
            reply = await self._node.service(Outbound).request(
                "POST",
                subscription.endpoint,
                body.encode(),
                _headers(subscription, letter, policy.request.header_content_type),
                timeout=self._node.settings.webhook_timeout,
                max_reply_bytes=_REPLY_BYTES,
            )
        except ApiError as error:
            return Attempt(f"{error.code}: {error.message}", retryable=True)
        except (OutboundError, InvocationError) as error:
            return Attempt(f"The delivery failed: {error}.", error.retryable)
        if 200 <= reply.status < 300:
            return Attempt(status=reply.status)
        retryable = reply.status >= 500 or reply.status == 429
        return Attempt(
            f"The endpoint answered with status {reply.status}.", retryable, reply.status
        )


def _headers(subscription: Subscription, letter: Letter, content_type: str) -> dict[str, str]:
    if not letter.is_notification:
        content_type = delivery_policy.DEFAULT_CONTENT_TYPE
    headers = {
        "x-amz-sns-message-type": letter.type,
        "x-amz-sns-message-id": letter.message_id,
        "x-amz-sns-topic-arn": subscription.topic_arn,
        "Content-Type": content_type,
        "User-Agent": "Amazon Simple Notification Service Agent",
        "Accept-Encoding": "gzip,deflate",
    }
    if letter.type != "SubscriptionConfirmation":
        headers["x-amz-sns-subscription-arn"] = subscription.arn
    if letter.raw:
        headers["x-amz-sns-rawdelivery"] = "true"
    if letter.trace_header and letter.trace_header.isprintable():
        headers["X-Amzn-Trace-Id"] = letter.trace_header
    return headers
