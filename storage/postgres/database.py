"""The connection pool, and the lanes in which concurrent calls come to share a statement.

A lane runs one step at a time. Calls that arrive meanwhile wait, and the next step serves them
all, so an idle node adds no delay and a busy one pays for a round trip and a commit only once.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import asyncpg
import structlog

from fanq.core.errors import StoreUnavailable
from fanq.queues import errors
from fanq.storage.options import StoreOptions
from fanq.storage.postgres import sql

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

log = structlog.get_logger()
T = TypeVar("T")
R = TypeVar("R")

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record] | PoolConnectionProxy[asyncpg.Record]"
Step: TypeAlias = Callable[[Connection, list[T]], Awaitable[Sequence[R | Exception]]]
"""Serves several requests at once, and gives each its result or its refusal."""
_Waiting: TypeAlias = tuple[Any, "asyncio.Future[Any]", int]

FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
"""What a database that is away, full or refusing looks like. A timeout is an OSError."""
_HARMLESS = (asyncpg.NoDataFoundError, asyncpg.DeadlockDetectedError, asyncpg.DataError)
"""The failures that say nothing against the connection."""

POOL_SIZE = 8
CONNECT_SECONDS = 5
STEP_SECONDS = 15
MESSAGE_WEIGHT = 4096
"""What a row weighs beside its bytes, in the filling of a step."""
_STEP_WEIGHT = 500 * MESSAGE_WEIGHT

_SERVER_SETTINGS = {
    "application_name": "fanq",
    "default_transaction_isolation": "read committed",
    # A node that hangs in a transaction must not keep a queue's lock.
    "idle_in_transaction_session_timeout": "10s",
    # Nor may one that has vanished keep its connections for hours.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "5",
    # Each statement has one right plan, an indexed one, whatever the statistics say.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}
_CONNECTING: dict[str, Any] = {
    "server_settings": _SERVER_SETTINGS,
    "timeout": CONNECT_SECONDS,
    "target_session_attrs": "primary",  # of the hosts that the URL lists
}


async def connect(url: str) -> Connection:
    connection: Connection = await asyncpg.connect(url, **_CONNECTING)
    return connection


def unavailable() -> StoreUnavailable:
    return StoreUnavailable("The broker's database is unavailable. Try again.")


def describe(error: Exception) -> str:
    """The first line alone, since the server's details may quote a row."""
    return str(error).partition("\n")[0] or type(error).__name__


@asynccontextmanager
async def transaction(connection: Connection, *owners: int) -> AsyncIterator[None]:
    """A transaction that holds the locks of some resources, taken in one order by all."""
    locks = "".join(f"; SELECT pg_advisory_xact_lock({owner:d})" for owner in sorted(set(owners)))
    try:
        await connection.execute(f"BEGIN{locks}")
        yield
    except Exception as error:
        # After any other failure the connection is closed, which rolls back too.
        if isinstance(error, _HARMLESS) or not isinstance(error, FAILURES):
            await connection.execute("ROLLBACK")
        raise
    await connection.execute("COMMIT")


