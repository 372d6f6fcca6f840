"""The processes under test: one node on the embedded store, or several on a PostgreSQL."""

import asyncio
import signal
import struct
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.process import Launch, Server
from tests.postgres_server import PostgresServer
from tests.support.ports import free_port

POSTGRES_NODES = 3

# On PostgreSQL the time comes from the database. With pg_catalog last in the search path, this
# function stands in front of the built-in one.
SHIFTED_DATABASE_CLOCK = """
CREATE TABLE proof_clock AS SELECT interval '0' AS behind;
CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql
    AS 'SELECT pg_catalog.clock_timestamp() - behind FROM proof_clock'
"""


@dataclass
class Cluster:
    disk: Path
    """The folder that the store is in. Logs are elsewhere."""
    clock_file: Path
    nodes: list[Server]
    database: PostgresServer | None = None
    spare_port: int = 0
    """The second host of the nodes' URL, where a standby may be started."""

    def new_database(self, **options: Any) -> PostgresServer:
        return PostgresServer(folder=self.disk, search_path="public,pg_catalog", **options)

    def close_database(self) -> None:
        if self.database:
            self.database.close()

    def set_clock_back(self, seconds: float) -> None:
        with self.clock_file.open("r+b") as file:
            [behind] = struct.unpack("q", file.read())
            file.seek(0)
            file.write(struct.pack("q", behind + int(seconds * 1e9)))
        if self.database:
            self.database.sql(f"UPDATE proof_clock SET behind = behind + interval '{seconds} s'")


@asynccontextmanager
async def running_cluster(store: str, folder: Path, disk: Path) -> AsyncIterator[Cluster]:
    cluster = Cluster(disk, folder / "clock", [])
    cluster.clock_file.write_bytes(struct.pack("q", 0))
    async with AsyncExitStack() as stack:
        options = ["--data-dir", str(disk / "data")]
        if store == "postgres":
            cluster.database = database = cluster.new_database()
            stack.callback(cluster.close_database)
            database.start()
            database.sql(SHIFTED_DATABASE_CLOCK)
            cluster.spare_port = free_port()
            url = database.url_of_ports(database.port, cluster.spare_port)
            options = ["--store", url, "--key-file", str(folder / "key")]
        launcher = [sys.executable, "-P", str(Path(__file__).with_name("shifted_clock.py"))]
        for number in range(POSTGRES_NODES if cluster.database else 1):
            home, port = folder / f"node-{number}", free_port()
            home.mkdir()
            command = [*launcher, str(cluster.clock_file), "serve", "--port", str(port), *options]
            cluster.nodes.append(Server(Launch(command), home, port))
            stack.push_async_callback(cluster.nodes[-1].stop, signal.SIGKILL)
        await asyncio.gather(*(node.start() for node in cluster.nodes))
        yield cluster
