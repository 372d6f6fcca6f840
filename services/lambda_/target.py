"""A function as a target.

From an outbox it is invoked asynchronously, with Lambda's retries. By default a function that fails
is run three times, one and then two minutes apart. While it cannot be run at all, an event is tried
for six hours, with a pause that doubles from a second to five minutes.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import HOUR, MINUTE, SECOND, Clock, Millis
from fanq.core.runtime.jobs import Jobs, job_name
from fanq.delivery.consumers.consumer import DEFAULT_CONCURRENCY
from fanq.delivery.invocation import InvocableTarget, InvocationError
from fanq.delivery.leases import Lease
from fanq.delivery.notification import Notification
from fanq.delivery.pump import Pump
from fanq.delivery.route import Route, TargetRequest
from fanq.delivery.target import AttemptResult
from fanq.queues.dedup import DedupEntry, DedupStore
from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.store import MessageStore
from fanq.services.lambda_.destinations import Condition, FinishedEvent, OutcomeDestinations
from fanq.services.lambda_.event_queues import EventQueues
from fanq.services.lambda_.function import InvokeConfig, Reference
from fanq.services.lambda_.host import Host
from fanq.services.lambda_.service import Functions

_PAUSES_AFTER_RUNS = (MINUTE, 2 * MINUTE)
_LONGEST_BACKOFF = 5 * MINUTE
_EVENT_AGE = 6 * HOUR
_DEFAULT_CONFIG = InvokeConfig()
RECHECK_SECONDS = 5.0
"""How often a node that lacks a function asks whether another still has it, while events wait."""


class FunctionTarget(InvocableTarget):
    def __init__(
        self,
        functions: Functions,
        events: EventQueues,
        destinations: OutcomeDestinations,
        store: MessageStore,
        dedups: DedupStore,
        clock: Clock,
        jobs: Jobs,
    ) -> None:
        self._functions = functions
        self._events = events
        self._destinations = destinations
        self._store = store
        self._dedups = dedups
        self._clock = clock
        self._jobs = jobs

    def check(self, call: Call, address: str) -> None:
        self._functions.find(call, Reference.parse(call, address))

    def check_ready(self, address: str) -> None:
        self._functions.get(address).check_ready(Reference.of(address).qualifier)

    def concurrency(self, address: str) -> int:
        return self._functions.get(address).concurrency

    def slots(self, address: str) -> asyncio.Semaphore | None:
        return self._functions.slots(address)

    async def invoke(self, route: Route, request: TargetRequest, lease: Lease) -> bytes:
        reference = Reference.of(route.address)
        return await self._functions.find(route.call, reference).run(request.body, reference, lease)

    async def invoke_later(self, route: Route, payload: bytes) -> str:
        reference = Reference.of(route.address)
        host = self._functions.find(route.call, reference)
        event_id = await self._events.accept(reference, payload, is_passed_on=True)
        host.counters.async_events_received += 1
        return event_id

    def configure(self, pump: Pump, route: Route) -> None:
        pump.concurrency = DEFAULT_CONCURRENCY
        pump.slots = lambda: self.slots(route.address)

    async def until_available(
        self, address: str, outbox: Queue, new_pump: Callable[[], Pump]
    ) -> None:
        arn = Reference.of(address).function_arn
        if self._functions.host(arn):
            return

        async def refuse_events() -> None:
            """Events fail for want of their function only if no other node has it either."""
            pump = new_pump()
            while True:
                with self._jobs.parked():
                    await self._store.wait(outbox, None)
                if await self._functions.cluster.has(arn):
                    with self._jobs.parked():
                        await asyncio.sleep(RECHECK_SECONDS)
                else:
                    await pump.run_once(max_wait=0)

        job = self._jobs.keep_running(f"{job_name(outbox)} refusals", refuse_events)
        refusing = self._jobs.spawn(job)
        try:
            await self._functions.until_known(arn)
        finally:
            refusing.cancel()

    async def attempt(
        self, route: Route, notification: Notification, lease: Lease, entry: Entry
    ) -> AttemptResult:
        # The receive count includes attempts at which the function did not run, or was cut off.
        # So the number of runs is stored apart, from the first failure of an accepted event on.
        queue_id, event_id = lease.queue.id, entry.message.id
        earlier = (
            await self._dedups.get_dedup(queue_id, event_id) if entry.receive_count > 1 else None
        )
        is_own = route.source_arn == route.address
        reference = (
            Reference(route.address, notification.route_key)
            if is_own
            else Reference.of(route.address)
        )
        accepted = is_own or earlier is not None
        if (host := self._functions.host(reference.arn)) is None:
            return AttemptResult(f"Function not found: {reference.arn}", accepted=accepted)
        if not accepted:
            if refusal := self._refusal(host, route, notification):
                return AttemptResult(refusal)
            host.counters.async_events_received += 1
        request_id = notification.message_id if is_own else event_id
        invocation = host.new_invocation(reference.qualifier, request_id)
        payload = reply = failure = message = None
        try:
            payload = (await route.request(notification)).body
            reply = await host.run(payload, reference, lease, invocation)
        except InvocationError as error:
            failure, reply = f"{error}.", error.report if error.has_run else None
            message = None if route.encrypted or notification.data_key else error.message
        except ApiError as error:  # as when the code may not run, or the event's key is disabled
            failure = f"{error.code}: {error.message}"

        runs = int(earlier.value if earlier else 0) + (reply is not None)
        condition: Condition | None = "Success"
        if failure:
            await lease.check()
            now = self._clock.now()
            due = now + _pause(entry.receive_count, runs, reply is not None)
            config = host.function.invoke_configs.get(reference.qualifier, _DEFAULT_CONFIG)
            condition = _why_given_up(host, config, runs, due - entry.message.sent_at)
            if condition is None:
                run_count = DedupEntry(queue_id, event_id, now + _EVENT_AGE, 0, str(runs))
                await lease.settle(partial(self._dedups.put_dedups, [run_count]))
                return AttemptResult(failure, retry_at=due, accepted=True, reply=message)
            host.counters.async_events_dropped += 1
            host.counters.throttles += condition == "ZeroReservedConcurrency"
        reached = []
        if payload is not None and condition:
            version, qualifier = invocation.version, reference.qualifier
            event = FinishedEvent(request_id, qualifier, version, payload, condition, runs, reply)
            reached = await self._destinations.report(host, event)
        if failure and reached:
            failure = f"{failure} The event went to {' and '.join(reached)}."
        return AttemptResult(failure, accepted=True, handed_on=bool(reached), reply=message)

    def _refusal(self, host: Host, route: Route, notification: Notification) -> str | None:
        """Why Lambda would not accept the event, if that is so."""
        if refusal := route.refusal(notification):
            return refusal
        reference, caller = Reference.of(route.address), route.call.caller
        try:
            self._functions.authorise(route.call, reference)
        except ApiError as error:
            if host.function.from_config or not caller.service:
                return error.message
            return (
                f"{error.message}. Allow it with: aws lambda add-permission --function-name "
                f"{reference.arn} --statement-id {route.source_type} --principal {caller.arn} "
                f"--action lambda:InvokeFunction --source-arn {route.source_arn}"
            )
        return None


def _why_given_up(host: Host, config: InvokeConfig, runs: int, age: Millis) -> Condition | None:
    """`age` is the event's at its next attempt."""
    if host.function.reserved_concurrency == 0:
        return "ZeroReservedConcurrency"
    if runs > (len(_PAUSES_AFTER_RUNS) if config.retries is None else config.retries):
        return "RetriesExhausted"
    most = config.event_age * SECOND if config.event_age else _EVENT_AGE
    return "EventAgeExceeded" if age > most else None


def _pause(attempts: int, runs: int, has_just_run: bool) -> Millis:
    """The time until the next attempt, if there is one."""
    if has_just_run:
        return _PAUSES_AFTER_RUNS[min(runs, len(_PAUSES_AFTER_RUNS)) - 1]
    return min(SECOND << max(attempts - runs - 1, 0), _LONGEST_BACKOFF)