class Database:
    def __init__(self, url: str, schema_id: int, options: StoreOptions, *, alone: bool) -> None:
        """With `alone`, the node's session keeps every other user out of the store."""
        self.url = url
        self.schema_id = schema_id
        self.alone = alone
        self._options = options
        self._lanes: dict[Hashable, deque[_Waiting]] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        self._last_complaint = ""
        self._pool = asyncpg.create_pool(
            url,
            min_size=0,
            max_size=POOL_SIZE,
            init=self._prepare,
            reset=_keep_session,
            **_CONNECTING,
        )

    async def open(self) -> None:
        await self._pool

    async def close(self) -> None:
        """Let the steps in progress end."""
        while self._tasks:
            await asyncio.wait(self._tasks.values())
        with suppress(*FAILURES):
            async with asyncio.timeout(CONNECT_SECONDS):
                await self._pool.close()  # which falls back on cutting the connections

    async def renew_connections(self) -> None:
        """After a failover the idle ones may lead nowhere, and each would cost a timeout."""
        await self._pool.expire_connections()

    def submit(
        self,
        step: Step[T, R],
        request: T,
        weight: int = MESSAGE_WEIGHT,
        *,
        lane: Hashable = None,
        only_if_awaited: bool = False,
    ) -> "asyncio.Future[R]":
        """Have `step` serve the request, together with others of the same `lane`."""
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        key = step, lane
        if (waiting := self._lanes.get(key)) is None:
            waiting = self._lanes[key] = deque()
            self._tasks[key] = asyncio.create_task(self._serve(key, step, waiting, only_if_awaited))
        waiting.append((request, answer, weight))
        return answer

    async def until_served(self, step: Step[Any, Any]) -> bool:
        """Wait until no request for `step` is left, and return whether there was one."""
        if task := self._tasks.get((step, None)):
            await asyncio.wait([task])
        return task is not None

    def run(self, work: Callable[[Connection], Awaitable[R]]) -> "asyncio.Future[R]":
        """Run a step of its own, to its end even if the caller is cancelled."""

        async def step(connection: Connection, _: list[None]) -> list[R]:
            return [await work(connection)]

        return self.submit(step, None)

    def fetch(self, statement: str, *arguments: object) -> "asyncio.Future[list[asyncpg.Record]]":
        return self.run(lambda connection: connection.fetch(statement, *arguments))

    @asynccontextmanager
    async def connection(self, *, patient: bool = False) -> AsyncIterator[Connection]:
        """A connection for a limited time, with the database's errors put in the API's terms."""
        seconds = None if patient else STEP_SECONDS
        try:
            async with asyncio.timeout(seconds), self._pool.acquire() as connection:
                try:
                    yield connection
                except _HARMLESS:
                    raise
                except (asyncio.CancelledError, *FAILURES):
                    _discard(connection)
                    raise
        except asyncpg.NoDataFoundError:
            raise errors.no_such_queue() from None
        except asyncpg.DataError as error:
            log.warning("the database refused a value", reason=type(error).__name__)
            raise errors.invalid_parameter("A value in the request is not valid.") from None
        except FAILURES as error:
            self.complain(error)
            raise unavailable() from error
        self._last_complaint = ""

    def complain(self, error: Exception) -> None:
        """Log a failure once, and not for each of the calls that meet it."""
        if (reason := describe(error)) != self._last_complaint:
            self._last_complaint = reason
            log.error("database unavailable", reason=reason)

    async def _prepare(self, connection: Connection) -> None:
        if not self.alone and not await connection.fetchval(sql.node.share_store, self.schema_id):
            raise ConnectionRefusedError("an export or an import is using the store")
        await connection.execute(sql.node.prepare_connection)

    async def _serve(
        self, key: Hashable, step: Step[Any, Any], waiting: deque[_Waiting], only_if_awaited: bool
    ) -> None:
        while waiting:
            batch: list[_Waiting] = []
            results: Sequence[Any] = ()
            try:
                async with self.connection() as connection:
                    batch = _take_batch(waiting, only_if_awaited)
                    if batch:
                        results = await self._attempt(step, connection, [r for r, _, _ in batch])
            except Exception as error:
                if not batch or isinstance(error, StoreUnavailable):
                    batch += waiting  # rather than let each wait out a timeout in turn
                    waiting.clear()
                results = [error] * len(batch)
            for (_, answer, _), result in zip(batch, results, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
        del self._lanes[key], self._tasks[key]

    async def _attempt(
        self, step: Step[T, R], connection: Connection, requests: list[T]
    ) -> Sequence[R | Exception]:
        while True:
            started = time.perf_counter()
            try:
                results = await step(connection, requests)
            except asyncpg.DeadlockDetectedError:
                continue  # two steps met the same rows in different orders, and this was undone
            if self._options.on_commit:
                self._options.on_commit(time.perf_counter() - started)
            return results


def _take_batch(waiting: deque[_Waiting], only_if_awaited: bool) -> list[_Waiting]:
    batch = []
    room = _STEP_WEIGHT
    while waiting and room > 0:
        _, answer, weight = call = waiting.popleft()
        if not (only_if_awaited and answer.cancelled()):
            batch.append(call)
            room -= weight
    return batch


def _discard(connection: Connection) -> None:
    """Close a connection that may be hung, in a transaction, or to a server that was demoted."""
    with suppress(asyncpg.InterfaceError):  # the pool has taken back one that the server closed
        connection.terminate()


async def _keep_session(_: Connection) -> None:
    """Spares the round trip with which the pool would reset each connection that it takes back."""
