"""Nodes' times on a real database, with its clock and their uptime moved by the test."""

import re
import time

import asyncpg
import pytest

from fanq import Broker
from fanq.core.runtime.clock import HOUR, SECOND, Clock
from fanq.core.runtime.steady_time import MILLI
from fanq.storage import machine
from fanq.storage.postgres.database_time import DatabaseTime

START = 1_800_000_000_000
STILL_CLOCK = f"""
SET fanq.checks_format = on;
UPDATE clock SET skew = 0, latest = 0;
CREATE TABLE test_clock AS SELECT {START}::bigint AS millis;
CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql
    AS 'SELECT to_timestamp(millis / 1000.0) FROM test_clock'
"""


class Cluster:
    def __init__(self, connection):
        self.connection, self.uptime, self.running = connection, 10**12, []

    async def step_clock(self, millis):
        await self.connection.execute("UPDATE test_clock SET millis = millis + $1", millis)

    async def run(self, seconds):
        """Each running node has a heartbeat a second, at a moment of its own."""
        for _ in range(seconds):
            for node in self.running or [None]:
                millis = SECOND // max(1, len(self.running))
                self.uptime += millis * MILLI
                await self.step_clock(millis)
                if node:
                    await node.heartbeat(self.connection)

    async def start(self):
        node = DatabaseTime(Clock(lambda: 0))
        if await node.cannot_join_yet(self.connection):
            await self.run(1)
        await node.heartbeat(self.connection)
        self.running.append(node)
        return node

    def spread(self):
        times = [node.now() for node in self.running]
        return max(times) - min(times)


@pytest.fixture
def url(postgres_url, tmp_path):
    with Broker(memory=False, store=postgres_url, key_file=tmp_path / "key"):
        pass  # which makes the tables
    return re.sub(r"search_path=\w+", r"\g<0>,pg_catalog", postgres_url)


@pytest.fixture
async def cluster(url, monkeypatch):
    cluster = Cluster(await asyncpg.connect(url))
    await cluster.connection.execute(STILL_CLOCK)
    monkeypatch.setattr(machine, "uptime", lambda: cluster.uptime)
    monkeypatch.setattr(time, "time_ns", lambda: cluster.uptime)
    await cluster.start()
    await cluster.start()
    await cluster.run(2)
    yield cluster
    await cluster.connection.close()


async def test_nodes_that_all_restart_while_the_clock_is_behind_start_at_one_time(cluster):
    await cluster.step_clock(-HOUR)
    await cluster.run(3)
    cluster.running.clear()
    await cluster.run(3)

    await cluster.start()
    cluster.uptime += 900 * MILLI
    await cluster.step_clock(900)
    await cluster.start()

    assert cluster.spread() <= 10


async def test_a_node_that_starts_before_the_others_have_met_a_step_back_takes_their_time(cluster):
    cluster.uptime += 400 * MILLI
    await cluster.step_clock(400 - 30 * SECOND)

    await cluster.start()

    assert cluster.spread() <= 10


@pytest.mark.parametrize("step", [200, 900, -500])
async def test_a_small_step_of_a_clock_that_is_behind_moves_no_node_ahead(cluster, step):
    await cluster.step_clock(-HOUR)
    await cluster.run(3)
    before = cluster.running[0].now()

    await cluster.step_clock(step)
    await cluster.run(3)

    assert [node.now() - before for node in cluster.running] == pytest.approx([2970] * 2, abs=10)


async def test_a_node_that_was_frozen_during_a_step_back_takes_the_others_time(cluster):
    awake, frozen = cluster.running[0], cluster.running.pop()
    await cluster.step_clock(-HOUR)
    await cluster.run(90)
    before = awake.now()

    cluster.running.append(frozen)
    await cluster.run(3)

    assert awake.now() - before == pytest.approx(2970, abs=10)
    assert cluster.spread() <= 10


async def test_nodes_that_wait_out_a_step_ahead_keep_one_time(cluster):
    await cluster.step_clock(10 * SECOND)
    await cluster.run(2)
    cluster.running[0]._offset -= 200 * MILLI

    await cluster.run(3)

    assert cluster.spread() <= 10
