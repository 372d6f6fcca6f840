"""Dedup entries, kept encrypted under a keyed digest of their key."""

from collections.abc import Iterable, Sequence
from hashlib import blake2s
from typing import TypeAlias

from msgspec import msgpack

from fanq.core.runtime.clock import Clock
from fanq.queues.dedup import DedupEntry
from fanq.storage.damaged_rows import RowReader
from fanq.storage.postgres import sql
from fanq.storage.postgres.batches import MESSAGE_WEIGHT
from fanq.storage.postgres.database import Connection, PostgresDatabase

DedupKey: TypeAlias = tuple[int, str]
"""A dedup entry's owner and key."""

_PAGE = 2000


class DedupRows:
    def __init__(self, database: PostgresDatabase, reader: RowReader, clock: Clock) -> None:
        self._database = database
        self._reader = reader
        self._cipher = reader.cipher
        self._clock = clock
        self._hasher = blake2s(key=self._cipher.secret("digests of marks"), digest_size=16)

    async def put_dedups(self, dedups: Sequence[DedupEntry]) -> None:
        await self._database.submit(self._put, dedups, MESSAGE_WEIGHT * len(dedups))

    async def get_dedup(self, owner: int, key: str) -> DedupEntry | None:
        return await self._database.submit(self._get, (owner, key))

    async def of(self, owner: int) -> list[DedupEntry]:
        dedups: list[DedupEntry] = []
        after = b""
        while rows := await self._database.fetch(sql.dedup.page, owner, after, _PAGE):
            dedups += self._alive(data for _, data in rows)
            after = rows[-1]["digest"]
        return sorted(dedups, key=lambda dedup: (dedup.expires_at, dedup.sequence))

    async def read(
        self, connection: Connection, names: Sequence[DedupKey]
    ) -> dict[DedupKey, DedupEntry]:
        """Those of the dedup entries that are alive."""
        if not names:
            return {}
        owners = [owner for owner, _ in names]
        rows = await connection.fetch(sql.dedup.read, owners, [self._digest(k) for _, k in names])
        return {(dedup.owner, dedup.key): dedup for dedup in self._alive(data for (data,) in rows)}

    async def write(self, connection: Connection, dedups: Sequence[DedupEntry]) -> None:
        final = {(dedup.owner, dedup.key): dedup for dedup in dedups}
        rows = [
            (owner, self._digest(key), dedup.expires_at, self._cipher.seal(msgpack.encode(dedup)))
            for (owner, key), dedup in final.items()
        ]
        if rows:
            await connection.execute(sql.dedup.write, *zip(*rows, strict=True))

    def _digest(self, key: str) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(key.encode())
        return hasher.digest()

    def _alive(self, sealed: Iterable[bytes]) -> list[DedupEntry]:
        now = self._clock.now()
        return [dedup for dedup in self._reader.dedups(sealed) if dedup.expires_at > now]

    async def _put(self, connection: Connection, calls: list[Sequence[DedupEntry]]) -> list[None]:
        await self.write(connection, [dedup for dedups in calls for dedup in dedups])
        return [None] * len(calls)

    async def _get(self, connection: Connection, names: list[DedupKey]) -> list[DedupEntry | None]:
        alive = await self.read(connection, names)
        return [alive.get(name) for name in names]
