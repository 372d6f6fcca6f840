"""The HTTP target, with what the specification adds for endpoints that fail."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from fanq.core.api.errors import ApiError
from fanq.core.runtime.clock import DAY, HOUR, Millis
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.log import log
from fanq.core.runtime.work_budget import ReadPacer
from fanq.delivery.http_target import HttpTarget
from fanq.delivery.lease_in_hand import settle_work
from fanq.delivery.leases import Lease
from fanq.delivery.notification import Notification
from fanq.delivery.pump import Pump
from fanq.delivery.route import Route
from fanq.delivery.target import AttemptResult, OutboxTarget
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.topics.definitions.webhook import Disabling
from fanq.topics.publishing.webhook_route import WebhookRoute
from fanq.topics.service import Sns
from fanq.topics.webhooks.flow import Flow
from fanq.topics.webhooks.outages import FORGOTTEN_AFTER, Outage, Outages

_GONE = 410
_DISABLED_AFTER = 5 * DAY
_PAGE = 100
_SHARED_SOCKETS = 2000
"""For all endpoints' requests beyond their first, so that many that hang use up no descriptors."""


class WebhookTarget(OutboxTarget):
    def __init__(self, http: HttpTarget, sns: Sns, outages: Outages, jobs: Jobs) -> None:
        self._http = http
        self._sns = sns
        self._outages = outages
        self._jobs = jobs
        self._flows: dict[str, Flow] = {}
        """By subscription ARN."""
        self._shared_sockets_in_use = 0
        sns.deliveries.owners.watch(self._forget_if_deleted)

    def _forget_if_deleted(self, arn: str) -> None:
        if arn not in self._sns.deliveries.owners.all:
            self._flows.pop(arn, None)

    async def until_available(
        self, address: str, outbox: Queue, new_pump: Callable[[], Pump]
    ) -> None:
        await self._http.until_available(address, outbox, new_pump)

    def configure(self, pump: Pump, route: Route) -> None:
        assert isinstance(route, WebhookRoute)
        flow = self._flows.get(route.owner)
        if flow is None or flow.pump is not pump:
            flow = self._flows[route.owner] = Flow(pump, route)
        before, flow.route = flow.route, route
        self._http.configure(pump, route)
        flow.take_limits()
        if _has_changed(before, route):
            flow.outage = None
            flow.start_afresh(is_answering=False)
            if route.webhook.state != "paused":
                self._jobs.spawn(self._retry_now(flow))

    async def attempt(
        self, route: Route, notification: Notification, lease: Lease, entry: Entry
    ) -> AttemptResult:
        assert isinstance(route, WebhookRoute)
        flow, clock = self._flows[route.owner], self._sns.clock
        if route.webhook.state == "disabled":
            return _while_disabled(route, route.webhook.reason or "", clock.now())
        if flow.own_socket.locked() and self._shared_sockets_in_use < _SHARED_SOCKETS:
            self._shared_sockets_in_use += 1
            try:
                return await self._send(flow, route, notification, entry)
            finally:
                self._shared_sockets_in_use -= 1
        async with flow.own_socket:
            await lease.check()
            if _has_changed(route, flow.route):
                reason = "The webhook was paused, disabled or moved before the request was sent."
                return AttemptResult(reason, retry_at=clock.now(), accepted=True)
            return await self._send(flow, route, notification, entry)

    async def _send(
        self, flow: Flow, route: WebhookRoute, notification: Notification, entry: Entry
    ) -> AttemptResult:
        webhook, clock = route.webhook, self._sns.clock
        result = await self._http.post(route, notification)
        if result.failure is None:
            if flow.failures or flow.outage or not flow.is_answering:
                await self._succeeded(flow)
            return result
        now, retry_after = clock.now(), route.retry_after if result.status else 0
        if flow.route.webhook.since == webhook.since:  # else it was resumed or moved meanwhile
            flow.failed(result, entry.receive_count, retry_after, now)
            if reason := await self._reason_to_disable(flow, result, now):
                await settle_work(partial(self._disable, route, reason))
                return _while_disabled(route, reason, now, result.status)
        if retry_after and (due := route.retry_at(entry, now)):
            result.retry_at = max(due, now + retry_after)
        return result

    async def _succeeded(self, flow: Flow) -> None:
        was_down, had_failed = flow.is_down, flow.outage is not None
        flow.start_afresh(is_answering=True)
        if not flow.has_read_outage:
            flow.has_read_outage = True
            stored = await settle_work(partial(self._outages.get, flow.route.id))
            was_down, had_failed = bool(stored and stored.is_down), stored is not None
        flow.outage = None
        if had_failed:
            await settle_work(partial(self._outages.end, flow.route.id))
        if was_down:
            self._jobs.spawn(self._retry_now(flow))

    async def _reason_to_disable(
        self, flow: Flow, result: AttemptResult, now: Millis
    ) -> str | None:
        """Also stores the outage: at its start, when the endpoint goes down, and then hourly."""
        if result.status == _GONE:
            return "The endpoint answered with status 410."
        if not flow.has_read_outage:
            flow.outage = await settle_work(partial(self._outages.get, flow.route.id))
            flow.has_read_outage = True
        outage = flow.outage
        if outage and now >= outage.noted_at + FORGOTTEN_AFTER:
            outage = None
        if outage and now >= outage.since + _DISABLED_AFTER:
            return f"The endpoint has failed for {_DISABLED_AFTER // DAY} days."
        if not outage or flow.is_down > outage.is_down or now >= outage.noted_at + HOUR:
            since = outage.since if outage else now
            flow.outage = Outage(since, now, result.failure or "", flow.is_down)
            await settle_work(partial(self._outages.put, flow.route.id, flow.outage))
        return None

    async def _disable(self, route: WebhookRoute, reason: str) -> None:
        sns = self._sns
        async with sns.store.edit_catalog() as edit:
            current = sns.directory.subscriptions.get(route.owner)
            if not (current and current.webhook) or current.webhook.state == "disabled":
                return
            # Whatever is kept from this attempt on is sent again by a resume.
            now = sns.clock.now()
            webhook = replace(current.webhook, state="disabled", since=now, reason=reason)
            if route.topic.webhooks and route.topic.webhooks.events_topic:
                webhook = replace(webhook, unannounced=Disabling(now, reason))
            edit.put(replace(current, webhook=webhook))
        log.warning("webhook disabled", subscription=route.owner, **route.log_fields, reason=reason)

    async def _retry_now(self, flow: Flow) -> None:
        """Bring forward the retries of the messages at the front of the outbox."""
        store, after, pacer = self._sns.store, 0, ReadPacer(self._jobs.budget)
        began = self._sns.clock.now()
        try:
            while outbox := self._sns.deliveries.owners.outbox(flow.route.owner):
                page = await store.peek(outbox, after, await pacer.next(_PAGE))
                pacer.saw([entry.message.size for entry in page])
                tried = [entry for entry in page if entry.receive_count]
                if not tried:
                    return
                # One that is due within a lease's time may be leased, and about to be sent.
                leased_until = self._sns.clock.now() + flow.pump.visibility
                changes = [
                    (entry.receipt, began) for entry in tried if entry.visible_at > leased_until
                ]
                if changes:
                    await store.extend(outbox, changes)
                after = page[-1].sequence
        except ApiError as error:
            log.warning(
                "retries not brought forward", **flow.route.log_fields, reason=error.message
            )


def _has_changed(old: WebhookRoute, new: WebhookRoute) -> bool:
    return old.webhook.since != new.webhook.since or old.webhook.state != new.webhook.state


def _while_disabled(
    route: WebhookRoute, reason: str, now: Millis, status: int | None = None
) -> AttemptResult:
    """Kept messages are bounded, but would lose their order, so ordered ones stay in the outbox."""
    retry_at = now if route.webhook.settings.ordered else None
    return AttemptResult(
        f"The webhook is disabled. {reason}", retry_at=retry_at, accepted=True, status=status
    )
