"""One function on this node: its policies, its concurrency and its invocations."""

import asyncio
from collections import defaultdict, deque

from fanq.core.api.errors import ApiError
from fanq.core.api.text import parse_json
from fanq.core.iam.policy import Policy
from fanq.core.iam.policy.document import read_document, statements_of
from fanq.core.resources.metrics import CounterTables
from fanq.core.runtime.clock import SECOND, Clock
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.node_info import NodeInfo
from fanq.delivery.http_client import REQUEST_BYTES, HttpReply
from fanq.delivery.http_target import HttpTarget
from fanq.delivery.invocation import PAYLOAD_BYTES, InvocationError
from fanq.delivery.leases import Lease
from fanq.delivery.route import TargetRequest
from fanq.delivery.trace_header import trace_header
from fanq.services.lambda_.api import conflict, not_found
from fanq.services.lambda_.counters import FunctionCounters
from fanq.services.lambda_.function import LambdaFunction, Reference, parse_statements
from fanq.services.lambda_.invocations import KEPT_INVOCATIONS, OUTPUT_CHARACTERS, Invocation
from fanq.services.lambda_.runners import Runner, Runners
from fanq.services.lambda_.settings import FunctionSettings

_DEFAULT_WORKERS = 8
_DEFAULT_REQUESTS = 100
_RUNTIME_EMULATOR_PATH = "/2015-03-31/functions/function/invocations"
"""It refuses an invocation while another runs, and each refusal would spend a receive."""
_OWN_SOURCES = ["sns.amazonaws.com", "events.amazonaws.com", "s3.amazonaws.com"]


class Hosting:
    """What all hosts share."""

    def __init__(
        self,
        runners: Runners,
        http: HttpTarget,
        tables: CounterTables,
        clock: Clock,
        jobs: Jobs,
        node: NodeInfo,
    ) -> None:
        self.runners = runners
        self.http = http
        self.counters: defaultdict[str, FunctionCounters] = tables.of(FunctionCounters)
        self.clock = clock
        self.jobs = jobs
        self.node = node


