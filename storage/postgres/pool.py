"""Connections to the database, and a pool of them.

asyncpg's own pool starts a task and two timers for each connection that it takes back, which
costs a busy node about as much as the statement did.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import asyncpg
from asyncpg.connect_utils import SessionAttribute

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

CONNECT_SECONDS = 5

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


async def connect(url: str) -> Connection:
    connection: Connection = await asyncpg.connect(
        url,
        server_settings=_SERVER_SETTINGS,
        timeout=CONNECT_SECONDS,
        target_session_attrs=SessionAttribute.primary,  # of the hosts that the URL lists
    )
    return connection


class Pool:
    def __init__(
        self, url: str, size: int, prepare: Callable[[Connection], Awaitable[None]]
    ) -> None:
        self._url = url
        self._prepare = prepare
        self._places = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        """Those in use that are to be kept when they come back."""
        self._closed = False

    async def take(self) -> Connection:
        await self._places.acquire()
        lent = self._lent  # of before any renewal that comes while it connects
        try:
            while self._idle and self._idle[-1].is_closed():
                self._idle.pop()
            connection = self._idle.pop() if self._idle else await self._connect()
        except BaseException:
            self._places.release()
            raise
        lent.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection in self._lent and not (
            connection.is_closed() or connection.is_in_transaction()
        ):
            self._idle.append(connection)
        else:
            connection.terminate()
        self._lent.discard(connection)
        self._places.release()

    def renew(self) -> None:
        """Cut the idle connections now, and the others when they come back."""
        self._lent = set()
        while self._idle:
            self._idle.pop().terminate()

    async def close(self) -> None:
        """Wait until the database has ended the sessions, and so has freed their locks."""
        idle, self._idle, self._closed = self._idle, [], True
        closing = (connection.close(timeout=CONNECT_SECONDS) for connection in idle)
        await asyncio.gather(*closing, return_exceptions=True)  # one that fails is cut
        self.renew()

    async def _connect(self) -> Connection:
        if self._closed:
            raise ConnectionAbortedError("the store is closed")
        connection = await connect(self._url)
        try:
            await self._prepare(connection)
        except BaseException:
            connection.terminate()
            raise
        return connection
