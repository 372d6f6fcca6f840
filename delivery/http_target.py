"""An HTTP endpoint as a target."""

from collections.abc import Callable
from functools import partial

from fanq.core.api.errors import ApiError
from fanq.core.runtime.clock import MINUTE, SECOND
from fanq.core.runtime.jobs import Jobs, job_name
from fanq.core.runtime.log import log
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.work_budget import WorkBudget
from fanq.delivery.http_client import REQUEST_BYTES, HttpClient, HttpReply, OutboundError
from fanq.delivery.invocation import PAYLOAD_BYTES, InvocableTarget, InvocationError
from fanq.delivery.leases import Lease, logged_name
from fanq.delivery.memory_limit import MemoryLimit
from fanq.delivery.notification import Notification
from fanq.delivery.pump import Pump
from fanq.delivery.route import Route, TargetRequest
from fanq.delivery.target import AttemptResult
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs

_BATCH = 10
_CONCURRENT_REQUESTS = 50
_BATCH_BYTES = 6 * 2**20
_NODE_BYTES = 48 * 2**20
"""Of the messages that are in hand for all endpoints together."""
_SPARE_BYTES = 16 * 2**20
"""So much more, for the endpoints that answered their last request."""
_LEASE_MARGIN = 5 * SECOND
_REPLY_BYTES = 16 * 1024
_LOGGED_REPLY_BYTES = 200
_BUSY = (429, 503)
_EVENT_HEADERS = {"content-type": "application/json", "user-agent": "fanq"}
_RECHECK = MINUTE
_WAIT_FOR_ANOTHER_NODE = 5 * MINUTE
"""Long enough for the only node that may reach an endpoint to restart."""


class HttpTarget(InvocableTarget):
    def __init__(
        self, client: HttpClient, budget: WorkBudget, sqs: Sqs, jobs: Jobs, node: NodeInfo
    ) -> None:
        self._client = client
        self._budget = budget
        self._sqs = sqs
        self._jobs = jobs
        self._node = node
        self._memory, self._spare_memory = MemoryLimit(_NODE_BYTES), MemoryLimit(_SPARE_BYTES)

    async def until_available(
        self, address: str, outbox: Queue, new_pump: Callable[[], Pump]
    ) -> None:
        """A node that lacks the address's range leaves the outbox to the nodes that have it."""
        clock, jobs = self._sqs.clock, self._jobs
        unclaimed_since = asked_at = clock.now()

        async def refuse_overdue() -> None:
            nonlocal unclaimed_since
            if clock.now() - asked_at >= _RECHECK:  # another node had the claim meanwhile
                unclaimed_since = clock.now()
            cutoff = clock.now() - _WAIT_FOR_ANOTHER_NODE
            while unclaimed_since <= cutoff:
                oldest_at = (await self._sqs.store.count(outbox)).oldest_at
                if not (oldest_at and oldest_at <= cutoff and await new_pump().run_once(0)):
                    return

        while self._node.shared and await self._client.lacks_range_for(address):
            log.warning(
                "deliveries left to other nodes: --allow-outbound does not list the endpoint",
                queue=logged_name(outbox),
            )
            await jobs.sleep_until(clock.now() + _RECHECK)
            asked_at = clock.now()
            await jobs.keep_running(job_name(outbox), refuse_overdue)

    def configure(self, pump: Pump, route: Route) -> None:
        pump.batch_size = 1 if route.per_second else _BATCH
        pump.batch_bytes = _BATCH_BYTES
        pump.memory, pump.spare_memory = self._memory, self._spare_memory
        pump.concurrency = _CONCURRENT_REQUESTS // pump.batch_size
        pump.visibility = int(route.timeout * SECOND) + _LEASE_MARGIN

    async def attempt(
        self, route: Route, notification: Notification, lease: Lease, entry: Entry
    ) -> AttemptResult:
        return await self.post(route, notification)

    async def post(self, route: Route, notification: Notification) -> AttemptResult:
        if refusal := route.refusal(notification):
            return AttemptResult(refusal)
        try:
            body, headers, method = await route.request(notification)
            send = (
                partial(self._client.post, may_resend=route.may_resend)
                if route.has_checked_headers
                else partial(self._client.request, method)
            )
            reply = await send(
                route.address,
                body,
                headers,
                timeout=route.timeout,
                max_reply_bytes=_REPLY_BYTES,
            )
        except ApiError as error:
            return AttemptResult(f"{error.code}: {error.message}", retryable=True)
        except OutboundError as error:
            return AttemptResult(f"The delivery failed: {error}.", error.retryable)
        if 200 <= reply.status < 300:
            return AttemptResult(status=reply.status)
        route.saw_refusal(reply.headers)
        excerpt = reply.body[:_LOGGED_REPLY_BYTES].decode(errors="replace")
        # A reply may quote the message, which a KMS key keeps out of the log.
        is_shown = excerpt and not route.encrypted and "Content-Encoding" not in reply.headers
        return AttemptResult(
            f"The endpoint answered with status {reply.status}.",
            route.retries_status(reply.status),
            status=reply.status,
            reply=excerpt if is_shown else None,
        )

    async def invoke(self, route: Route, request: TargetRequest, lease: Lease) -> bytes:
        await self._budget.take(len(request.body) + REQUEST_BYTES)
        await lease.check()
        return (await self.send_event(route.address, request, route.timeout)).body

    async def send_event(self, url: str, request: TargetRequest, timeout: float) -> HttpReply:
        """Raises `InvocationError` unless the status is 2xx."""
        body, given, method = request
        headers = _EVENT_HEADERS | {k.lower(): v for k, v in given.items()}
        try:
            reply = await self._client.invoke(
                method, url, body, headers, timeout=timeout, max_reply_bytes=PAYLOAD_BYTES
            )
        except OutboundError as error:
            reason = f"The endpoint was not reached: {error}"
            raise InvocationError(reason, has_run=error.connected) from None
        if not 200 <= reply.status < 300:
            reason = f"The endpoint answered with status {reply.status}"
            raise InvocationError(reason, has_run=reply.status not in _BUSY)
        if reply.truncated:
            raise InvocationError.too_large("result")
        return reply
