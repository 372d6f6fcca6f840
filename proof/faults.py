"""What is done to the cluster. Each fault returns once its cause is gone again."""

import asyncio
import random
import resource
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proof.caller import ProofError, Shared
from proof.cluster import Cluster
from proof.torn_tail import tear_postgres_log, tear_sqlite_log

PATIENCE = 45


async def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise ProofError(f"waited {PATIENCE} s in vain for {what}")
        await asyncio.sleep(0.005)


@dataclass
class Nemesis:
    cluster: Cluster
    shared: Shared
    chance: random.Random

    async def kill(self) -> None:
        """kill -9 a node; one time in five, again while it is starting."""
        node = self.chance.choice(self.cluster.nodes)
        await node.stop(signal.SIGKILL)
        if self.chance.random() < 0.2:
            node.spawn()
            await asyncio.sleep(self.chance.uniform(0.5, 1) * node.start_seconds)
            await node.stop(signal.SIGKILL)
        await node.start()

    async def stop_database(self) -> None:
        assert self.cluster.database
        await asyncio.to_thread(self.cluster.database.stop, immediate=True)
        await self._until_calls_fail()
        await asyncio.to_thread(self.cluster.database.start)

    async def drop_connections(self) -> None:
        assert self.cluster.database
        if not await asyncio.to_thread(self.cluster.database.drop_connections):
            raise ProofError("there was no database connection to drop")

    async def full_disk(self) -> None:
        """Writes past some offset in any file fail, through RLIMIT_FSIZE. It needs no privilege."""
        if database := self.cluster.database:
            assert database.process
            postmaster = database.process.pid
            children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text()
            writers = [postmaster, *map(int, children.split())]
        else:
            writers = [self.cluster.nodes[0].process.pid]
        _limit_file_size(writers, self.chance.randrange(100_000, 500_000))
        await self._until_calls_fail()
        _limit_file_size(writers, resource.RLIM_INFINITY)
        await self._restart_database()

    async def no_space(self) -> None:
        """A real ENOSPC. The store must be on a small file system of its own."""
        ballast = self.cluster.disk / "ballast"
        with ballast.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**20))
        await self._until_calls_fail()
        ballast.unlink()
        await self._restart_database()

    async def torn_tail(self) -> None:
        if database := self.cluster.database:
            [position] = database.sql("SELECT redo_lsn FROM pg_control_checkpoint()")
            await asyncio.to_thread(database.stop, immediate=True)
            tear_postgres_log(database.data, position, self.chance)
            await asyncio.to_thread(database.start)
        else:
            [node] = self.cluster.nodes
            await node.stop(signal.SIGKILL)
            [log] = self.cluster.disk.glob("data/*-wal")
            tear_sqlite_log(log, self.chance)
            await node.start()

    async def clock_back(self) -> None:
        """Every wall clock loses an hour, and a little later a node restarts on it."""
        self.cluster.set_clock_back(3600)
        goal = self.shared.acknowledged + 100
        await until(lambda: self.shared.acknowledged >= goal, "service after the clock stepped")
        await self.kill()

    async def _until_calls_fail(self) -> None:
        goal = self.shared.server_errors + 20
        await until(lambda: self.shared.server_errors >= goal, "5xx replies")

    async def _restart_database(self) -> None:
        """PostgreSQL shuts down when it cannot write its log. Nodes must carry on by themselves."""
        if database := self.cluster.database:
            await asyncio.to_thread(database.stop, immediate=True)
            await asyncio.to_thread(database.start)


def _limit_file_size(processes: list[int], limit: int) -> None:
    for pid in processes:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))


FAULTS: dict[str, Callable[[Nemesis], Awaitable[None]]] = {
    "kill": Nemesis.kill,
    "stop-database": Nemesis.stop_database,
    "drop-connections": Nemesis.drop_connections,
    "full-disk": Nemesis.full_disk,
    "no-space": Nemesis.no_space,
    "torn-tail": Nemesis.torn_tail,
    "clock-back": Nemesis.clock_back,
}
ONLY_ON_POSTGRES = {"stop-database", "drop-connections"}
