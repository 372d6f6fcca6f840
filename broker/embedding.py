"""`fanq.Broker`: a broker inside the caller's process."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Self, TypeVar

import msgspec

from fanq.broker.node import Node
from fanq.broker.server import Server
from fanq.broker.services.controls.clock import ClockControl
from fanq.broker.settings import Settings
from fanq.core.arn import DEFAULT_ACCOUNT
from fanq.core.clock import SECOND

T = TypeVar("T")


class Broker:
    """`with Broker()` serves from a thread of its own, `async with` from the caller's loop.

    The keywords are the server's settings, with defaults that suit tests.
    """

    server: Server

    def __init__(self, *, front: bool = True, **settings: Any) -> None:
        defaults = {
            "memory": not (settings.get("data_dir") or settings.get("store")),
            "port": 0,
            "cooldown": 0,
            "test_controls": True,
        }
        given = msgspec.to_builtins(settings, enc_hook=str)  # paths become text
        self.settings = msgspec.convert(defaults | given, Settings)
        self.clock = BrokerClock(self)
        self._front = front
        self._exit = ExitStack()

    @property
    def url(self) -> str:
        return self.server.url

    @property
    def node(self) -> Node:
        return self.server.node

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self.server = await Server.start(self.settings, front=self._front)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.server.stop()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            runner = asyncio.Runner(loop_factory=_new_loop)
            self._loop = runner.get_loop()
            finished = asyncio.Event()

            def serve() -> None:
                with runner:
                    runner.run(finished.wait())

            thread = threading.Thread(target=serve, name="fanq", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, finished.set)
            self.run(self.__aenter__())
            stack.callback(lambda: self.run(self.__aexit__()))
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the broker's loop, and wait for its result."""
        if asyncio._get_running_loop() is self._loop:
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
        account: str = DEFAULT_ACCOUNT,
        config: Any = None,
        **options: Any,
    ) -> Any:
        """A boto3 client that does not retry. `options` go to `boto3.client`."""
        from botocore.config import Config

        ours = Config(retries={"total_max_attempts": 1}, proxies={})
        options = {
            "endpoint_url": self.url,
            "region_name": region or self.settings.region,
            "aws_access_key_id": self.settings.access_key_id or account,
            "aws_secret_access_key": self.settings.secret_access_key or "fanq",
            "config": ours.merge(config) if config else ours,
        } | options
        with _SESSION_LOCK:
            client = _session().client(service, **options)
        self._exit.callback(client.close)
        return client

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


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


_SESSION_LOCK = threading.Lock()


@cache
def _session() -> Any:
    """A session caches the service models, which are most of the cost of a client."""
    import boto3

    return boto3.Session()
