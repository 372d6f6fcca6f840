"""The connection pool, and the batching by which concurrent calls share a statement.

For each step and batch key, one batch runs at a time. Calls that arrive meanwhile make up the next,
so a lone call starts almost at once and many pay for a round trip and a commit only once.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

import asyncpg

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.damage import DamagedPart
from fanq.core.runtime.log import log
from fanq.queues import errors
from fanq.storage.options import StoreOptions
from fanq.storage.postgres import sql
from fanq.storage.postgres.batches import MESSAGE_WEIGHT, WaitingCalls
from fanq.storage.postgres.hosts import FAILURES, Hosts, describe
from fanq.storage.postgres.hosts import Connection as Connection
from fanq.storage.postgres.pool import ConnectionPool

T = TypeVar("T")
R = TypeVar("R")

Step: TypeAlias = Callable[[Connection, list[T]], Awaitable[Sequence[R | Exception]]]
"""Serves several requests at once, and gives each its result or its refusal."""

_HARMLESS = (
    asyncpg.DiskFullError,
    asyncpg.NoDataFoundError,
    asyncpg.DeadlockDetectedError,
    asyncpg.DataError,
)
"""The failures that say nothing against the connection. On a full disk, a new one may fail."""

POOL_SIZE = 8
STEP_SECONDS = 15


def unavailable() -> StoreUnavailable:
    return StoreUnavailable("The broker's database is unavailable. Try again.")


def groups_lock(queue_id: int) -> int:
    """Whoever leases from a FIFO queue, or changes its groups, holds this lock.

    Whoever adds to the queue also holds the lock of its id, which keeps arrivals in order. With
    two locks, most of a send's work can overlap with leases and deletes.
    """
    return ~queue_id


def both_locks(queue_id: int) -> tuple[int, int]:
    return queue_id, groups_lock(queue_id)


def taking_locks(*locks: int) -> str:
    """All take them in one order, in which resources' locks come before those of groups."""
    ordered = sorted(set(locks), reverse=True)
    return "; ".join(f"SELECT pg_advisory_xact_lock({lock:d})" for lock in ordered)


@asynccontextmanager
async def sql_transaction(connection: Connection, *locks: int) -> AsyncIterator[None]:
    """A transaction that holds some locks. The lock of a resource is its id."""
    try:
        await connection.execute(f"BEGIN; {taking_locks(*locks)}")
        yield
    except Exception as error:
        # After any other failure the connection is closed, which rolls back too.
        if isinstance(error, _HARMLESS) or not isinstance(error, FAILURES):
            await connection.execute("ROLLBACK")
        raise
    await connection.execute("COMMIT")


