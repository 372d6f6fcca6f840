"""Keeps the store usable on a full disk. SQL does not tell how much space is free.

The first node to meet a full disk releases the reserve, so that consumers can go on, and every node
refuses producers until it has been filled again.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import asyncpg

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.log import log
from fanq.core.runtime.ports import StoreUsage
from fanq.storage.options import MIB, StoreOptions
from fanq.storage.postgres import reserve, sql
from fanq.storage.postgres.database import Connection, PostgresDatabase

TEND_SECONDS = 1.0
REFILL_SECONDS = 10.0
"""A refill that fails fills the disk for a moment, so it is seldom tried without a reason."""
_RESIZE_SECONDS = 300.0
"""How long a reserve stays smaller than is wanted, once a larger one did not fit."""
SHRINK_SECONDS = 30.0
"""How long a table must have been mostly empty. Until then it may soon be filled again."""
WORTH_SHRINKING = 64 * MIB
_QUICK_REWRITE_BYTES = 8 * MIB
"""Calls wait while a table is rewritten, so a running broker does it only up to this size."""
_TRIES_FOR_LOCK = 20
_OLDER_TRANSACTIONS_SECONDS = 10.0
RECOUNT_SECONDS = 1.0
NODES_ASSUMED = 8
"""Between counts, a node takes only its share of the room below a limit."""
_TABLES = ("messages", "contents", "records", "marks", "fifo_groups", "released_contents")

_NO_DISK = (
    "The database's disk is full, so the broker accepts nothing new. "
    "Consume or purge messages, or free some disk space."
)


class PostgresCapacity:
    def __init__(self, database: PostgresDatabase, options: StoreOptions) -> None:
        self._added = self._uncommitted = 0
        """Bytes that this node has begun to add, and those of them that a count may not see."""
        self._may_add_until = 0
        """What `_added` may reach before the next count."""
        self._database = database
        self._options = options
        self._recount_at = self._refill_at = self._resize_at = self._measure_at = 0.0
        self._disk_is_full = self._must_release = False
        self._became_full = asyncio.Event()
        self._releasing = asyncio.Lock()
        self._sparse_since: dict[str, float] = {}
        database.on_full_disk = self._note_full_disk
        database.make_room = self._release_reserve
        database.after_connecting.append(reserve.restore)

    async def refusal(self, connection: Connection) -> str | None:
        """A count reads every queue's tallies, so far from the limit it is seldom made."""
        limit = self._options.max_stored_bytes
        if self._disk_is_full or limit is None:
            return self._note(0)
        if self._added < self._may_add_until and time.monotonic() < self._recount_at:
            return None
        committed = self._added - self._uncommitted
        stored: int = await connection.fetchval(sql.messages.stored_bytes)
        self._may_add_until = committed + (limit - stored) // NODES_ASSUMED
        self._recount_at = time.monotonic() + RECOUNT_SECONDS
        return self._note(stored)

    @contextmanager
    def adding(self, size: int) -> Iterator[None]:
        """Around the transaction that adds so many bytes of messages."""
        self._added += size
        self._uncommitted += size
        try:
            yield
        finally:
            self._uncommitted -= size

    def admit(self) -> None:
        if self._disk_is_full:
            raise self._options.refuse(_NO_DISK)

    async def usage(self) -> StoreUsage:
        [(stored,)] = await self._database.fetch(sql.messages.stored_bytes)
        [(size,)] = await self._database.fetch(sql.room.store_bytes)
        [(held,)] = await self._database.fetch(sql.room.reserve_bytes)
        refusal, refused_calls = self._note(stored), self._options.refused_calls
        return StoreUsage(stored, size + (held or 0), refusal=refusal, refused_calls=refused_calls)

    async def keep_watching(self) -> None:
        """Every node does this, so that all refuse producers once one has met a full disk."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(TEND_SECONDS):
                    await self._became_full.wait()
            self._became_full.clear()
            with suppress(StoreUnavailable):
                await self._watch()

    async def _watch(self) -> None:
        async with self._database.connection() as connection:
            if self._must_release:
                async with self._releasing:
                    await reserve.release(connection)
                    self._must_release = False
            self._disk_is_full = await reserve.is_released(connection) or self._must_release
            self._may_add_until = 0
            await self.refusal(connection)

    async def tend(self) -> None:
        """One node does this: shrink the tables after a drain, and keep the reserve filled."""
        unused_bytes = 0
        if self._disk_is_full or time.monotonic() >= self._measure_at:
            self._measure_at = time.monotonic() + SHRINK_SECONDS / 6
            unused_bytes = await self._shrink_sparse_tables()
        async with self._database.connection() as connection:
            await self._tend_reserve(connection, unused_bytes)

    async def _shrink_sparse_tables(self) -> int:
        """Returns about how many bytes lay free inside the tables."""
        unused_bytes = 0
        for table in _TABLES:
            if self._disk_is_full:  # a lease writes its row again, and needs the dead ones' space
                async with self._database.connection(no_timeout=True) as connection:
                    await connection.execute(sql.upkeep.vacuum.format(table=table))
            [(size, live)] = await self._database.fetch(sql.room.table_bytes, table)
            unused_bytes += max(0, size - live * 5 // 4)  # `live` is an estimate
            now = time.monotonic()
            if size < 4 * live + (_QUICK_REWRITE_BYTES if self._disk_is_full else WORTH_SHRINKING):
                self._sparse_since.pop(table, None)
                continue
            since = self._sparse_since.setdefault(table, now)
            if now - since >= (5 * TEND_SECONDS if self._disk_is_full else SHRINK_SECONDS):
                del self._sparse_since[table]
                await self._shrink(table, may_block=False)
        return unused_bytes

    async def compact(self) -> None:
        await self._outwait_older_transactions()
        for table in _TABLES:
            await self._shrink(table, may_block=self._database.alone)
        async with self._database.connection() as connection:
            if await reserve.held_bytes(connection):
                size = await reserve.wanted_bytes(connection)
                await reserve.fill(connection, size, spare=size)

    async def _outwait_older_transactions(self) -> None:
        """A rewrite would copy the deleted rows that they can still see."""
        [(newest,)] = await self._database.fetch(sql.room.new_transaction)
        deadline = time.monotonic() + _OLDER_TRANSACTIONS_SECONDS
        while time.monotonic() < deadline:
            [(any_left,)] = await self._database.fetch(sql.room.has_older_transactions, newest)
            if not any_left:
                return
            await asyncio.sleep(0.05)

    async def _shrink(self, table: str, *, may_block: bool) -> None:
        async with self._database.connection(no_timeout=True) as connection:
            # This needs no space, but frees only the table's end and none of its indexes.
            await connection.execute(sql.room.cut_table.format(table=table))
            size = "0" if table in ("fifo_groups", "released_contents") else "length(data)"
            some_rows = sql.room.bytes_of_first_rows.format(table=table, size=size)
            if may_block or await connection.fetchval(some_rows) <= _QUICK_REWRITE_BYTES:
                with suppress(asyncpg.DiskFullError):
                    await _rewrite(connection, table)

    async def _tend_reserve(self, connection: Connection, unused_bytes: int) -> None:
        """`unused_bytes` lie free inside the tables, where new rows can use them."""
        now = time.monotonic()
        wanted, held = await reserve.wanted_bytes(connection), await reserve.held_bytes(connection)
        if await reserve.is_released(connection):
            self._refill_at = self._refill_at or now + REFILL_SECONDS
            if now >= self._refill_at:
                self._refill_at = 0.0
                await self._refill_reserve(connection, wanted, unused_bytes)
            return
        self._refill_at = 0.0
        is_small = wanted >= max(2 * MIB, 2 * held) or wanted == reserve.MOST_BYTES > held
        is_due = now >= self._resize_at and not self._disk_is_full
        if is_due and (is_small or held > 4 * max(wanted, MIB)):
            fits = await reserve.fill(connection, wanted, spare=0)
            self._resize_at = now if fits else now + _RESIZE_SECONDS

    async def _refill_reserve(self, connection: Connection, size: int, unused_bytes: int) -> None:
        """It lets producers in again, so they must have room: on the disk, or in the tables."""
        self._resize_at = 0.0
        if await reserve.fill(connection, size, spare=size) or unused_bytes < size:
            return
        self._resize_at = time.monotonic() + _RESIZE_SECONDS
        while (size := size // 2) >= MIB:
            if await reserve.fill(connection, size, spare=size // 2):
                return

    async def _release_reserve(self, connection: Connection) -> None:
        """At once, and with no new connection, which a full disk may not allow."""
        self._note_full_disk()
        if self._releasing.locked():
            return
        async with self._releasing:
            await connection.execute(sql.node.notify, self._database.full_disk_channel, [""])
            await reserve.release(connection)
            self._must_release = False

    def _note_full_disk(self) -> None:
        if not self._disk_is_full:
            self._became_full.set()
            log.error("the database's disk is full")
        self._disk_is_full = self._must_release = True
        self._note(0)

    def _note(self, stored_bytes: int) -> str | None:
        refusal = _NO_DISK if self._disk_is_full else self._options.past_limit(stored_bytes)
        self._options.note_refusal(refusal)
        return refusal


async def _rewrite(connection: Connection, table: str) -> None:
    """It is skipped while a call uses the table, so it is tried a few times."""
    before = await connection.fetchval(sql.room.file_of_table, table)
    for _ in range(_TRIES_FOR_LOCK):
        await connection.execute(sql.room.rewrite_table.format(table=table))
        if await connection.fetchval(sql.room.file_of_table, table) != before:
            return
        await asyncio.sleep(0.05)
