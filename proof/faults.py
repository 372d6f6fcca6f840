"""What is done to the cluster. Each fault returns once its cause is gone again."""

import asyncio
import random
import resource
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proof.caller import ProofError, Shared
from proof.cluster import Cluster
from proof.torn_tail import stop_and_tear_postgres_log, tear_sqlite_log
from tests.postgres_server import PostgresServer

PATIENCE = 45
RESUMED = 500
"""Messages acknowledged after a fault, by which service counts as having resumed."""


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

    async def failover(self) -> None:
        """A new standby becomes synchronous, the primary dies for good, and the standby leads."""
        cluster, primary = self.cluster, self.cluster.database
        assert primary
        standby = cluster.new_database(port=cluster.spare_port, standby_of=primary)
        cluster.database, cluster.spare_port = standby, primary.port
        try:
            await asyncio.to_thread(standby.start)
            await asyncio.to_thread(primary.require_standbys, "*")
            # Once any commit has waited for the standby, it has all the earlier ones too.
            await asyncio.to_thread(primary.sql, "UPDATE proof_clock SET behind = behind")
            await self._until_resumed("service with a synchronous standby")
        finally:
            await asyncio.to_thread(primary.close)
        await self._until_calls_fail()
        await asyncio.to_thread(standby.promote)
        await asyncio.to_thread(standby.sql, "CHECKPOINT")  # `torn_tail` needs one

    async def drop_connections(self) -> None:
        assert self.cluster.database
        if not await asyncio.to_thread(self.cluster.database.drop_connections):
            raise ProofError("there was no database connection to drop")

    async def full_disk(self) -> None:
        """Writes past some offset in any file fail, through RLIMIT_FSIZE. It needs no privilege."""
        limit = self.chance.randrange(100_000, 500_000)
        if database := self.cluster.database:
            await asyncio.to_thread(_limit_database_files, database, limit)
            await self._until_calls_fail()
            await self._restart_database()
        else:
            pid = self.cluster.nodes[0].process.pid
            _, most = before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, most))
            await self._until_calls_fail()
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)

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
            await asyncio.to_thread(stop_and_tear_postgres_log, database, self.chance)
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
        await self._until_resumed("service after the clock stepped")
        await self.kill()

    async def _until_resumed(self, what: str) -> None:
        goal = self.shared.acknowledged + RESUMED
        await until(lambda: self.shared.acknowledged >= goal, what)

    async def _until_calls_fail(self) -> None:
        goal = self.shared.server_errors + 20
        await until(lambda: self.shared.server_errors >= goal, "5xx replies")

    async def _restart_database(self) -> None:
        """PostgreSQL shuts down when it cannot write its log. Nodes must carry on by themselves."""
        if database := self.cluster.database:
            await asyncio.to_thread(database.stop, immediate=True)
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


FAULTS: dict[str, Callable[[Nemesis], Awaitable[None]]] = {
    "kill": Nemesis.kill,
    "stop-database": Nemesis.stop_database,
    "failover": Nemesis.failover,
    "drop-connections": Nemesis.drop_connections,
    "full-disk": Nemesis.full_disk,
    "no-space": Nemesis.no_space,
    "torn-tail": Nemesis.torn_tail,
    "clock-back": Nemesis.clock_back,
}
ONLY_ON_POSTGRES = {"stop-database", "failover", "drop-connections"}
