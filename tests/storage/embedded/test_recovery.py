"""Error paths in which a second thing fails."""

import asyncio
import os

import pytest
from structlog.testing import capture_logs

from fanq.core.api.errors import StoreUnavailable
from fanq.storage.embedded import disk
from fanq.storage.embedded.memory.backlog import Backlog
from fanq.storage.embedded.sqlite.database import SqliteDatabase
from fanq.storage.embedded.state import MemoryState
from tests.storage.support import Rig, eventually


def run_out_of_memory(monkeypatch, owner, name, times=1):
    real, failures = getattr(owner, name), [MemoryError()] * times

    def failing(*arguments):
        if failures:
            raise failures.pop()
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_RELOAD_SECONDS", 0.01)
    rig = await Rig("sqlite", tmp_path).open()
    yield rig
    await rig.close()


async def test_a_reload_that_fails_half_way_is_tried_again(rig, monkeypatch):
    queue = await rig.queue("jobs")
    await rig.send(queue, "acknowledged")
    with capture_logs() as lines:
        run_out_of_memory(monkeypatch, SqliteDatabase, "commit")
        sending = asyncio.ensure_future(rig.send(queue, "refused"))
        await asyncio.sleep(0)
        run_out_of_memory(monkeypatch, Backlog, "add", times=2)
        with pytest.raises(StoreUnavailable, match="MemoryError"):
            await sending
        await eventually(lambda: lines[-1]["event"] == "store reloaded")
    assert [line["event"] for line in lines[:-1]] == [
        "commit failed",
        *["store cannot be reloaded"] * 2,
    ]
    assert await rig.contents(queue) == ["acknowledged"]


async def test_a_send_that_fails_half_way_leaves_no_deduplication_id(rig, monkeypatch):
    queue = await rig.queue("jobs.fifo")
    beside = asyncio.ensure_future(rig.send(queue, "a1"))
    await asyncio.sleep(0)
    run_out_of_memory(monkeypatch, Backlog, "add")
    for sending in (rig.send(queue, "a2", deduplication_id="retried"), beside):
        with pytest.raises(StoreUnavailable):
            await sending
    await eventually(rig.store.is_healthy)
    await rig.send(queue, "a1")
    await rig.send(queue, "a2", deduplication_id="retried")
    assert await rig.contents(queue) == ["a1", "a2"]


async def test_the_process_exits_if_memory_cannot_be_rolled_back(rig, monkeypatch):
    queue, exits = await rig.queue("jobs"), []
    monkeypatch.setattr(os, "_exit", exits.append)
    run_out_of_memory(monkeypatch, SqliteDatabase, "commit")
    run_out_of_memory(monkeypatch, MemoryState, "discard")
    with pytest.raises(StoreUnavailable):
        await rig.send(queue, "refused")
    assert exits == [os.EX_SOFTWARE]
