"""The table `fanq_reserve`, which only takes up space, so that a full disk has some to give back.

It is unlogged. PostgreSQL stops if a checkpoint begins while the disk is full to the last byte, and
needs free space to start again. It deletes the rows of unlogged tables before it replays its log,
and so finds that space. For that reason a part of the reserve is kept even when it is released.
"""

from contextlib import suppress

import asyncpg

from fanq.storage.options import MIB
from fanq.storage.postgres import sql
from fanq.storage.postgres.database import Connection

MOST_BYTES = 32 * MIB
_PARTS = 8
"""One of so many is kept when the reserve is released."""


async def wanted_bytes(connection: Connection) -> int:
    """A small store needs little to drain, and should take little."""
    return min(MOST_BYTES, int(await connection.fetchval(sql.room.store_bytes)))


async def held_bytes(connection: Connection) -> int:
    return int(await connection.fetchval(sql.room.reserve_bytes) or 0)


async def is_released(connection: Connection) -> bool:
    return bool(
        await held_bytes(connection) and await connection.fetchval(sql.room.reserve_is_released)
    )


async def release(connection: Connection) -> None:
    if await is_released(connection):
        return
    await connection.execute(sql.room.create_reserve)
    try:
        await connection.execute(sql.room.truncate_reserve)
    except asyncpg.DiskFullError:  # it adds a row to PostgreSQL's catalog. This is slower.
        await connection.execute(sql.room.delete_reserve)
        await connection.execute(sql.room.vacuum_reserve)
    await _mark_released(connection)


async def fill(connection: Connection, size: int, *, spare: int) -> bool:
    """Only if `spare` bytes more fit beside it. Otherwise the reserve stays as it was."""
    await connection.execute(sql.room.create_reserve)
    if fits := await _write(connection, [size + spare, size] if spare else [size], released=False):
        # This makes the files that a later vacuum could not make on a full disk.
        await connection.execute(sql.room.vacuum_reserve)
    return fits


async def restore(connection: Connection) -> None:
    """After a crash or a failover, before producers can take the space that it had."""
    if await connection.fetchval(sql.room.reserve_bytes) != 0:
        return
    with suppress(asyncpg.DiskFullError, asyncpg.InsufficientPrivilegeError):
        async with connection.transaction():
            await connection.execute(sql.room.lock_reserve)
            if await held_bytes(connection):  # filled by another connection meanwhile
                return
            size = await wanted_bytes(connection)
            if not await _write(connection, [size + size // _PARTS, size], released=False):
                await _mark_released(connection)
        await connection.execute(sql.room.vacuum_reserve)


async def _mark_released(connection: Connection) -> None:
    kept = await wanted_bytes(connection) // _PARTS
    if not await _write(connection, [2 * kept, kept], released=True):
        await connection.execute(sql.room.fill_reserve, 0, True)


async def _write(connection: Connection, sizes: list[int], *, released: bool) -> bool:
    """Fill it to each size in turn. False if one does not fit, which leaves no file behind."""
    with suppress(asyncpg.DiskFullError):
        async with connection.transaction():
            for size in sizes:
                await connection.execute(sql.room.truncate_reserve)
                await connection.execute(sql.room.fill_reserve, size, released)
        return True
    if not connection.is_in_transaction():  # an outer transaction's commit syncs the rollback
        await connection.execute(sql.room.flush_rollback)
    return False
