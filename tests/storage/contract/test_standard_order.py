from collections import Counter

from tests.storage.support import START


async def test_a_returning_message_comes_ahead_of_later_ones(rig):
    queue = await rig.queue()
    await rig.send(queue, "1", "2", "3", "4")
    assert await rig.receive(queue, 1) == ["1"]
    assert await rig.receive(queue, 1, seconds=100) == ["2"]
    rig.advance(30)
    assert await rig.receive(queue, 2) == ["1", "3"]


async def test_any_receipt_is_honoured(rig):
    queue = await rig.queue()
    await rig.send(queue, "1")
    old = await rig.lease(queue)
    rig.advance(30)
    assert await rig.extend(queue, old, 0) == [True]
    await rig.lease(queue)
    assert await rig.extend(queue, old, 0) == [True]
    assert await rig.remove(queue, old) == [True]
    assert await rig.contents(queue) == []


async def test_a_delay_is_fixed_on_arrival_and_a_message_may_set_its_own(rig):
    queue = await rig.queue(delay=10)
    await rig.send(queue, "the queue's")
    await rig.send(queue, "none", delay=0)
    queue = await rig.change(queue, delay=0)
    assert await rig.receive(queue) == ["none"]
    rig.advance(10)
    assert await rig.receive(queue) == ["the queue's"]


async def test_the_age_of_a_queue_passes_over_a_message_received_thrice(rig):
    queue = await rig.queue()
    await rig.send(queue, "poison")
    for _ in range(3):
        await rig.lease(queue, seconds=0)
    rig.advance(5)
    await rig.send(queue, "sound")
    assert (await rig.store.count(queue)).oldest_at == START + 5000


async def test_a_dead_letter_expires_by_its_first_sending(rig):
    queue, dead = await rig.queue(), await rig.queue("dead", retention=100)
    await rig.send(queue, "old")
    await rig.lease(queue)
    rig.advance(50)
    await rig.send(dead, "young")
    await rig.lease(queue, dead_letters=(dead, 1))
    rig.advance(50)
    assert await rig.counts(dead) == (1, 0, 0)
    assert await rig.receive(dead) == ["young"]


async def flood(rig, queue, tenant, backlog, in_flight):
    await rig.send(queue, *[tenant] * (backlog + in_flight), group=tenant)
    return [e for _ in range(in_flight // 10) for e in await rig.lease(queue, seconds=3600)]


async def test_groups_do_not_block_and_each_gets_a_turn(rig):
    queue = await rig.queue()
    for group in "abc":
        await rig.send(queue, *[group] * 8, group=group)
    await rig.send(queue, "plain")
    first = [body for _ in range(4) for body in await rig.receive(queue, 1)]
    assert sorted(first) == ["a", "b", "c", "plain"]
    assert len(await rig.receive(queue) + await rig.receive(queue) + await rig.receive(queue)) == 21


async def test_quiet_tenants_are_served_before_a_noisy_one(rig):
    queue = await rig.queue()
    await flood(rig, queue, "noisy", backlog=200, in_flight=40)
    rig.advance(1)
    await rig.send(queue, *["quiet"] * 6, group="quiet")
    await rig.send(queue, *["plain"] * 2)
    counts = await rig.store.count(queue)
    assert (counts.noisy_groups, counts.visible, counts.in_flight) == (1, 208, 40)
    assert (counts.quiet.visible, counts.quiet.in_flight) == (8, 0)
    assert counts.quiet.oldest_at == START + 1000
    assert Counter(await rig.receive(queue)) == {"quiet": 6, "plain": 2, "noisy": 2}


async def test_the_noisy_tenant_with_fewer_in_flight_goes_first(rig):
    queue = await rig.queue()
    await flood(rig, queue, "loudest", backlog=50, in_flight=60)
    await flood(rig, queue, "loud", backlog=50, in_flight=40)
    assert (await rig.store.count(queue)).noisy_groups == 2
    assert await rig.receive(queue) == ["loud"] * 10


async def test_a_tenant_with_few_but_slow_messages_is_noisy(rig):
    queue = await rig.queue()
    await flood(rig, queue, "slow", backlog=50, in_flight=10)
    rig.advance(20)
    assert await rig.receive(queue, 1) == ["slow"]
    await rig.send(queue, *["quick"] * 5, group="quick")
    assert await rig.receive(queue, 5) == ["quick"] * 5


async def test_a_tenant_is_quiet_again_after_a_rest_or_once_it_is_drained(rig):
    queue = await rig.queue()
    entries = await flood(rig, queue, "rested", backlog=5, in_flight=40)
    assert (await rig.store.count(queue)).noisy_groups == 1
    await rig.remove(queue, entries)
    assert (await rig.store.count(queue)).noisy_groups == 1
    rig.advance(600)
    await rig.remove(queue, await rig.lease(queue, 1))
    assert (await rig.store.count(queue)).noisy_groups == 0

    await rig.store.purge(queue)
    entries = await flood(rig, queue, "drained", backlog=0, in_flight=40)
    assert (await rig.store.count(queue)).noisy_groups == 1
    await rig.remove(queue, entries)
    assert (await rig.store.count(queue)).noisy_groups == 0
