"""A renewal honours the latest receipt and no other, whether or not its lease has run out."""

import asyncio

import pytest

from fanq.core.runtime.clock import NEVER, SECOND
from tests.storage.support import bodies

pytestmark = pytest.mark.parametrize("name", ["orders", "orders.fifo"])


async def renew(rig, queue, entries, seconds):
    until = rig.now() + seconds * SECOND
    return await rig.store.renew(queue, [(entry.receipt, until) for entry in entries])


async def test_a_lease_that_has_run_out_is_renewed(rig, name):
    queue = await rig.queue(name)
    await rig.send(queue, "a1", "a2")
    entries = await rig.lease(queue)
    rig.advance(40)
    assert await rig.counts(queue) == (2, 0, 0)
    assert await renew(rig, queue, entries, 30) == [True, True]
    assert await rig.counts(queue) == (0, 2, 0)
    assert (await rig.store.count(queue)).groups_in_flight == queue.fifo
    assert await rig.receive(queue) == []
    assert await rig.remove(queue, entries[:1]) == [True]
    rig.advance(30)
    assert (await rig.store.count(queue)).groups_in_flight == 0
    assert await rig.receive(queue) == ["a2"]


async def test_a_message_that_was_received_again_or_removed_is_left_alone(rig, name):
    queue = await rig.queue(name)
    await rig.send(queue, "a1", "b1")
    entries = await rig.lease(queue)
    rig.advance(40)
    taken, removed = await rig.lease(queue, seconds=100)
    await rig.remove(queue, [removed])
    assert await renew(rig, queue, entries, 5) == [False, False]
    assert await rig.store.peek(queue, 0, 10) == [taken]


async def test_a_lease_takes_nothing_from_its_deadline_on(rig, name):
    """Two queues, so that PostgreSQL serves them in one step if it can."""
    queues = [await rig.queue(name), await rig.queue(f"other-{name}")]
    for queue in queues:
        await rig.send(queue, "a1", "b1", "c1")

    async def receive(*deadlines):
        leases = [
            rig.store.lease(queue, 1, SECOND, None, deadline=deadline)
            for deadline in deadlines
            for queue in queues
        ]
        return [bodies(each) for each in await asyncio.gather(*leases)]

    assert await receive(rig.now() + 1) == [["a1"], ["a1"]]
    assert await receive(rig.now(), NEVER) == [[], [], ["b1"], ["b1"]]
