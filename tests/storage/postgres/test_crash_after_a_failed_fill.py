import asyncio

import asyncpg
import pytest

from fanq import Broker
from fanq.storage.postgres import reserve, sql
from harness.postgres_server import PostgresServer


class FullDisk:
    """A connection on which the reserve does not fit, while another session commits."""

    def __init__(self, connection, other):
        self._connection, self._other = connection, other

    def __getattr__(self, name):
        return getattr(self._connection, name)

    async def execute(self, statement, *arguments):
        if statement == sql.room.fill_reserve:
            await self._other.execute("CREATE TABLE another_commit ()")
            raise asyncpg.DiskFullError("No space left on device")
        return await self._connection.execute(statement, *arguments)


@pytest.fixture
def server():
    with PostgresServer(fsync=False, wal_writer_delay="10s", autovacuum="off") as server:
        yield server


def test_postgresql_recovers_from_a_crash_just_after_the_reserve_did_not_fit(server, tmp_path):
    url = server.new_url()
    with Broker(memory=False, store=url, key_file=tmp_path / "key"):
        pass  # which makes the tables

    async def fail_and_crash():
        connection, other = await asyncpg.connect(url), await asyncpg.connect(url)
        fits = await reserve.fill(FullDisk(connection, other), 8192, spare=0)
        server.stop(immediate=True)
        connection.terminate()
        other.terminate()
        return fits

    assert not asyncio.run(fail_and_crash())
    server.start()

    with Broker(memory=False, store=url, key_file=tmp_path / "key") as broker:
        assert broker.client("sqs").create_queue(QueueName="orders")["QueueUrl"]
