import asyncio

import pytest

from fanq.broker.http.front import FrontConnection
from fanq.broker.http.request_batch import RequestBatch
from tests.broker.http.raw import sqs_json


@pytest.mark.parametrize("step", ["dispatch", "reply"])
async def test_a_fault_in_one_request_leaves_the_others_answered(start_server, monkeypatch, step):
    served, request = await start_server(), sqs_json("GetQueueUrl", {"QueueName": "q"})
    lines = [await served.connect() for _ in range(3)]
    for line in lines:
        await line.ask(request)
    owner = FrontConnection if step == "reply" else served.server.connections.batch
    faults, sound = [RuntimeError()], getattr(owner, step)

    def faulty(*arguments):
        if faults:
            raise faults.pop()
        return sound(*arguments)

    monkeypatch.setattr(owner, step, faulty)
    replies = await asyncio.gather(*(line.ask(request) for line in lines), return_exceptions=True)
    assert sorted(getattr(reply, "status", 0) for reply in replies) == [0, 400, 400]


class Echo:
    """A requester whose action does not wait. It counts its replies."""

    def __init__(self, after_reply=lambda: None):
        self.client, self.acts, self.replies, self.after_reply = self, 0, 0, after_reply

    def reply(self, response, date):
        self.replies += 1
        self.after_reply()


@pytest.fixture
async def batch():
    async def dispatch(request, client, held_reply):
        client.acts += 1

    batch = RequestBatch(dispatch, refuse_held=None)
    batch.loop = asyncio.get_running_loop()
    yield batch
    await batch.close()


async def test_no_reply_is_written_until_all_of_a_batch_have_been_acted_on(batch):
    acted_at_reply = []
    clients = [Echo(lambda: acted_at_reply.append(sum(c.acts for c in clients))) for _ in range(3)]
    for client in clients:
        batch.add(client, "request")
    await asyncio.sleep(0)
    assert acted_at_reply == [3, 3, 3]


async def test_only_after_a_large_batch_does_the_next_take_a_turn_to_grow(batch):
    async def turns_to_answer(count):
        clients, turns = [Echo() for _ in range(count)], 0
        for client in clients:
            batch.add(client, "request")
        while not all(client.replies for client in clients):
            await asyncio.sleep(0)
            turns += 1
        return turns

    assert [await turns_to_answer(count) for count in (3, 20, 20, 1, 1, 3)] == [1, 1, 2, 2, 1, 1]


async def test_a_client_that_pipelines_is_served_once_in_each_turn(batch):
    client = Echo(lambda: client.replies < 10 and batch.add(client, "request"))
    batch.add(client, "request")
    for turns in range(1, 11):
        await asyncio.sleep(0)
        assert client.replies == turns


@pytest.mark.parametrize("earlier_requests", [0, 1])
async def test_a_request_is_served_though_its_worker_is_cancelled_as_it_wakes(
    batch, earlier_requests
):
    client, others = Echo(), asyncio.all_tasks()
    for _ in range(earlier_requests):
        batch.add(client, "request")
        await asyncio.sleep(0)
    batch.add(client, "request")
    for task in asyncio.all_tasks() - others:
        task.cancel()
    for _ in range(5):
        await asyncio.sleep(0)
    assert client.replies == earlier_requests + 1
