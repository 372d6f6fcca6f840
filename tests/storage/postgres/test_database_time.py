import time

import pytest

from fanq.core.runtime.clock import HOUR, Clock
from fanq.storage import machine
from fanq.storage.postgres.database_time import DatabaseTime

LATEST = 1_800_000_000_000


class LastHeartbeat:
    """Answers as the database does, a second after another node wrote `LATEST` with this skew."""

    def __init__(self, skew):
        self._row = LATEST - skew + 1000, skew, LATEST, 1

    async def fetchval(self, *_):
        return False

    async def execute(self, *_):
        pass

    async def fetch(self, *_):
        return [self._row]


@pytest.mark.parametrize(("skew", "elapsed"), [(HOUR, 990), (0, 1000), (-HOUR, 1000)])
async def test_a_starting_node_takes_the_time_that_the_others_have_now(monkeypatch, skew, elapsed):
    monkeypatch.setattr(machine, "uptime", lambda: 10**12)
    clock = Clock(lambda: 0)

    await DatabaseTime(clock).heartbeat(LastHeartbeat(skew))

    assert clock.now() == LATEST + elapsed


async def test_a_node_that_misses_heartbeats_runs_as_slow_as_the_others(monkeypatch):
    uptime = [10**12]
    monkeypatch.setattr(machine, "uptime", lambda: uptime[0])
    monkeypatch.setattr(time, "time_ns", lambda: uptime[0])
    clock = Clock(lambda: 0)
    await DatabaseTime(clock).heartbeat(LastHeartbeat(HOUR))
    before = clock.now()

    uptime[0] += 12 * 10**9

    assert clock.now() - before == 11_880
