"""A running broker: a node, its dispatcher and its listeners."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

from fanq.broker.http.connection import HttpConnection, HttpConnections, ProtocolFactory
from fanq.broker.http.dispatch import Dispatcher
from fanq.broker.http.front import ForwardingConnection, FrontConnection
from fanq.broker.http.guards import check_exposure
from fanq.broker.http.handshakes import Handshake
from fanq.broker.http.listeners import Listener, listeners_of
from fanq.broker.runtime.node import Node
from fanq.broker.settings import Settings, is_open
from fanq.broker.wire.messages import Client, Request, Response
from fanq.core.api.errors import ApiError
from fanq.core.runtime.catalog import Row
from fanq.core.runtime.held_reply import HeldReply

if TYPE_CHECKING:
    from ssl import SSLContext

    from aiohttp import web

Prepare: TypeAlias = Callable[[Node], Awaitable[object]]

_GRACE_SECONDS = 5
_APPLICATION = "fanq.broker.admin.application"
"""The module that supplies the routes. It is loaded at the first request that needs aiohttp."""


class Server:
    node: Node
    dispatcher: Dispatcher

    def __init__(
        self,
        settings: Settings,
        *,
        prepare: Prepare | None = None,
        front: bool = True,
        listen: bool = True,
    ) -> None:
        """`prepare` runs before the first call is served. Without `front`, aiohttp serves all."""
        self.settings = settings
        self.url = ""
        self.front = front
        self.listeners: list[Listener] = listeners_of(settings) if listen else []
        self.certificate_file: Path | None = None
        self.connections = HttpConnections(
            self._dispatch_later,
            lambda request, error: self.dispatcher.refuse(request, error),
            lambda request, error: self.dispatcher.refuse_held(request, error),
            self._passes_health_check,
            self._aiohttp,
            settings.max_connections,
        )
        self.initialise: Callable[[Server], Awaitable[None]] | None = None
        """Runs the init scripts. Calls are served meanwhile, but the health check fails."""
        self.initialising = False
        self.init_scripts: dict[Path, str] = {}
        """The state of each."""
        self.rows_at_start: list[Row] = []
        """With test controls: the catalog as the config and the init scripts left it."""
        self._prepare = prepare
        self._tls: SSLContext | None = None
        self._has_node = False
        self._prepared = asyncio.Event()
        self._finishing = False
        self._stopping = False
        self._cleanup = ExitStack()

    @classmethod
    async def start(
        cls,
        settings: Settings,
        *,
        prepare: Prepare | None = None,
        front: bool = True,
        listen: bool = True,
    ) -> Self:
        server = cls(settings, prepare=prepare, front=front, listen=listen)
        await server.open()
        return server

    async def open(self) -> None:
        addresses = [address for listener in self.listeners for address in listener.addresses()]
        check_exposure(self.settings, addresses, open_mode=is_open(self.settings))
        try:
            await self._open_node()
            await self._listen()
            await self._prepare_node()
        except BaseException:
            await self.stop()
            raise

    async def renew(self, last: Prepare | None = None) -> None:
        """Puts a newly opened node behind the same connections. Calls wait meanwhile.

        `last` is given the old node once its calls have finished.
        """
        await self.until_prepared()
        self._hold_calls()
        self.node.store.release_waiters()
        try:
            if last:
                await self.dispatcher.finish(_GRACE_SECONDS)
                await last(self.node)
        finally:
            await self._close_node()
            await self._open_node()
            await self._prepare_node()

    async def prepare_again(self) -> None:
        """Applies the config and runs the init scripts, while calls go on."""
        if self._prepare:
            await self._prepare(self.node)
        if self.settings.init and self.initialise:
            await self.initialise(self)

    def reconfigure(self, settings: Settings, prepare: Prepare) -> None:
        """Reads the certificate's files again, for the connections to come.

        If they cannot be used, it raises `SetupError` and changes nothing.
        """
        if self._tls and settings.tls_cert:
            self._open_tls(settings)
        self.settings, self._prepare = settings, prepare

    async def stop(self) -> None:
        """Lets running work end, answers the parked polls, lets replies leave, closes the store."""
        self._finishing = True
        if self._has_node:  # calls are still served, since a function may be making them
            await self.node.jobs.finish(self.settings.stop_timeout)
        self._stopping = True
        self._hold_calls()
        self._prepared.set()  # whoever waits is now refused
        for listener in self.listeners:
            listener.close()
        if self._has_node:
            self.node.store.release_waiters()
        await self.connections.close(_GRACE_SECONDS)
        await self._close_node()
        self._cleanup.close()

    def application(self) -> "web.Application":
        app: web.Application = import_module(_APPLICATION).application(self)
        return app

    def is_healthy(self) -> bool:
        is_ready = self._prepared.is_set() and self.node.info.serving.is_set()
        is_busy = self.initialising or self._finishing
        return is_ready and not is_busy and self.node.store.is_healthy()

    async def until_prepared(self) -> None:
        while not self._prepared.is_set():
            await self._prepared.wait()
        if self._stopping:
            raise ApiError("ServiceUnavailable", "The broker is stopping.", 503)

    async def _open_node(self) -> None:
        self.node = await Node.open(self.settings)
        self._has_node = True
        self.dispatcher = Dispatcher(self.node)

    async def _prepare_node(self) -> None:
        self.initialising = True
        self.node.info.base_url = self.url
        self.node.info.admit_calls = self._admit_calls
        if self._prepare:
            await self._prepare(self.node)
        self.node.info.admit_calls = lambda: None  # a later reset or stop may be holding calls
        self._admit_calls()
        self.node.info.serving.set()
        if self.settings.init and self.initialise:
            await self.initialise(self)
        if self.settings.test_controls:
            self.rows_at_start = list(self.node.catalog.rows())
        self.initialising = False

    def _admit_calls(self) -> None:
        self.connections.batch.dispatch = self.dispatcher.dispatch
        self._prepared.set()

    async def _close_node(self) -> None:
        if not self._has_node:
            return
        self._has_node = False
        if hasattr(self, "dispatcher"):
            await self.dispatcher.finish(_GRACE_SECONDS)
        await self.node.close()

    async def _listen(self) -> None:
        if any(listener.scheme == "https" for listener in self.listeners):
            self._open_tls(self.settings)
        kind: Callable[..., HttpConnection] = FrontConnection if self.front else HttpConnection
        if self.front and self.settings.forward:
            kind = partial(ForwardingConnection, self.dispatcher.other_service)
        for listener in self.listeners:
            connection = partial(kind, self.connections, listener.vpc_endpoint)
            if listener.scheme == "https":
                await listener.open(partial(self._handshake, connection))
            else:
                await listener.open(connection)
            self.url = self.url or listener.url

    def _open_tls(self, settings: Settings) -> None:
        from fanq.broker.http.tls import open_tls

        hosts = [listener.host for listener in self.listeners if listener.scheme == "https"]
        self._tls, self.certificate_file = open_tls(settings, hosts, self._cleanup)

    def _handshake(self, connection: Callable[[], HttpConnection]) -> Handshake:
        assert self._tls
        return Handshake(self.connections, connection, self._tls)

    def _passes_health_check(self, request: Request, client: Client) -> bool:
        try:
            self.dispatcher.guards.admit(request, client)
        except ApiError:
            return False
        store = self.node.store
        return self.is_healthy() and not store.refusal() and not store.damage.findings

    def _hold_calls(self) -> None:
        self._prepared.clear()
        self.connections.batch.dispatch = self._dispatch_later

    async def _dispatch_later(
        self, request: Request, client: Client, held_reply: HeldReply | None
    ) -> Response:
        try:
            await self.until_prepared()
        except ApiError as error:
            return self.dispatcher.refuse(request, error)
        return await self.dispatcher.dispatch(request, client, held_reply)

    async def _aiohttp(self) -> ProtocolFactory:
        # Importing aiohttp takes longer than the event loop may be held.
        await asyncio.to_thread(import_module, _APPLICATION)
        from fanq.broker.http.aiohttp_runner import protocol_factory

        return await protocol_factory(self.application())
