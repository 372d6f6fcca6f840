"""While the write thread waits for a sync, nothing may show its changes, and all else goes on."""

import asyncio
import sqlite3
from concurrent import futures

import pytest
from msgspec.structs import replace

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.records import Record, RecordSwap
from fanq.queues.queue import Queue
from fanq.queues.store import Transaction
from fanq.storage.embedded import disk, journal
from tests.storage.embedded.syncs import Syncs
from tests.storage.support import Rig, eventually


@pytest.fixture
async def rig(tmp_path, slow_commits):
    rig = await Rig("sqlite", tmp_path).open()
    rig.busy, rig.idle = await rig.queue("busy.fifo"), await rig.queue("idle")
    await rig.send(rig.busy, "a1")
    await rig.send(rig.idle, "old")
    yield rig
    await rig.close()


@pytest.fixture
def syncs(rig, monkeypatch):
    syncs = Syncs(rig.store._database, monkeypatch)
    yield syncs
    syncs.end_all()


async def waiting(*steps):
    """The steps as tasks, none of which ends by itself."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    for _ in range(30):
        await asyncio.sleep(0)
    assert [task.done() for task in tasks] == [False] * len(tasks)
    return tasks


def reads_of(rig, queue):
    store = rig.store
    return [
        store.count(queue),
        store.peek(queue, 0, 9),
        store.fetch(queue, [1]),
        store.groups(queue, "", 9),
        store.until_synced(queue),
        store.list_dedups(queue.id),
    ]


@pytest.mark.parametrize("change", ["send", "lease", "remove", "purge"])
async def test_reads_of_a_changed_queue_wait_and_others_do_not(rig, monkeypatch, change):
    await rig.send(rig.busy, "b1")
    leased = await rig.lease(rig.busy, 1)
    steps = {
        "send": lambda: rig.send(rig.busy, "a2"),
        "lease": lambda: rig.lease(rig.busy, 1),
        "remove": lambda: rig.remove(rig.busy, leased),
        "purge": lambda: rig.store.purge(rig.busy),
    }
    syncs = Syncs(rig.store._database, monkeypatch)
    reads = await waiting(await syncs.begin(steps[change]()), *reads_of(rig, rig.busy))
    assert await rig.counts(rig.idle) == (1, 0, 0)
    assert await rig.contents(rig.idle) == ["old"]
    assert await rig.store.records.get("other", "key") is None
    syncs.end_all()
    await asyncio.gather(*reads)
    assert syncs.count == 1


async def test_changes_made_during_a_sync_share_the_next_and_wait_for_it(rig, syncs):
    first = await syncs.begin(rig.send(rig.busy, "a2"))
    later = await waiting(*(rig.send(rig.idle, str(n)) for n in range(5)), rig.counts(rig.idle))
    syncs.end_one()
    await first
    await eventually(lambda: syncs.count == 2)
    await waiting(*later)
    syncs.end_one()
    assert (await asyncio.gather(*later))[-1] == (6, 0, 0)
    assert syncs.count == 2


async def test_a_failed_sync_takes_with_it_all_that_was_built_on_it(rig, syncs):
    arrivals = []
    rig.store.arrival_listeners[rig.busy.id] = [arrivals.append]
    refused = await waiting(
        await syncs.begin(rig.send(rig.busy, "b1", deduplication_id="once")),
        rig.send(rig.busy, "b1", deduplication_id="once"),
        rig.lease(rig.busy, 9),
        rig.store.records.put([Record("shelf", "key", b"value")]),
        *reads_of(rig, rig.busy),
    )
    syncs.error = sqlite3.OperationalError("disk I/O error")
    syncs.end_all()
    outcomes = await asyncio.gather(*refused, return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} == {StoreUnavailable}
    syncs.error = None
    await eventually(rig.store.is_healthy)
    assert await rig.counts(rig.busy) == (1, 0, 0)
    assert await rig.store.records.get("shelf", "key") is None
    assert arrivals == []
    await rig.send(rig.busy, "b1", deduplication_id="once")
    assert [message.body for message in arrivals] == ["b1"]
    await rig.reopen()
    assert await rig.contents(rig.busy) == ["a1", "b1"]


async def test_a_swap_sees_the_record_that_is_being_synced_and_a_read_waits_for_it(rig, syncs):
    def create(value):
        swap = RecordSwap(1, ("shelf", "key"), None, [Record("shelf", "key", value)])
        return rig.store.commit([Transaction(swap=swap)], rig.store.catalog.version)

    first = await syncs.begin(create(b"first"))
    steps = await waiting(first, rig.store.records.get("shelf", "key"), create(b"second"))
    syncs.end_all()
    [won], record, [lost] = await asyncio.gather(*steps)
    assert (won.source_gone, lost.source_gone, record.value) == (False, True, b"first")


async def test_a_definition_counts_once_it_is_synced_even_if_its_caller_is_gone(rig, syncs):
    editing = await syncs.begin(rig.change(rig.idle, delay=7))
    [sending] = await waiting(rig.send(rig.busy, "a2"))
    assert rig.store.catalog.get(Queue, rig.idle.key) == rig.idle
    syncs.end_all()
    editing.cancel()
    await asyncio.wait([editing])
    assert rig.store.catalog.get(Queue, rig.idle.key) == replace(rig.idle, delay=7)
    await sending


async def test_a_page_can_be_read_while_the_checkpoint_that_made_it_is_synced(
    rig, syncs, monkeypatch
):
    monkeypatch.setattr(journal, "CHECKPOINT_BYTES", 1)
    sending = await syncs.begin(rig.send(rig.busy, "a2"))
    syncs.end_one()
    await sending
    await eventually(lambda: syncs.count == 2)
    assert rig.store._backlogs[rig.idle.id].slots.get(2).message is None
    assert await rig.contents(rig.idle) == ["old"]
    assert not rig.store.damage.findings


async def test_an_older_page_can_be_read_during_a_sync(rig, monkeypatch):
    await rig.store.compact()
    assert rig.store._backlogs[rig.idle.id].slots.get(2).message is None
    syncs = Syncs(rig.store._database, monkeypatch)
    sending = await syncs.begin(rig.send(rig.busy, "a2"))
    assert await rig.contents(rig.idle) == ["old"]
    syncs.end_all()
    await sending


async def test_a_sync_that_hangs_fails_the_health_check(rig, syncs, monkeypatch):
    sending = await syncs.begin(rig.send(rig.busy, "a2"))
    assert rig.store.is_healthy()
    monkeypatch.setattr(disk, "HUNG_SECONDS", 0)
    assert not rig.store.is_healthy()
    syncs.end_all()
    await sending
    assert rig.store.is_healthy()


async def test_closing_waits_for_the_sync_and_keeps_what_is_behind_it(rig, syncs):
    first = await syncs.begin(rig.send(rig.busy, "a2"))
    steps = await waiting(first, rig.send(rig.busy, "a3"), rig.close())
    syncs.end_all()
    await asyncio.gather(*steps)
    await rig.open()
    assert await rig.contents(rig.busy) == ["a1", "a2", "a3"]


async def test_a_process_that_may_start_no_thread_syncs_on_the_loop(rig, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    await rig.reopen()
    monkeypatch.setattr(futures.ThreadPoolExecutor, "submit", refuse)
    await rig.send(rig.busy, "a2")
    await rig.reopen()
    assert await rig.contents(rig.busy) == ["a1", "a2"]