class Host:
    def __init__(
        self, function: LambdaFunction, settings: FunctionSettings | None, shared: Hosting
    ) -> None:
        self.function = function
        self.settings = settings
        self.history: deque[Invocation] = deque(maxlen=KEPT_INVOCATIONS)
        self._shared = shared
        self._limit = self._slot_count()
        self.slots = asyncio.Semaphore(self._limit)
        self._runners: dict[str, Runner] = {}
        self._policies: dict[str, Policy] = {}
        self._admitted = 0
        """The invocations that run or wait for a slot."""
        self._running = 0

    def update(self, function: LambdaFunction, settings: FunctionSettings | None) -> None:
        """The workers of a version that has not changed stay warm."""
        for number, runner in list(self._runners.items()):
            if settings is not self.settings or function.versions.get(number) != runner.version:
                self._shared.jobs.spawn_work(self._runners.pop(number).close())
        self.function, self.settings, self._policies = function, settings, {}
        if (limit := self._slot_count()) != self._limit:
            self._limit, self.slots = limit, asyncio.Semaphore(limit)

    async def close(self) -> None:
        while self._runners:
            await self._runners.popitem()[1].close()

    @property
    def counters(self) -> FunctionCounters:
        return self._shared.counters[self.function.arn]

    @property
    def concurrency(self) -> int:
        """How many invocations this node can run at once, were none reserved."""
        if (settings := self.settings) and settings.concurrency:
            return settings.concurrency
        if not (settings and settings.url):
            return _DEFAULT_WORKERS
        return 1 if settings.url.endswith(_RUNTIME_EMULATOR_PATH) else _DEFAULT_REQUESTS

    @property
    def is_throttled(self) -> bool:
        reserved = self.function.reserved_concurrency
        return reserved is not None and self._admitted >= reserved

    def timeout(self, number: str) -> int:
        return (self.settings and self.settings.timeout) or self.function.versions[number].timeout

    def role(self, number: str) -> str | None:
        return (self.settings and self.settings.role) or self.function.versions[number].role

    def policy(self, qualifier: str) -> Policy | None:
        if qualifier not in self._policies and self.function.has(qualifier):
            statements = [
                *self._declared_statements(),
                *self.function.permissions.get(qualifier, ()),
            ]
            if statements:
                self._policies[qualifier] = parse_statements(statements)
        return self._policies.get(qualifier)

    def obstacle(self, qualifier: str) -> str | None:
        """Why the code behind a version or an alias cannot run on this node, if that is so."""
        reasons = (
            self._runner(each).obstacle() for each in self.function.versions_behind(qualifier)
        )
        return next(filter(None, reasons), None)

    def check_ready(self, qualifier: str) -> None:
        """Raise unless an invocation would be run."""
        if not self.function.has(qualifier):
            raise not_found(f"Function not found: {self.function.arn}:{qualifier}")
        if reason := self.obstacle(qualifier):
            raise conflict(reason)
        if self.function.reserved_concurrency == 0:
            raise throttled(f"The reserved concurrency of {self.function.name} is 0.")

    def new_invocation(self, qualifier: str, request_id: str | None = None) -> Invocation:
        return Invocation(request_id or new_uuid(), 0, self.function.choose_version(qualifier))

    async def run(
        self,
        payload: bytes,
        reference: Reference,
        lease: Lease | None = None,
        invocation: Invocation | None = None,
    ) -> bytes:
        """With a `lease`, the function runs only if that holds, and in the slot that it has."""
        if len(payload) > PAYLOAD_BYTES:
            raise InvocationError.too_large("event")
        self._admitted += 1
        try:
            async with lease.slot_of(self.slots) if lease else self.slots:
                await self._shared.jobs.budget.take(len(payload) + REQUEST_BYTES)
                if lease:
                    await lease.check()
                invocation = invocation or self.new_invocation(reference.qualifier)
                self.check_ready(invocation.version)  # it may have changed during the wait
                if lease:
                    lease.invocations.append(invocation.request_id)
                    lease.must_not_overlap = lease.queue.fifo and self._stops_for_other_nodes()
                return await self._run_and_record(payload, reference, invocation)
        finally:
            self._admitted -= 1
            if lease:
                lease.must_not_overlap = False

    def _stops_for_other_nodes(self) -> bool:
        """A function at a URL would run on if its request were cut off."""
        return self._shared.node.shared and not (self.settings and self.settings.url)

    async def _run_and_record(
        self, payload: bytes, reference: Reference, invocation: Invocation
    ) -> bytes:
        loop = asyncio.get_running_loop()  # a run takes real time, even with the clock frozen
        started, invocation.started_at, has_run = loop.time(), self._shared.clock.now(), True
        self.history.append(invocation)
        self._running += 1
        running, number = self._running, invocation.version
        try:
            if (settings := self.settings) and settings.url:
                trace = trace_header(invocation.request_id, invocation.started_at / SECOND)
                headers = {"X-Amzn-Trace-Id": trace, **settings.headers}
                request, http = TargetRequest(payload, headers), self._shared.http
                return _result(await http.send_event(settings.url, request, self.timeout(number)))
            return await self._runner(number).run(
                payload, invocation.request_id, reference.given_arn, invocation.add_line
            )
        except InvocationError as error:
            invocation.error = error.report[:OUTPUT_CHARACTERS].decode(errors="replace")
            has_run = error.has_run
            raise
        except BaseException:
            invocation.error = InvocationError("The invocation was cut off").report.decode()
            raise
        finally:
            self._running -= 1
            invocation.duration_ms = took = round((loop.time() - started) * SECOND)
            if has_run:
                self.counters.count_run(took, running, failed=invocation.error is not None)

    def _runner(self, number: str) -> Runner:
        if number not in self._runners:
            shared = self._shared.runners
            self._runners[number] = Runner(self.function, number, self.settings, shared)
        return self._runners[number]

    def _slot_count(self) -> int:
        return min(self.concurrency, self.function.reserved_concurrency or self.concurrency)

    def _declared_statements(self) -> list[dict[str, object]]:
        if self.settings and self.settings.policy:
            return list(statements_of(read_document(self.settings.policy)))
        if not self.function.from_config:
            return []
        own_sources = {
            "Effect": "Allow",
            "Principal": {"Service": _OWN_SOURCES},
            "Action": "lambda:InvokeFunction",
            "Resource": [self.function.arn, f"{self.function.arn}:*"],
            "Condition": {"StringEquals": {"aws:SourceAccount": self.function.account}},
        }
        return [dict(own_sources)]


def throttled(message: str) -> ApiError:
    return ApiError("TooManyRequestsException", message, 429)


def _result(reply: HttpReply) -> bytes:
    """Lambda answers 200 for a function that failed, and says so in a header.

    The runtime interface emulator sends no such header, so its two error bodies count as well.
    """
    body = reply.body
    if "X-Amz-Function-Error" in reply.headers or body.startswith(b"Task timed out after"):
        raise InvocationError.reported(body)
    if b'"errorType"' in body:
        match parse_json(body):
            case {"errorType": _, "errorMessage": _}:
                raise InvocationError.reported(body)
    return body
