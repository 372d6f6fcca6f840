"""Sends and deletes on a standard queue return at once, and their replies wait for the commit."""

import asyncio

from fanq.core.runtime.held_reply import HeldReply
from fanq.storage.postgres.messages import Messages
from tests.support.sqs import NO_QUEUE, QueueClient, bodies, refused
from tests.topics.support import series


async def held(step, *arguments):
    reply = HeldReply()
    await step(*arguments, reply)
    return reply.synced


async def test_a_reply_is_released_only_by_the_commit_of_its_own_batch(rig, database):
    queue, body = await rig.queue(), "x" * 1_000_000
    stored_at_release = []
    replies = [await held(rig.store.enqueue, queue, [rig.message(body)]) for _ in range(7)]
    assert not any(reply.done() for reply in replies)
    for reply in replies:
        await asyncio.shield(reply)
        stored_at_release.append(await database.fetchval("SELECT count(*) FROM messages"))
    assert len(set(replies)) == 3
    assert all(stored > n for n, stored in enumerate(stored_at_release))


async def test_deletes_that_share_a_step_are_refused_only_on_the_queue_that_is_gone(rig, database):
    kept, gone = await rig.queue("kept"), await rig.queue("gone")
    calls = []
    for queue in kept, gone:
        await rig.send(queue, "a", "b")
        calls += [(queue, [(each.sequence, 1)]) for each in await rig.lease(queue)]
    await database.execute("DELETE FROM owners WHERE id = $1", gone.id)

    replies = [await held(rig.store.remove, *call) for call in calls]

    outcomes = await asyncio.gather(*replies, return_exceptions=True)
    assert [outcome and outcome.code for outcome in outcomes] == [None, None, NO_QUEUE, NO_QUEUE]
    assert await rig.counts(kept) == (0, 0, 0)


def test_a_fault_in_the_step_is_a_500_and_the_send_is_not_counted(
    start_broker, postgres_url, tmp_path, monkeypatch
):
    async def fail(*_):
        raise MemoryError

    broker = start_broker(store=postgres_url, key_file=tmp_path / "key")
    queue = QueueClient(broker.client("sqs"), "orders")
    with monkeypatch.context() as patch, refused("InternalFailure", status=500):
        patch.setattr(Messages, "add_new", fail)
        queue.send("refused")
    queue.send("accepted")
    assert bodies(queue.receive()) == ["accepted"]
    assert series(broker, "queue_sent_total") == {"orders": 1}
