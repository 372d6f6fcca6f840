import asyncio

import pytest

from fanq.broker.http.connection import SWEEP_SECONDS
from fanq.broker.wire import limits
from tests.broker.http.raw import form, get, http, sqs_json, until

LIST = sqs_json("ListQueues")


def pass_time(served, seconds):
    for _ in range(seconds // SWEEP_SECONDS):
        served.server.connections.sweep()


async def test_a_declared_oversize_body_is_refused_before_it_is_sent(served):
    reply = await served.ask(sqs_json("SendMessage", headers={"Content-Length": 2**40}))
    assert (reply.status, reply.headers["x-amzn-query-error"]) == (
        413,
        "RequestEntityTooLarge;Sender",
    )


async def test_a_body_at_the_limit_is_read_and_a_chunked_one_beyond_it_is_not(served):
    padded = b"{}".ljust(limits.MAX_BODY_BYTES)
    assert (await served.ask(sqs_json("ListQueues", padded))).status == 200
    chunks = b"%x\r\n%b \r\n0\r\n\r\n" % (len(padded) + 1, padded)
    reply = await served.ask(http(chunks, {"Transfer-Encoding": "chunked", "Content-Length": None}))
    assert reply.status == 413


@pytest.mark.parametrize(
    "request_of",
    [
        lambda n: sqs_json(
            "ListQueues", headers={"X-Long": "x" * (limits.MAX_LINE_BYTES + n * 40)}
        ),
        lambda n: get("/?Action=ListQueues&x=" + "x" * (limits.MAX_LINE_BYTES + n * 40)),
        lambda n: get(
            "/?Action=ListQueues", {f"X-{i}": i for i in range(limits.MAX_HEADERS + n * 5)}
        ),
        lambda n: form(b"Action=ListQueues" + b"&x=1" * (limits.MAX_VALUES + n * 5)),
        lambda n: sqs_json("ListQueues", {"x": [0] * (limits.MAX_VALUES + n * 5)}),
    ],
    ids=["header size", "url size", "headers", "parameters", "json values"],
)
async def test_a_request_just_within_a_limit_is_served_and_one_beyond_is_not(served, request_of):
    assert (await served.ask(request_of(-1))).status == 200
    assert (await served.ask(request_of(+1))).status == 400


async def test_a_connection_beyond_the_limit_is_refused_while_the_others_work(start_server, front):
    served = await start_server(front=front, max_connections=2)
    first, second = await served.connect(), await served.connect()
    assert (await second.ask(LIST)).status == 200
    refused = await served.ask(LIST)
    assert (refused.status, "limit of 2 connections" in refused.text) == (503, True)
    assert (await first.ask(LIST)).status == 200
    second.close()
    await until(lambda: len(served.server.connections.open) == 1)
    assert (await served.ask(LIST)).status == 200


@pytest.mark.parametrize("sent", [20, len(LIST) - 2], ids=["head", "body"])
async def test_a_request_that_trickles_in_is_timed_from_its_first_byte(served, sent):
    connections = served.server.connections
    line = await served.connect()
    line.send(LIST[:sent])
    await until(lambda: connections.unanswered_bytes == sent)
    pass_time(served, limits.SLOW_SECONDS)
    line.send(LIST[sent : sent + 1])
    await until(lambda: connections.unanswered_bytes == sent + 1)
    pass_time(served, SWEEP_SECONDS)
    assert (await line.reply()).status == 408
    line.close()
    await until(lambda: connections.unanswered_bytes == 0)


async def test_an_idle_connection_is_closed_but_not_a_used_or_parked_one(served):
    idle, used = await served.connect(), await served.connect()
    await idle.ask(LIST)
    parked = await served.park()
    pass_time(served, limits.IDLE_SECONDS)
    await used.ask(LIST)
    pass_time(served, SWEEP_SECONDS)
    assert await idle.is_closed()
    await used.ask(sqs_json("SendMessage", {"QueueUrl": "q", "MessageBody": "a"}))
    assert "Messages" in (await parked.reply()).json


async def flood_without_reading(served, count):
    await served.sqs("SendMessage", QueueUrl="q", MessageBody="x" * 500_000)
    line = await served.connect()
    line.send(sqs_json("ReceiveMessage", {"QueueUrl": "q", "VisibilityTimeout": 0}) * count)
    connections = served.server.connections.open
    await until(lambda: any(connection._unread_replies for connection in connections))
    await asyncio.sleep(0.05)  # a broker that did not stop would fill its buffer in this time
    assert sum(connection.transport.get_write_buffer_size() for connection in connections) < 2**20
    return line


async def test_a_client_that_reads_no_replies_is_not_served_further_and_is_dropped(served):
    await flood_without_reading(served, 2000)
    assert (await served.ask(LIST)).status == 200
    pass_time(served, limits.SLOW_SECONDS + SWEEP_SECONDS)
    await until(lambda: not served.server.connections.open)
    assert served.server.connections.unanswered_bytes == 0


async def test_a_client_that_reads_late_gets_every_reply(served):
    line = await flood_without_reading(served, 40)
    line.send(LIST * 700)
    assert [(await line.reply()).status for _ in range(740)] == [200] * 740


async def test_large_uploads_share_a_budget_that_small_calls_do_not_need(served, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNANSWERED_BYTES", 300_000)
    large = sqs_json("SendMessage", {"QueueUrl": "q", "MessageBody": "x" * 299_000})
    first = await served.connect()
    first.send(large[:-1])
    await until(lambda: served.server.connections.unanswered_bytes == len(large) - 1)
    assert (await served.ask(large)).status == 503
    assert (await served.ask(sqs_json("ListQueues", {"x": "x" * 5000}))).status == 200
    assert (await first.ask(large[-1:])).status == 200
    assert (await served.ask(large)).status == 200
