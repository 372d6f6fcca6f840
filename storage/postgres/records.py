"""Collections of records, in one table."""

from collections.abc import Sequence

from fanq.core.runtime.clock import Clock
from fanq.core.runtime.records import LAST_KEY, CollectionSize, Record
from fanq.storage.cipher import OVERHEAD_BYTES
from fanq.storage.damaged_rows import RowReader, StoredRecord
from fanq.storage.postgres import sql
from fanq.storage.postgres.batches import MESSAGE_WEIGHT
from fanq.storage.postgres.database import Connection, PostgresDatabase

_DELETED_PER_STEP = 2000


class PostgresRecords:
    def __init__(self, database: PostgresDatabase, reader: RowReader, clock: Clock) -> None:
        self._database = database
        self._reader = reader
        self._clock = clock

    async def put(self, records: Sequence[Record], *, expendable: bool = False) -> None:
        weight = sum(MESSAGE_WEIGHT + len(record.value) for record in records)
        await self._database.submit(self._put, records, weight)

    async def get(self, collection: str, key: str) -> Record | None:
        found = await self.scan(collection, key, key + "\0", limit=1)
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
        statement = sql.records.scan_reverse if reverse else sql.records.scan

        async def fetch(start: str, stop: str, limit: int) -> list[StoredRecord]:
            span = collection.encode(), start.encode(), stop.encode()
            rows = await self._database.fetch(statement, *span, self._clock.now(), limit)
            return [(key.decode(), data, expires_at) for key, data, expires_at in rows]

        return await self._reader.scan(fetch, collection, start, stop, limit, reverse)

    async def delete(self, collection: str, start: str = "", stop: str = LAST_KEY) -> None:
        position = start.encode()
        while last := await self._database.fetch(
            sql.records.delete, collection.encode(), position, stop.encode(), _DELETED_PER_STEP
        ):
            [(position,)] = last

    async def size(self, collection: str) -> CollectionSize:
        now = self._clock.now()
        [(count, stored)] = await self._database.fetch(sql.records.size, collection.encode(), now)
        return CollectionSize(count, stored - count * OVERHEAD_BYTES)

    async def collections(self) -> list[str]:
        rows = await self._database.fetch(sql.records.collections, self._clock.now())
        return [collection.decode() for (collection,) in rows]

    async def values_now(
        self, connection: Connection, keys: Sequence[tuple[str, str]]
    ) -> dict[tuple[str, str], bytes | None]:
        """Read records as part of another step, by collection and key."""
        values: dict[tuple[str, str], bytes | None] = dict.fromkeys(keys)
        if keys:
            columns = [[key[column].encode() for key in values] for column in (0, 1)]
            for *names, data in await connection.fetch(
                sql.records.read, *columns, self._clock.now()
            ):
                key = names[0].decode(), names[1].decode()
                values[key] = self._reader.record(*key, data)
        return values

    async def write(self, connection: Connection, records: Sequence[Record]) -> None:
        """Store records as part of another step."""
        final = {(record.collection, record.key): record for record in records}
        rows = [
            (
                collection.encode(),
                key.encode(),
                record.expires_at,
                self._reader.cipher.seal(record.value),
            )
            for (collection, key), record in final.items()
        ]
        if rows:
            await connection.execute(sql.records.write, *zip(*rows, strict=True))

    async def _put(self, connection: Connection, calls: list[Sequence[Record]]) -> list[None]:
        await self.write(connection, [record for records in calls for record in records])
        return [None] * len(calls)
