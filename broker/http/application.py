"""Serves through aiohttp every AWS call that the front protocol leaves."""

import asyncio
import traceback
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from fanq.broker.http import forwarding
from fanq.broker.http.connection import HttpConnection
from fanq.broker.http.server import Server
from fanq.broker.http.streams import WebStream, invite_body
from fanq.broker.wire import limits
from fanq.broker.wire.messages import Client, Request, Response, one_line
from fanq.core.api.actions import Api
from fanq.core.api.errors import ApiError

T = TypeVar("T")

SERVER = web.AppKey("server", Server)
_PREFIX = web.AppKey("prefix", web.AbstractResource)
_CHANGES = web.AppKey("changes", set[asyncio.Future[Any]])
"""The calls under way in a mounted broker. The event loop holds its tasks only weakly."""


def with_aws_routes(app: web.Application, server: Server) -> web.Application:
    """Makes `app` answer as AWS at every path for which it has no route yet."""
    app[SERVER] = server
    app[_CHANGES] = set()
    app[_PREFIX] = app.router.add_resource("/_fanq")
    app.router.add_route("*", "/{path:(?s:.*)}", serve_aws, expect_handler=_expect)
    return app


async def _expect(web_request: web.Request) -> None:
    """A streamed body is invited only when it is read, so that a refused upload is never sent."""
    head = head_of(web_request, client_of(web_request))
    server = web_request.app[SERVER]
    if not (server.dispatcher.streaming_api(head) or _forwarded_service(server, head)):
        await invite_body(web_request)


async def serve_aws(web_request: web.Request) -> web.StreamResponse:
    server, client = web_request.app[SERVER], client_of(web_request)
    head = head_of(web_request, client)
    if api := server.dispatcher.streaming_api(head):
        return await _serve_stream(web_request, api, head, client)
    if service := _forwarded_service(server, head):
        return await _forward(web_request, service, head, client)
    try:
        _, head.body = await with_body(web_request)
    except ApiError as error:
        with answering(web_request):
            reply = _reply(server.dispatcher.refuse(head, error))
        reply.force_close()
        return reply
    with answering(web_request, cancellable=True):
        dispatching = server.connections.batch.dispatch(head, client, None)
        reply = _reply(await run_to_completion(web_request, client, dispatching))
    if server.connections.closing:
        reply.force_close()
    return reply


async def _serve_stream(
    web_request: web.Request, api: Api, head: Request, client: Client
) -> web.StreamResponse:
    server, stream = web_request.app[SERVER], WebStream(web_request)
    with answering(web_request, streaming=True):
        try:
            await server.until_prepared()
            dispatching = server.dispatcher.dispatch_stream(api, head, client, stream)
            response = await run_to_completion(web_request, client, dispatching)
        except ApiError as error:
            response = server.dispatcher.refuse(head, error)
        return await stream.finish(response, close=server.connections.closing)


def _forwarded_service(server: Server, head: Request) -> str:
    return server.dispatcher.other_service(head) if server.settings.forward else ""


async def _forward(
    web_request: web.Request, service: str, head: Request, client: Client
) -> web.StreamResponse:
    server, stream = web_request.app[SERVER], WebStream(web_request)
    body: bytes | AsyncIterator[bytes] = b""
    try:
        await server.until_prepared()
        dispatcher = server.dispatcher
        client = dispatcher.guards.admit(head, client)
        head.streamed = dispatcher.streams_bodies(service)
        if not (dispatcher.open_mode or head.streamed):
            await invite_body(web_request)
            _, head.body = await with_body(web_request)
            body = head.body
        elif stream.has_body:
            signed_hash = b"" if dispatcher.open_mode else head.header(b"x-amz-content-sha256")
            body = forwarding.streamed_body(stream, signed_hash)
        with answering(web_request, cancellable=True, streaming=True):
            forwarding.permit(dispatcher, head, client)
            return await server.node.service(forwarding.Forwarder).forward(web_request, head, body)
    except ApiError as error:
        with answering(web_request, streaming=True):
            return await stream.finish(server.dispatcher.refuse(head, error), close=True)


async def run_to_completion(web_request: web.Request, client: Client, work: Awaitable[T]) -> T:
    """The server of a parent application may cancel a handler whenever its client hangs up."""
    if _connection(web_request):
        return await work
    changes, task = web_request.app[_CHANGES], asyncio.ensure_future(work)

    def finished(_: object) -> None:
        changes.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio logs it as never retrieved if the client has gone

    changes.add(task)
    task.add_done_callback(finished)
    try:
        await asyncio.wait([task])  # from Python 3.14, `shield` would log a late refusal
    except asyncio.CancelledError:
        if client.cancellable_wait.active:
            task.cancel()
        raise
    return task.result()


def _connection(web_request: web.Request) -> HttpConnection | None:
    """None when the application is mounted in another, whose server sets its own limits."""
    protocol = web_request.transport and web_request.transport.get_protocol()
    return protocol if isinstance(protocol, HttpConnection) else None


def client_of(web_request: web.Request) -> Client:
    if connection := _connection(web_request):
        return connection.client
    client = Client.at(web_request.transport) if web_request.transport else Client()
    return replace(client, prefix=web_request.app[_PREFIX].canonical.removesuffix("/_fanq"))


def head_of(web_request: web.Request, client: Client) -> Request:
    target = web_request.raw_path
    if not target.startswith("/"):
        target = web_request.rel_url.raw_path_qs
    request = Request.of(web_request.method, target, web_request.raw_headers)
    request.mount = client.prefix
    request.path = request.path.removeprefix(client.prefix) or "/"
    return request


async def with_body(web_request: web.Request) -> tuple[web.Request, bytes]:
    """A copy of the request under the broker's size limit, and its body."""
    try:
        if (web_request.content_length or 0) <= limits.MAX_BODY_BYTES:
            if web_request.can_read_body:  # unless a parent application has read it
                web_request = web_request.clone(client_max_size=limits.MAX_BODY_BYTES + 1)
            body = await web_request.read()
            if len(body) <= limits.MAX_BODY_BYTES:
                return web_request, body
    except web.HTTPRequestEntityTooLarge:
        pass
    except ConnectionError as error:
        # The error is part of a cycle, which would keep the half-read body until a collection.
        traceback.clear_frames(error.__traceback__)
        raise
    except (HttpProcessingError, web.RequestPayloadError):
        raise ApiError("IncompleteBody", "The request's body is not valid HTTP.") from None
    message = f"The request's body must not exceed {limits.MAX_BODY_BYTES} bytes."
    raise ApiError("RequestEntityTooLarge", message, 413)


@contextmanager
def answering(
    web_request: web.Request, *, cancellable: bool = False, streaming: bool = False
) -> Iterator[None]:
    connection, task = _connection(web_request), asyncio.current_task()
    if connection:
        connection.begin_answer(task.cancel if task and cancellable else None, streaming=streaming)
    try:
        yield
    finally:
        if connection:
            connection.end_answer()


def _reply(response: Response) -> web.Response:
    headers = [
        ("x-amzn-RequestId", response.request_id),
        ("Content-Type", response.content_type),
        *((name, one_line(value)) for name, value in response.headers),
    ]
    return web.Response(status=response.status, body=response.body, headers=headers)
