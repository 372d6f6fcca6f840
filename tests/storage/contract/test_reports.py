"""What a store says of the messages that it drops."""

import asyncio

from fanq.queues import expiry
from fanq.queues.store import IN_FULL, CommitResult, Transaction


async def expire(rig, queue):
    """Has the store delete what is due, and report it."""
    if rig.kind == "postgres":
        await rig.store.upkeep.sweep()
    assert await rig.lease(queue) == []
    await rig.store.count(queue)
    await asyncio.sleep(0)


async def test_a_shipment_names_the_deliveries_that_a_fifo_queue_drops(rig):
    plain, fifo = await rig.queue(), await rig.queue("orders.fifo")
    one, same, other = (rig.message("m", group="g", deduplication_id=key) for key in "aab")
    transactions = [
        Transaction([(fifo, one)]),
        Transaction([(plain, same), (fifo, same), (fifo, other), (fifo, other)]),
        Transaction([(plain, one)], source=(plain, 10**12)),
    ]

    first, second, third = await rig.store.commit(transactions, rig.store.catalog.version)

    assert first is IN_FULL
    assert {at: dedup.value for at, dedup in second.duplicates.items()} == {1: one.id, 3: other.id}
    assert third == CommitResult(source_gone=True)


async def test_each_expiry_is_reported_once_with_its_id(rig, queue):
    reports = []
    rig.store.expiries.listeners.append(reports.append)
    await rig.send(queue, *(f"a{n}" for n in range(600)), *["b" * 900_000] * 6)
    ids = [entry.message.id for entry in await rig.store.peek(queue, 0, 1000)]
    [entry] = await rig.lease(queue, 1)
    await rig.store.remove(queue, [entry.receipt])
    await rig.lease(queue, 1)

    rig.advance(queue.retention)
    await asyncio.gather(expire(rig, queue), rig.lease(queue))

    assert sum(report.count for report in reports) == 605
    assert sorted(each.id for report in reports for each in report.messages) == sorted(ids[1:])


async def test_a_mass_expiry_is_counted_in_full_and_read_in_part(rig, queue, monkeypatch):
    monkeypatch.setattr(expiry, "READ_BYTES_PER_MINUTE", 1)
    reports = []
    rig.store.expiries.listeners.append(reports.append)
    await rig.send(queue, *(f"a{n}" for n in range(1200)))

    rig.advance(queue.retention)
    await expire(rig, queue)

    assert sum(report.count for report in reports) == 1200
    named = [len(report.messages) for report in reports if report.messages]
    assert len(named) == 1  # the first step uses up the minute's allowance
    assert 100 <= named[0] <= 500


async def test_a_purge_does_not_hide_what_had_expired_before_it(rig, queue):
    reports = []
    rig.store.expiries.listeners.append(reports.append)
    await rig.send(queue, "a1", "b1")
    rig.advance(queue.retention - 1)
    await rig.send(queue, "c1")
    rig.advance(1)

    await rig.store.purge(queue)
    await expire(rig, queue)

    assert sum(report.count for report in reports) == 2
