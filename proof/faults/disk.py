"""Faults of the disk: no room, slow or failing syncs, and a write that was cut short."""

import asyncio
import errno
import resource
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count, islice
from pathlib import Path

from harness.postgres_server import PostgresServer
from harness.slow_disk import ORDINARY_SYNC_MS, SlowDisk
from proof.caller import LONG_SERIALS, Caller, ProofError
from proof.faults.nemesis import PATIENCE, Nemesis
from proof.faults.processes import kill
from proof.faults.torn_tail import stop_and_tear_postgres_log, tear_sqlite_log
from proof.steps import consume, messages_left

FLOOD = "flood"
"""The queue whose backlog fills the disk."""
_long_serials = count(LONG_SERIALS)


async def full_disk(nemesis: Nemesis) -> None:
    """Writes past some offset in any file fail, through RLIMIT_FSIZE. It needs no privilege."""
    limit = nemesis.chance.randrange(100_000, 500_000)
    if database := nemesis.cluster.database:
        await asyncio.to_thread(_limit_database_files, database, limit)
        await nemesis.until_calls_fail()
        await _restart_database(nemesis)
    else:
        pid = nemesis.cluster.nodes[0].process.pid
        _, most = before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, most))
        await nemesis.until_calls_fail()
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


async def no_space(nemesis: Nemesis) -> None:
    """A real ENOSPC. The store must be on a small file system of its own."""
    ballast = nemesis.cluster.disk / "ballast"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(2**20))
    await nemesis.until_calls_fail()
    ballast.unlink()
    await _restart_database(nemesis)


async def backlog(nemesis: Nemesis) -> None:
    """Messages fill the small file system. After a restart, consumers alone have to free it."""
    shared, caller = nemesis.shared, Caller(nemesis.shared, FLOOD)
    await _move_postgres_log_away(nemesis)
    failures_in_a_row = 0
    while failures_in_a_row < 5:
        serials = list(islice(_long_serials, 10))
        if await caller.send(FLOOD, serials):
            shared.acknowledged += len(serials)
            failures_in_a_row = 0
        else:
            failures_in_a_row += 1
    usage = shutil.disk_usage(nemesis.cluster.disk)
    if usage.used < usage.total / 2:
        raise ProofError(f"sends failed with {usage.free:,} bytes of the disk free")
    await kill(nemesis)
    try:
        async with asyncio.timeout(2 * PATIENCE):
            await asyncio.gather(*(_drain(Caller(shared, f"{FLOOD} {n}")) for n in range(8)))
    except TimeoutError:
        raise ProofError("the backlog that filled the disk cannot be consumed") from None


async def _drain(caller: Caller) -> None:
    while await messages_left(FLOOD, caller):
        await consume(FLOOD, caller, abandon=0)


async def _move_postgres_log_away(nemesis: Nemesis) -> None:
    """PostgreSQL stops if its write-ahead log has no room, and then no consumer can help."""
    database = nemesis.cluster.database
    if database and not (database.data / "pg_wal").is_symlink():
        await asyncio.to_thread(database.stop, immediate=True)
        database.move_wal_to(nemesis.cluster.folder)
        await asyncio.to_thread(database.start)
        await nemesis.until_every_node_serves()


async def slow_disk(nemesis: Nemesis) -> None:
    """A kill while syncs are slow. It mostly falls within one, with later changes behind it."""
    async with _slow_syncs(nemesis):
        await kill(nemesis)
        await nemesis.until_resumed("service on a slow disk")


async def failed_sync(nemesis: Nemesis) -> None:
    """Slow syncs end in EIO, so changes that were made meanwhile have to be undone too."""
    async with _slow_syncs(nemesis) as disk:
        disk.set(disk.sync_ms, errno.EIO)
        await nemesis.until_calls_fail()


@asynccontextmanager
async def _slow_syncs(nemesis: Nemesis) -> AsyncIterator[SlowDisk]:
    disk = nemesis.cluster.slow_disk
    assert disk
    before = disk.sync_ms
    disk.set(max(before, ORDINARY_SYNC_MS))
    await nemesis.until_resumed("service on a slow disk")
    await asyncio.sleep(nemesis.chance.uniform(0.1, 0.3))  # for the broker to notice
    yield disk
    disk.set(before)


async def torn_tail(nemesis: Nemesis) -> None:
    if database := nemesis.cluster.database:
        await asyncio.to_thread(stop_and_tear_postgres_log, database, nemesis.chance)
        await asyncio.to_thread(database.start)
    else:
        [node] = nemesis.cluster.nodes
        await node.stop(signal.SIGKILL)
        [log] = nemesis.cluster.disk.glob("data/*-wal")
        tear_sqlite_log(log, nemesis.chance)
        await node.start()


async def _restart_database(nemesis: Nemesis) -> None:
    """PostgreSQL shuts down when it cannot write its log. Nodes must carry on by themselves."""
    if database := nemesis.cluster.database:
        await asyncio.to_thread(database.stop, immediate=True)
        try:
            await asyncio.to_thread(database.start)
        except RuntimeError as error:
            # After this failure of PostgreSQL's recovery, an operator is told to start it again.
            if "File exists" not in str(error):
                raise
            await asyncio.to_thread(database.start)


def _limit_database_files(database: PostgresServer, limit: int) -> None:
    """A limit is set by the process's own user, who under root is not us."""
    assert database.process
    postmaster, owner = database.process.pid, database.data.stat()
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    for pid in (str(postmaster), *children):
        command = ["prlimit", "--pid", pid, f"--fsize={limit}:"]
        # Unchecked, since the first write to fail ends the other processes.
        subprocess.run(command, user=owner.st_uid, group=owner.st_gid, stderr=subprocess.DEVNULL)
