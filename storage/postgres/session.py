"""A node's standing connection. It carries notifications, the database's time and job claims.

While the session lasts the node is healthy and keeps its jobs. When it breaks, a new one begins.
"""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import Any

import asyncpg

from fanq.core.api.errors import SetupError, StoreUnavailable
from fanq.core.runtime.clock import SECOND, Clock
from fanq.core.runtime.log import log
from fanq.storage.postgres import schema, sql
from fanq.storage.postgres.catalog import SharedCatalog
from fanq.storage.postgres.claims import Claims
from fanq.storage.postgres.database import Connection, PostgresDatabase
from fanq.storage.postgres.database_time import DatabaseTime
from fanq.storage.postgres.hosts import FAILURES
from fanq.storage.postgres.standby import StandbyProbe
from fanq.storage.postgres.wakeups import Wakeups

HEARTBEAT_SECONDS = 1.0
_ANSWER_SECONDS = 4
"""A node gives up its jobs after waiting this long for the database..."""
_SILENCE_SECONDS = 10
"""...which is well before the database lets another take them."""
_RECONNECT_SECONDS = 0.2
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.008
"""Seconds between rounds. NOTIFY takes a lock on the whole server, so the steadier the
announcements come, the larger the bundles in which they go."""


class NodeSession:
    def __init__(
        self,
        database: PostgresDatabase,
        catalog: SharedCatalog,
        wakeups: Wakeups,
        claims: Claims,
        clock: Clock,
        has_work: asyncio.Event,
    ) -> None:
        """Whoever has something for the session to send sets `has_work`."""
        self._database = database
        self._catalog = catalog
        self._wakeups = wakeups
        self._claims = claims
        self._has_work = has_work
        self._time = DatabaseTime(clock)
        self._wake_channel = f"fanq_wake_{database.schema_id}"
        self._connection: Connection | None = None
        self._standby: StandbyProbe | None = None
        self._node = 0
        self._pause = _SHORTEST_PAUSE
        self._next_heartbeat = 0.0
        self._catalog_is_stale = False
        database.after_connecting.append(schema.check_connection)

    def can_commit(self) -> bool:
        is_alive = self._connection is not None and not self._connection.is_closed()
        return is_alive and not (self._standby and self._standby.is_stuck())

    async def begin(self) -> None:
        connection = await self._database.hosts.find_primary()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self._enter_store(connection)
                if await self._time.cannot_join_yet(connection):
                    await asyncio.sleep(1.2 * HEARTBEAT_SECONDS)
                self._node = -1 - secrets.randbits(62)
                await connection.execute(
                    sql.node.begin_session, self._node, _SILENCE_SECONDS * SECOND
                )
                await connection.add_listener(self._wake_channel, self._on_wake)
                await connection.add_listener(self._catalog.channel, self._on_catalog)
                await connection.add_listener(
                    self._database.full_disk_channel, lambda *_: self._database.on_full_disk()
                )
                await self._heartbeat(connection)
            await self._catalog.reread()
        except BaseException:
            connection.terminate()
            raise
        connection.add_termination_listener(lambda _: self._has_work.set())
        self._connection = connection
        self._standby = StandbyProbe(self._database)

    async def keep(self) -> None:
        """Send announcements, claims and heartbeats, and begin again whenever the session breaks.

        One that had the store alone does not: others may have changed the store meanwhile.
        """
        while True:
            try:
                if self._connection:
                    await self._round(self._connection)
                else:
                    await self.begin()
                    log.info("database available again")
                    self._wakeups.look_everywhere()  # announcements were missed
            except Exception as error:
                if isinstance(error, (*FAILURES, SetupError, StoreUnavailable)):
                    self._database.log_failure(error)
                else:
                    log.exception("database session failed")
                self._end()
                if isinstance(error, asyncpg.DiskFullError) and not self._database.alone:
                    self._database.on_full_disk()  # which needs the connections that there are
                else:
                    self._database.renew_connections()
                if self._database.alone:
                    return
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def leave(self) -> None:
        """End the session and wait until the database has, so that others may follow at once."""
        if self._connection:
            with suppress(*FAILURES):
                await self._connection.close(timeout=_ANSWER_SECONDS)
        self._end()

    def stop_probing(self) -> None:
        if self._standby:
            self._standby.stop()

    def _end(self) -> None:
        self._claims.lose_all()
        self.stop_probing()
        if self._connection:
            self._connection.terminate()
            self._connection = None

    async def _enter_store(self, connection: Connection) -> None:
        if self._database.alone:
            if not await connection.fetchval(sql.node.monopolise_store, self._database.schema_id):
                raise SetupError("The store is in use. Stop every node first.")
        elif not await connection.fetchval(sql.node.share_store, self._database.schema_id):
            raise SetupError("An export or an import is using the store. Wait for it to end.")
        await schema.check_connection(connection)

    async def _round(self, connection: Connection) -> None:
        alarm = asyncio.get_running_loop().call_later(
            self._next_heartbeat - time.monotonic(), self._has_work.set
        )
        await self._has_work.wait()
        alarm.cancel()
        self._has_work.clear()
        async with asyncio.timeout(_ANSWER_SECONDS):
            if payloads := self._wakeups.take_announcements():
                await connection.execute(sql.node.notify, self._wake_channel, payloads)
            due = time.monotonic() >= self._next_heartbeat or connection.is_closed()
            if due:
                await self._heartbeat(connection)
            await self._claims.settle(connection, self._node, retry=due)
            if self._catalog_is_stale:
                self._catalog_is_stale = False
                await self._catalog.catch_up(connection)
        await asyncio.sleep(self._pause)
        busy = self._has_work.is_set()
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if busy else _SHORTEST_PAUSE

    async def _heartbeat(self, connection: Connection) -> None:
        version = await self._time.heartbeat(connection)
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        self._catalog_is_stale |= version != self._catalog.copy.version

    def _on_wake(self, connection: Any, sender: int, _channel: str, payload: object) -> None:
        if sender != connection.get_server_pid():
            self._wakeups.hear(str(payload))

    def _on_catalog(self, _connection: Any, _sender: int, _channel: str, version: object) -> None:
        if int(str(version)) > self._catalog.copy.version:
            self._catalog_is_stale = True
            self._has_work.set()
