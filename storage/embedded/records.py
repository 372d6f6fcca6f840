"""The records port, on a table."""

import asyncio
import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.clock import NEVER, SECOND, Clock, Millis, Timer
from fanq.core.runtime.records import LAST_KEY, CollectionSize, Record
from fanq.storage.cipher import OVERHEAD_BYTES
from fanq.storage.damaged_rows import StoredRecord
from fanq.storage.embedded.capacity.admission import EmbeddedCapacity
from fanq.storage.embedded.group_commit import GroupCommit
from fanq.storage.embedded.sqlite.database import SqliteDatabase, Statement

_COUNTED_ROWS_PER_TURN = 2000
_DELETED_ROWS_PER_TURN = 500
_DELETED_BYTES_PER_TURN = 4 * 2**20


class EmbeddedRecords:
    def __init__(
        self, database: SqliteDatabase, commit: GroupCommit, clock: Clock, room: EmbeddedCapacity
    ) -> None:
        self._room = room
        self._database = database
        self._commit = commit
        self._clock = clock
        self._timer: Timer | None = None
        self.staged: list[Record] = []
        """Written by the next commit."""
        self.syncing: list[Record] = []
        """Written by the commit that is under way, which a read of the table does not see yet."""
        self._sweeping: asyncio.Task[None] | None = None
        self._is_stopped = False
        if database.is_file:  # any other is empty, and a first statement is slow
            self._sweep_by(self._first_expiry())

    async def put(self, records: Sequence[Record], *, expendable: bool = False) -> None:
        if expendable and self._room.is_nearly_full():
            raise StoreUnavailable("The broker's last room is kept for consumers.")
        self.staged += records
        await self._commit.synced()

    async def get(self, collection: str, key: str) -> Record | None:
        found = await self.scan(collection, key, key + "\1", limit=1)
        return found[0] if found else None

    async def scan(
        self,
        collection: str,
        start: str = "",
        stop: str = LAST_KEY,
        *,
        limit: int,
        reverse: bool = False,
    ) -> list[Record]:
        await self._written(collection)

        async def fetch(start: str, stop: str, limit: int) -> list[StoredRecord]:
            return self._database.synced_rows(
                f"""SELECT key, CAST(value AS BLOB), expires_at FROM records
                WHERE shelf = ? AND key >= ? AND key < ? AND +expires_at > ?
                ORDER BY key {"DESC" if reverse else "ASC"} LIMIT ?""",
                *(collection, start, stop, self._clock.now(), limit),
            )

        return await self._database.reader.scan(fetch, collection, start, stop, limit, reverse)

    async def delete(self, collection: str, start: str = "", stop: str = LAST_KEY) -> None:
        await self._written(collection)
        in_range = "shelf = ? AND key >= ? AND key < ?"
        while await self._delete_some(in_range, collection, start, stop):
            await asyncio.sleep(0)

    async def size(self, collection: str) -> CollectionSize:
        await self._written(collection)
        count = size = 0
        start = ""
        while rows := self._database.synced_rows(
            """SELECT key, length(value) FROM records
            WHERE shelf = ? AND key >= ? AND +expires_at > ? ORDER BY key LIMIT ?""",
            *(collection, start, self._clock.now(), _COUNTED_ROWS_PER_TURN),
        ):
            count += len(rows)
            size += sum(length - OVERHEAD_BYTES for _, length in rows)
            start = rows[-1][0] + "\1"
            await asyncio.sleep(0)
        return CollectionSize(count, size)

    async def collections(self) -> list[str]:
        await self._written()
        query = "SELECT DISTINCT shelf FROM records WHERE +expires_at > ? ORDER BY shelf"
        return [
            collection for (collection,) in self._database.synced_rows(query, self._clock.now())
        ]

    def values_now(self, keys: Sequence[tuple[str, str]]) -> dict[tuple[str, str], bytes | None]:
        """By collection and key, with what is staged, and with no wait."""
        values: dict[tuple[str, str], bytes | None] = {}
        query = """SELECT CAST(value AS BLOB) FROM records
            WHERE shelf = ? AND key = ? AND +expires_at > ?"""
        now = self._clock.now()
        for key in keys:
            rows = self._database.synced_rows(query, *key, now)
            values[key] = self._database.reader.record(*key, rows[0][0]) if rows else None
        for record in (*self.syncing, *self.staged):
            if (key := (record.collection, record.key)) in values:
                values[key] = record.value if record.expires_at > now else None
        return values

    def take_staged(self) -> list[Statement]:
        if not self.staged:
            return []
        staged = self.syncing = self.staged
        self.staged = []
        now, seal = self._clock.now(), self._database.cipher.seal
        self._sweep_by(min((r.expires_at for r in staged if r.expires_at > now), default=NEVER))
        put = "REPLACE INTO records VALUES (?, ?, ?, ?)"
        delete = "DELETE FROM records WHERE shelf = ? AND key = ?"
        return [
            (put, (r.collection, r.key, r.expires_at, seal(r.value)))
            if r.expires_at > now
            else (delete, (r.collection, r.key))
            for r in staged
        ]

    async def stop(self) -> None:
        self._is_stopped = True
        if self._timer:
            self._timer.cancel()
        if self._sweeping:
            await asyncio.wait([self._sweeping])

    async def _written(self, collection: str | None = None) -> None:
        """Wait until the records that were put in the collection, or in any, can be read."""

        def holds_some(records: list[Record]) -> bool:
            return any(collection in (None, record.collection) for record in records)

        if (is_staged := holds_some(self.staged)) or holds_some(self.syncing):
            await self._commit.until_synced(staged=is_staged)

    async def _delete_some(self, condition: str, *parameters: object) -> bool:
        """Delete one turn's share of the rows, and say whether there may be more."""

        def delete(connection: sqlite3.Connection) -> bool:
            rows = self._database.rows(
                f"SELECT rowid, length(value) FROM records WHERE {condition} LIMIT ?",
                *(*parameters, _DELETED_ROWS_PER_TURN),
            )
            room = _DELETED_BYTES_PER_TURN
            for rowid, size in rows:
                if room <= 0:
                    return True
                connection.execute("DELETE FROM records WHERE rowid = ?", (rowid,))
                room -= size
            return len(rows) == _DELETED_ROWS_PER_TURN

        return await self._database.write(delete)

    def _first_expiry(self) -> Millis:
        return self._database.synced_rows("SELECT min(expires_at) FROM records")[0][0] or NEVER

    def _sweep_by(self, expiry: Millis) -> None:
        when = expiry + SECOND  # late, so that one sweep finds many
        is_sooner = self._timer is None or when < self._timer.when
        if expiry < NEVER and is_sooner and not self._is_stopped:
            if self._timer:
                self._timer.cancel()
            self._timer = self._clock.call_at(when, self._start_sweep)

    def _start_sweep(self) -> None:
        self._timer = None
        if not self._sweeping:  # one that is under way sets the timer when it ends
            self._sweeping = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        expiry = self._clock.now()  # if the disk fails, try again in a second
        try:
            with suppress(StoreUnavailable):
                await self._delete_some("expires_at <= ?", expiry)
                expiry = min([self._first_expiry(), *(each.expires_at for each in self.syncing)])
        finally:
            self._sweeping = None
        self._sweep_by(expiry)
