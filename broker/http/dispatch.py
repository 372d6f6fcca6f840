"""From a request to a response: routing, guards, authentication, decoding, action, encoding."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from hmac import compare_digest
from itertools import repeat
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from fanq.broker.auth.authenticator import Authenticator
from fanq.broker.http.guards import Guards
from fanq.broker.runtime.node import Node
from fanq.broker.settings import default_account, is_open
from fanq.broker.settings.neighbours import served_apis
from fanq.broker.wire.limits import MAX_ERROR_CHARACTERS, MAX_STREAMS
from fanq.broker.wire.messages import Client, Request, Response
from fanq.broker.wire.operation import Operation, Refuse, Unroutable
from fanq.broker.wire.other_services import OtherService
from fanq.broker.wire.routing import Router, credential_scope
from fanq.broker.wire.shapes import excerpt
from fanq.core.api.actions import Action, Api
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.log import log

if TYPE_CHECKING:
    from fanq.broker.wire.rest_xml.exchange import Exchange, Stream

_MOST_LOGGED_SERVICES = 100

T = TypeVar("T")
Proceed: TypeAlias = Callable[[], Awaitable[Any]]
Interceptor: TypeAlias = Callable[[Api, Action, Call, Any, Proceed], Awaitable[Any]]
"""Stands around every action. `await proceed()` runs it and gives its result."""


class Dispatcher:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.interceptors: list[Interceptor] = []
        self.open_mode = is_open(node.settings)
        self.guards = Guards(node.settings, open_mode=self.open_mode)
        self.authenticator = node.service(Authenticator)
        self._identify = self.authenticator.identify
        self._router = Router(node.services.apis, node.services.load, served_apis(node.settings))
        self.other_service = self._router.other_service
        self._logged_services: set[str] = set()
        self.streaming_api = self._router.streaming_api
        self.streams_bodies = self._router.streams_bodies
        self._by_target = self._router.by_target
        self._services = node.services.instances
        self._region = node.settings.region
        self._running: set[asyncio.Task[Any]] = set()
        """The actions that run in a task of their own."""
        self._streams: set[asyncio.Task[Any]] = set()
        """Those among them that transfer a streamed body."""
        self._timings = node.timings
        self._is_timed = repeat(False, 0)
        """Runs out at the next call that is to be timed."""

    async def dispatch(
        self, request: Request, client: Client, held_reply: HeldReply | None = None
    ) -> Response:
        """The hot path. What most calls need is written out here, and the rest is called."""
        fields, header_index = request.fields, request.header_index
        operation = self._by_target.get(
            (fields[header_index.target], fields[header_index.content_type])
        )
        source = request.body
        if operation is None or request.method != "POST":
            try:
                operation, source = self._router.route(request)
            except Unroutable as unroutable:
                if isinstance(unroutable, OtherService):
                    self._log_once(unroutable)
                return _refuse(unroutable.refuse, unroutable.error)
            except Exception:  # as when a service must be imported, and no file can be opened
                log.exception("routing failed")
                refuse = self._router.other_refuser(credential_scope(request), request)
                return _refuse(refuse, internal_failure())
        api, action = operation.api, operation.action
        stop_timing = self._start_timing(api, action) if next(self._is_timed, True) else None
        try:
            if header_index.from_browser_or_proxy or fields[header_index.host] != client.host:
                is_link = request.method != "POST" and action.name in api.links
                client = self.guards.admit(request, client, from_any_page=is_link)
            caller, region, scope = self._identify(request, client)
            if not self.open_mode and scope != api.name:
                self.authenticator.check_scope(api, scope)
            if request.method == "GET" and action.name not in api.links:
                self.guards.check_get(request, action.name, signed=caller.signed)
            call = Call(
                caller,
                region or client.region or self._region,
                client.base_url,
                client,
                request.path,
                fields[header_index.trace].decode("latin-1") if header_index.trace else None,
                operation.over_query,
                request,
                held_reply,
            )
            if action.inline and not self.interceptors:
                result = await action.handler(
                    self._services[action.service], call, operation.read(source)
                )
            else:
                call.held_reply = None  # what stands around the action relies on its outcome
                result = await self._in_task(self._act(operation, call, operation.read(source)))
            return operation.write(result, new_uuid())
        except ApiError as error:
            return self._refuse_call(api, action, operation.refuse, error)
        except Exception:
            log.exception("action failed", api=api.name, action=action.name)
            return self._refuse_call(api, action, operation.refuse, internal_failure())
        finally:
            if stop_timing:
                _once_replied(held_reply, stop_timing)

    def refuse_held(self, request: Request, error: BaseException) -> Response:
        """In place of a reply that was held for a sync, which has failed."""
        operation, _ = self._router.route(request)
        api, action = operation.api, operation.action
        if not isinstance(error, ApiError):
            log.error("action failed", api=api.name, action=action.name, exc_info=error)
            error = internal_failure()
        return self._refuse_call(api, action, operation.refuse, error)

    async def dispatch_stream(
        self, api: Api, request: Request, client: Client, stream: "Stream"
    ) -> Response:
        """As `dispatch`, for a request whose body is unread. No interceptor sees it."""
        from fanq.broker.wire import rest_xml
        from fanq.broker.wire.rest_xml.exchange import Exchange

        request.streamed = True
        try:
            self.node.services.load(api.name)
            exchange = Exchange(api, request, stream, self.guards.subdomain(request))
            action = rest_xml.find(exchange)
        except ApiError as error:
            return _refuse(rest_xml.refuse, error)
        except Exception:
            log.exception("routing failed")
            return _refuse(rest_xml.refuse, internal_failure())
        stop_timing = self._start_timing(api, action) if next(self._is_timed, True) else None
        try:
            call = self.identify(request, self.guards.admit(request, client), api)
            call.request = exchange
            self.authenticator.prepare_stream(exchange)
            return await self._in_task(self._act_on_stream(action, call, exchange))
        except ApiError as error:
            return self._refuse_call(api, action, rest_xml.refuse, error)
        except Exception:
            log.exception("action failed", api=api.name, action=action.name)
            return self._refuse_call(api, action, rest_xml.refuse, internal_failure())
        finally:
            if stop_timing:
                stop_timing()

    def identify(self, request: Request, client: Client, api: Api | None = None) -> Call:
        """The call of an admitted request, which is for `api` or else for the admin API."""
        if api is None and self._is_scraper(request):
            account = default_account(self.node.settings)
            return Call.internal(account, self._region, client.base_url)
        caller, region, scope = self._identify(request, client)
        if api:
            self.authenticator.check_scope(api, scope)
        region = region or self._region
        return Call(caller, region, client.base_url, client, request.path, request=request)

    def refuse(self, request: Request, error: ApiError) -> Response:
        """Refuses a request by its head alone."""
        if service := self.other_service(request):
            return _refuse(self._router.other_refuser(service, request), error)
        if self.streaming_api(request):
            from fanq.broker.wire import rest_xml

            return _refuse(rest_xml.refuse, error)
        return _refuse(self._router.refuser(request), error)

    async def finish(self, grace_seconds: float) -> None:
        """Lets the actions that outlive their clients end, for so long, and stops transfers."""
        for task in self._streams:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=grace_seconds)
        for task in self._running:
            task.cancel()

    def _log_once(self, refusal: OtherService) -> None:
        logged = self._logged_services
        if refusal.service not in logged and len(logged) < _MOST_LOGGED_SERVICES:
            logged.add(refusal.service)
            log.warning("service not served", service=refusal.service, reason=refusal.error.message)

    def _is_scraper(self, request: Request) -> bool:
        """Prometheus cannot sign a request, so a bearer token opens its one page."""
        secret = self.node.settings.metrics_secret
        if not secret or (request.method, request.path) != ("GET", "/_fanq/metrics"):
            return False
        return compare_digest(request.header(b"authorization"), f"Bearer {secret}".encode())

    def _start_timing(self, api: Api, action: Action) -> Callable[[], None]:
        started, weight = perf_counter(), self._timings.stride
        self._is_timed = repeat(False, self._timings.next_stride(started) - 1)
        histogram = self._timings.requests[api.name, action.name]
        return lambda: histogram.observe(perf_counter() - started, weight)

    def _refuse_call(self, api: Api, action: Action, refuse: Refuse, error: ApiError) -> Response:
        self._timings.refusals[api.name, action.name, error.code] += 1
        return _refuse(refuse, error)

    async def _act(self, operation: Operation, call: Call, request: Any) -> Any:
        api, action = operation.api, operation.action
        proceed: Proceed = partial(action.handler, self._services[action.service], call, request)
        for interceptor in reversed(self.interceptors):
            proceed = partial(interceptor, api, action, call, request, proceed)
        result = await proceed()
        if not action.inline:
            for observer, service in api.observers.items():
                observer(self._services[service], call, request, result)
        return result

    async def _act_on_stream(self, action: Action, call: Call, exchange: "Exchange") -> Response:
        from fanq.broker.wire import rest_xml

        api, task = exchange.api, asyncio.current_task()
        assert task
        if len(self._streams) >= MAX_STREAMS:
            message = f"The broker is serving its limit of {MAX_STREAMS} such requests at once."
            raise ApiError("SlowDown", message, 503)
        self._streams.add(task)
        try:
            request = await rest_xml.read(exchange, action)
            result = await action.handler(self._services[action.service], call, request)
            response, download = rest_xml.write(api, action, result, exchange.request_id)
            if download:
                await exchange.stream.send(response, download)
            return response
        finally:
            self._streams.remove(task)

    async def _in_task(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return await task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio logs it as never retrieved if the client has gone


def internal_failure() -> ApiError:
    return ApiError("InternalFailure", "The request failed. The broker's log says why.", 500)


def _once_replied(held_reply: HeldReply | None, callback: Callable[[], None]) -> None:
    if held_reply and held_reply.synced:
        held_reply.synced.add_done_callback(lambda _: callback())
    else:
        callback()


def _refuse(refuse: Refuse, error: ApiError) -> Response:
    # Not the message, which may repeat a part of a message's body.
    log.debug("request refused", code=error.code, status=error.status)
    error.message = excerpt(error.message, MAX_ERROR_CHARACTERS)
    error.query_message = excerpt(error.query_message, MAX_ERROR_CHARACTERS)
    return refuse(error, new_uuid())