class PostgresDatabase:
    def __init__(self, hosts: Hosts, schema_id: int, options: StoreOptions, *, alone: bool) -> None:
        """With `alone`, the node's session keeps every other user out of the store."""
        self.hosts = hosts
        self.schema_id = schema_id
        self.alone = alone
        self.on_full_disk: Callable[[], None] = lambda: None
        self.full_disk_channel = f"fanq_full_{schema_id}"
        self.make_room: Callable[[Connection], Awaitable[None]] = _do_nothing
        """Is given the connection on which a statement has just met a full disk."""
        self.after_connecting: list[Callable[[Connection], Awaitable[None]]] = []
        self._options = options
        self._waiting: dict[Hashable, WaitingCalls] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}
        self._last_call_was_alone = False
        """Then the next is likely to be, and need not wait for others to share its step."""
        self._last_failure = ""
        self._was_renewed = False
        self._pool = ConnectionPool(hosts, POOL_SIZE, self._prepare)

    async def close(self) -> None:
        """Let the steps in progress end."""
        while self._tasks:
            await asyncio.wait(self._tasks.values())
        await self._pool.close()

    def renew_connections(self) -> None:
        """When the session has broken. They may lead nowhere, or to a demoted server."""
        self._was_renewed = True
        self._pool.renew()

    def submit(
        self,
        step: Step[T, R],
        request: T,
        weight: int = MESSAGE_WEIGHT,
        *,
        batch_key: Hashable = None,
        outcome_key: Hashable = None,
        only_if_awaited: bool = False,
    ) -> "asyncio.Future[R]":
        """Have `step` serve the request, together with others of the same `batch_key`.

        Requests with an `outcome_key` may share one future with others of that key, so the step
        must refuse all of them or none, and no task may await the future.
        """
        key = step, batch_key
        if (waiting := self._waiting.get(key)) is None:
            waiting = self._waiting[key] = WaitingCalls()
            self._tasks[key] = asyncio.create_task(self._serve(key, step, waiting, only_if_awaited))
            self._tasks[key].add_done_callback(_exit_if_failed)
        return waiting.add(request, weight, outcome_key)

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
    async def connection(self, *, no_timeout: bool = False) -> AsyncIterator[Connection]:
        """A connection for a limited time, with the database's errors put in the API's terms."""
        seconds = None if no_timeout else STEP_SECONDS
        try:
            async with asyncio.timeout(seconds):
                connection = await self._pool.take()
                try:
                    try:
                        yield connection
                    except asyncpg.DiskFullError:
                        await self.make_room(connection)
                        raise
                except _HARMLESS:
                    raise
                except (asyncio.CancelledError, *FAILURES):
                    # It may be hung, or lead to a server that was demoted.
                    connection.terminate()
                    raise
                finally:
                    self._pool.give_back(connection)
        except asyncpg.NoDataFoundError:
            raise errors.no_such_queue() from None
        except asyncpg.DataError as error:
            log.warning("the database refused a value", reason=type(error).__name__)
            raise errors.invalid_parameter("A value in the request is not valid.") from None
        except FAILURES as error:
            if isinstance(error, asyncpg.DataCorruptedError | asyncpg.IndexCorruptedError):
                effect = f"Calls that read it fail: {describe(error)}."
                self._options.damage.report(
                    DamagedPart("a page of PostgreSQL's", "", effect, lost=True)
                )
            self.log_failure(error)
            raise unavailable() from error
        self._last_failure = ""

    def log_failure(self, error: Exception) -> None:
        """Log a failure once, and not for each of the calls that meet it."""
        if (reason := describe(error)) != self._last_failure:
            self._last_failure = reason
            log.error("database unavailable", reason=reason)

    async def _prepare(self, connection: Connection) -> None:
        if self.alone and self._was_renewed:
            raise ConnectionRefusedError("the lock that keeps nodes out of the store was lost")
        if not self.alone and not await connection.fetchval(sql.node.share_store, self.schema_id):
            raise ConnectionRefusedError("an export or an import is using the store")
        await connection.execute(sql.node.prepare_connection)
        await connection.execute(sql.node.skip_lost_sequences)
        for step in self.after_connecting:
            await step(connection)

    async def _serve(
        self, key: Hashable, step: Step[Any, Any], waiting: WaitingCalls, only_if_awaited: bool
    ) -> None:
        batches = waiting.batches
        while batches:
            batch = None
            try:
                if not (self._last_call_was_alone and len(self._tasks) == 1):
                    await waiting.gather()
                async with self.connection() as connection:
                    batch = batches.popleft()
                    self._last_call_was_alone = len(batch.requests) == len(self._tasks) == 1
                    if only_if_awaited:
                        batch.drop_cancelled()
                    results = await self._attempt(step, connection, batch.requests)
            except Exception as error:
                if batch:
                    batch.fail(error)
                # Rather than let each wait for a timeout of its own:
                while batches and (not batch or isinstance(error, StoreUnavailable)):
                    batches.popleft().fail(error)
            else:
                batch.answer(results)
        del self._waiting[key], self._tasks[key]

    async def _attempt(
        self, step: Step[T, R], connection: Connection, requests: list[T]
    ) -> Sequence[R | Exception]:
        while requests:
            started = time.perf_counter()
            try:
                results = await step(connection, requests)
            except asyncpg.DeadlockDetectedError:
                continue  # two steps met the same rows in different orders, and this was undone
            if self._options.on_commit:
                self._options.on_commit(time.perf_counter() - started)
            return results
        return ()


async def _do_nothing(_: Connection) -> None:
    pass


def _exit_if_failed(task: "asyncio.Task[None]") -> None:
    """It could not even refuse its callers, so they and all later ones would wait for ever."""
    try:
        if not task.cancelled():
            task.result()
    except Exception:
        log.exit_process("calls to the database can no longer be served")
