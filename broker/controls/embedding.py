"""`fanq.Broker`: a broker inside the caller's process."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakSet

import msgspec

from fanq.broker.config import Config, Source
from fanq.broker.config.decoding import check_keys
from fanq.broker.controls.clock import ClockControl
from fanq.broker.controls.faults.base import end_injections
from fanq.broker.controls.init_scripts import run_init_scripts
from fanq.broker.controls.reset import reset
from fanq.broker.controls.stacks import member_named, outputs_of
from fanq.broker.controls.throwaway import DEFAULTS, ISOLATION, credentials, with_administrator
from fanq.broker.http.server import Server
from fanq.broker.runtime.loop_thread import LoopThread
from fanq.broker.runtime.node import Node
from fanq.broker.settings import all_settings, default_account
from fanq.core.iam.call import Call
from fanq.core.resources.place import Place
from fanq.core.resources.stack_names import DeployedResource
from fanq.core.runtime.clock import SECOND
from fanq.core.runtime.log import log
from fanq.services.lambda_.settings import FunctionSettings

if TYPE_CHECKING:
    from aiohttp import web


T = TypeVar("T")


class Broker:
    """`with Broker()` serves from a thread of its own, `async with` from the caller's loop.

    `templates` are deployed at the start and at each reset. The other keywords are the server's
    settings, with defaults that suit tests.
    """

    def __init__(
        self,
        config: Source = None,
        *,
        templates: Sequence[str | os.PathLike[str]] = (),
        **settings: Any,
    ) -> None:
        place = Place("Broker")
        check_keys(settings, all_settings().__struct_fields__, place)
        given = msgspec.to_builtins(settings, enc_hook=os.fspath)
        layers = ({place.at(key): each[key] for key in each} for each in (ISOLATION, given))
        loaded = with_administrator(Config.load(config, *layers, defaults=self._defaults()))
        self._config = loaded.with_templates([{"path": os.fspath(each)} for each in templates])
        self.settings = self._config.settings
        self.clock = BrokerClock(self)
        self.server = Server(self.settings, prepare=self._config.apply)
        self.server.initialise = run_init_scripts
        self._clients: WeakSet[Any] = WeakSet()

    def _defaults(self) -> dict[str, Any]:
        return DEFAULTS

    @property
    def url(self) -> str:
        return self.server.url

    @property
    def node(self) -> Node:
        return self.server.node

    async def __aenter__(self) -> Self:
        self._loop, self._thread = asyncio.get_running_loop(), threading.current_thread()
        await self.server.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        end_injections(self.server.dispatcher)
        await self.server.stop()
        await asyncio.to_thread(log.flush)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._thread = thread = stack.enter_context(LoopThread(self.settings.log_level))
            self._loop = thread.loop
            self.run(self.__aenter__())
            stack.callback(lambda: self.run(self.__aexit__()))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def application(self, url: str = "") -> "web.Application":
        """The broker as an aiohttp application, which starts and stops it in place of `with`.

        `url` is where it will be reached. Only `client` and declared webhooks need that.
        """
        if self.settings.init:
            raise ValueError("A mounted broker cannot run `init`: it has no listener yet.")
        self.server = Server(self.settings, prepare=self._config.apply, listen=False)
        self.server.url = url.rstrip("/")

        async def run(_: object) -> AsyncIterator[None]:
            async with self:
                yield

        async def release_polls(_: object) -> None:
            self.node.store.release_waiters()  # the parent waits for replies before its cleanup

        app = self.server.application()
        app.cleanup_ctx.append(run)
        app.on_shutdown.append(release_polls)
        return app

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the broker's loop, and wait for its result."""
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError(
                "This call would block the loop that the broker runs on. "
                "Use `await asyncio.to_thread(...)`, or start the broker with a plain `with`."
            )
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def client(
        self,
        service: str,
        *,
        region: str | None = None,
        account: str | None = None,
        config: Any = None,
        **options: Any,
    ) -> Any:
        """A boto3 client that does not retry. `options` go to `boto3.client`."""
        from botocore.config import Config

        ours = Config(retries={"total_max_attempts": 1}, proxies={})
        key_id, secret = self.credentials(account)
        options = {
            "endpoint_url": self.url,
            "region_name": region or self.settings.region,
            "aws_access_key_id": key_id,
            "aws_secret_access_key": secret,
            "config": ours.merge(config) if config else ours,
            "verify": str(self.server.certificate_file or "") or None,
        } | options
        if not options["endpoint_url"]:  # boto3 would turn to AWS
            raise RuntimeError("The broker has no URL. Start it, or give `application` one.")
        with _SESSION_LOCK:
            client = _session().client(service, **options)
        self._clients.add(client)
        return client

    def credentials(self, account: str | None = None) -> tuple[str, str]:
        return credentials(self.settings, account)

    def add_function(self, name: str, **settings: Any) -> str:
        """Declare or replace a function until the next reset, and return its ARN."""
        from fanq.services.lambda_.service import Functions  # slow to load

        account = default_account(self.settings)
        declared = msgspec.convert({"account": account, **settings}, FunctionSettings)

        async def add() -> str:
            member = await member_named(self.node, self._call, name, ["lambda"])
            own_name = member.physical_id if member else name
            return self.node.service(Functions).add(own_name, declared)

        return self.run(add())

    def deploy(
        self,
        path: str | os.PathLike[str],
        *,
        stack: str | None = None,
        parameters: Mapping[str, str | int | float | bool] | None = None,
    ) -> dict[str, str]:
        """Deploy a template or a cdk.out folder until the next reset, and return all outputs."""
        declared = {"path": os.fspath(path), "stack": stack, "parameters": dict(parameters or {})}
        config = Config(self.settings, {}, Place("deploy")).with_templates([declared])
        self.run(config.apply(self.node))
        return self.outputs()

    def outputs(self, stack: str | None = None) -> dict[str, str]:
        """Of one stack, or of them all."""
        return self.run(outputs_of(self.node, self._call, stack))

    def resource(self, name: str) -> DeployedResource:
        """A stack's resource, by logical id or construct path. It has `physical_id` and `arn`."""
        if (member := self.run(member_named(self.node, self._call, name))) is None:
            raise LookupError(f"No stack has a resource '{name}'.")
        return member

    @property
    def _call(self) -> Call:
        return Call.internal(default_account(self.settings), self.settings.region, self.url)

    def reset(self) -> None:
        """Delete everything, end all faults, return to the real time and apply the config again."""
        self.run(reset(self.server))

    def wait_until_idle(self) -> None:
        """Return once nothing more happens until a call arrives or the clock moves."""
        self.run(self.node.jobs.until_idle())


class BrokerClock:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def now(self) -> datetime:
        return datetime.fromtimestamp(self._broker.node.clock.now() / SECOND, UTC)

    def freeze(self) -> None:
        self._broker.run(self._control.freeze())

    def resume(self) -> None:
        self._broker.run(self._control.resume())

    def advance(self, seconds: float = 0, **units: float) -> None:
        """Move forward, doing all that falls due. The keywords are those of `timedelta`."""
        duration = round(timedelta(seconds=seconds, **units) / timedelta(milliseconds=1))
        if duration < 0:
            raise ValueError("The clock only moves forward.")
        self._broker.run(self._control.advance(duration))

    @property
    def _control(self) -> ClockControl:
        return self._broker.node.service(ClockControl)


_SESSION_LOCK = threading.Lock()


@cache
def _session() -> Any:
    """A session caches the service models, which are most of the cost of a client."""
    import boto3

    return boto3.Session()
