"""A real broker whose machine, and database, show the wrong time."""

import asyncio
import re
import time
from contextlib import ExitStack

import asyncpg
import pytest

from fanq import Broker
from fanq.broker.runtime import system_time
from fanq.core.runtime import steady_time
from fanq.core.runtime.records import Record
from fanq.storage import machine
from fanq.storage.embedded import timekeeper
from fanq.storage.postgres import session
from tests.support.sqs import until

DAY = 86_400
SHIFTED_CLOCK = """
CREATE TABLE test_clock AS SELECT interval '0' AS ahead;
CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql
    AS 'SELECT pg_catalog.clock_timestamp() + ahead FROM test_clock'
"""


class World:
    def __init__(self, settings, sql, monkeypatch):
        self.settings, self.sql = settings, sql
        self.error = self.slept = 0
        wall, uptime = time.time_ns, machine.uptime
        for module in (time, system_time):
            monkeypatch.setattr(
                module, "time_ns", lambda: wall() + (self.error + self.slept) * 10**9
            )
        monkeypatch.setattr(machine, "uptime", lambda: uptime() + self.slept * 10**9)
        monkeypatch.setattr(machine, "boot_id", lambda: "one boot")
        monkeypatch.setattr(session, "HEARTBEAT_SECONDS", 0.02)
        monkeypatch.setattr(timekeeper, "CHECK_SECONDS", 0.02)

    def start(self):
        return Broker(**self.settings)

    def set_clock(self, *, error=0, slept=0):
        self.error, self.slept = error, slept
        self.sql(f"UPDATE test_clock SET ahead = interval '{error + slept} s'")


@pytest.fixture(params=["sqlite", "postgres"])
def world(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        return World({"memory": False, "data_dir": tmp_path}, lambda _: None, monkeypatch)
    url = request.getfixturevalue("postgres_url")
    # The schema's own clock_timestamp() then stands in front of the built-in one.
    url = re.sub(r"search_path=\w+", r"\g<0>,pg_catalog", url)

    async def execute(statement):
        connection = await asyncpg.connect(url)
        await connection.execute(statement)
        await connection.close()

    asyncio.run(execute(SHIFTED_CLOCK))
    settings = {"memory": False, "store": url, "key_file": tmp_path / "key"}
    return World(settings, lambda statement: asyncio.run(execute(statement)), monkeypatch)


def until_doubted(broker, doubted=True):
    steady = steady_time.SteadyTime.of(broker.node.clock)
    until(lambda: (steady._step is not None) == doubted)


def skew(broker):
    return round((broker.clock.now().timestamp() - time.time()) / 60)


def send(broker, body, name="jobs.fifo"):
    fields = {"MessageGroupId": body, "MessageDeduplicationId": body}
    return broker.client("sqs").send_message(QueueUrl=name, MessageBody=body, **fields)["MessageId"]


def receive(broker):
    reply = broker.client("sqs").receive_message(
        QueueUrl="jobs.fifo", MaxNumberOfMessages=10, VisibilityTimeout=600
    )
    return sorted(message["Body"] for message in reply.get("Messages", []))


def fill(broker):
    broker.client("sqs").create_queue(QueueName="jobs.fifo", Attributes={"FifoQueue": "true"})
    send(broker, "leased")
    assert receive(broker) == ["leased"]
    record = Record("archive", "entry", b"", broker.node.clock.now() + DAY * 1000)
    broker.run(broker.node.store.records.put([record]))
    return send(broker, "waiting")


def has_record(broker):
    return broker.run(broker.node.store.records.get("archive", "entry")) is not None


@pytest.mark.parametrize("restart", [False, True], ids=["running", "started meanwhile"])
def test_a_clock_that_is_briefly_ahead_destroys_nothing_and_leaves_no_skew(world, restart):
    with ExitStack() as running:
        broker = running.enter_context(world.start())
        first_id = fill(broker)
        if restart:
            running.close()
        world.set_clock(error=5 * DAY)
        if restart:
            broker = running.enter_context(world.start())
        until_doubted(broker)
        assert (skew(broker), has_record(broker)) == (0, True)
        assert send(broker, "waiting") == first_id
        send(broker, "meanwhile")
        world.set_clock(error=0)
        until_doubted(broker, False)
    with world.start() as broker:
        assert (skew(broker), has_record(broker)) == (0, True)
        assert send(broker, "waiting") == first_id
        assert receive(broker) == ["meanwhile", "waiting"]


def test_a_step_that_lasts_expires_what_is_old_and_spares_what_came_meanwhile(world, monkeypatch):
    with world.start() as broker:
        fill(broker)
        world.set_clock(error=5 * DAY)
        until_doubted(broker)
        send(broker, "meanwhile")
        monkeypatch.setattr(steady_time, "LONGEST_WAIT", 0)
        until(lambda: skew(broker) == 5 * 24 * 60)
    with world.start() as broker:
        assert (receive(broker), has_record(broker)) == (["meanwhile"], False)


def test_real_sleep_counts_at_once(world):
    with world.start() as broker:
        fill(broker)
        world.set_clock(slept=3600)
        assert skew(broker) == 60
        assert receive(broker) == ["leased", "waiting"]


@pytest.mark.parametrize("world", ["postgres"], indirect=True)
def test_a_new_machine_that_joins_during_an_error_takes_the_others_time(world, monkeypatch):
    with world.start() as first:
        fill(first)
        world.set_clock(error=5 * DAY)
        until_doubted(first)
        monkeypatch.setattr(machine, "boot_id", lambda: "another boot")
        with world.start() as second:
            assert (skew(first), skew(second), receive(second)) == (0, 0, ["waiting"])


@pytest.mark.parametrize("world", ["postgres"], indirect=True)
def test_nodes_that_run_slow_after_a_step_back_keep_one_time(world):
    with world.start() as first, world.start() as second:
        leader, follower = (steady_time.SteadyTime.of(each.node.clock) for each in (first, second))
        world.set_clock(error=-3600)
        until(lambda: leader._is_ahead and follower._is_ahead)

        async def fall_behind():
            follower._offset -= 200 * steady_time.MILLI

        second.run(fall_behind())

        until(lambda: abs(leader._offset - follower._offset) < 20 * steady_time.MILLI)
