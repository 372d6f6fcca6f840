"""Seeded fuzzing. FUZZ_EXAMPLES raises the number of examples for a longer run."""

import asyncio
import json
import os
from urllib.parse import urlencode
from xml.etree import ElementTree

import cbor2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import inspect

from fanq.broker.http.plain_requests import NotPlain, PlainRequests
from fanq.broker.http.server import Server
from fanq.broker.settings import Settings
from fanq.broker.wire.messages import Client, Request, Response
from fanq.broker.wire.shapes import Form, form_of, members_of
from tests.broker.http.raw import Line, form, sqs_json

fuzz = settings(
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 400)),
    suppress_health_check=list(HealthCheck),
)

SEEDS = [
    sqs_json("ListQueues", headers={"Connection": "keep-alive", "User-Agent": "a b/1"}),
    form({"Action": "GetQueueUrl", "QueueName": "q"}, path="/000000000000/q"),
]
SCRAPS = [b"", b" ", b"\t", b"\r", b"\n", b"\r\n", b"\r\n ", b"\0", b"\x7f", b"\xff", b":", b","]
SCRAPS += [b"0", b"+", b"_", b"/", b"..", b"%", b"?", b"\r\n\r\n"]
HEADERS = [
    b"Host: b",
    b"host: b",
    b"Content-Length: 2",
    b"Transfer-Encoding: chunked",
    b"X:",
    b"X: ",
]
HEADERS += [b"Connection: close", b"Upgrade: h2c", b"X: a", b"X:  a", b"X: a ", b"Content-Type: a"]


@st.composite
def streams(draw):
    """Requests as SDKs send them, with a few bytes changed and headers added."""
    data = b""
    for _ in range(draw(st.integers(1, 3))):
        lines = draw(st.sampled_from(SEEDS)).split(b"\r\n")
        for _ in range(draw(st.integers(0, 2))):
            number = draw(st.integers(0, len(lines) - 3))
            if draw(st.booleans()):
                lines.insert(number + 1, draw(st.sampled_from(HEADERS)))
            else:
                line = lines[number]
                at = len(line) - draw(st.integers(0, len(line)))
                scrap = draw(st.sampled_from(SCRAPS))
                lines[number] = line[:at] + scrap + line[at + draw(st.integers(0, 1)) :]
        data += b"\r\n".join(lines)
    return data


def described(request):
    headers = {name: request.header(name) for name in request.header_index}
    return request.method, request.path, request.query, headers, request.body


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


def test_what_the_front_reads_aiohttp_reads_alike_however_the_bytes_are_cut(run):
    servers = [run(Server.start(Settings(memory=True, port=0), front=f)) for f in (True, False)]
    seen = []

    async def record(request, client, held_reply):
        seen.append(described(request))
        return Response(200, "text/plain", b"", "id")

    async def read_by(server, pieces, count):
        seen.clear()
        line = Line(*await asyncio.open_connection("127.0.0.1", server.listeners[0].port))
        for piece in pieces:
            line.send(piece)
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        async with asyncio.timeout(30):
            assert [(await line.reply()).status for _ in range(count)] == [200] * count
        line.close()
        return seen[:]

    for server in servers:
        server.connections.batch.dispatch = record
    compared = 0

    @fuzz
    @given(streams(), st.integers(0, 400))
    def check(data, cut):
        nonlocal compared
        requests, expected, size = PlainRequests(), [], 0
        try:
            while request := requests.read(data[size:]):
                expected.append(described(request))
                size += requests.size
        except NotPlain:
            pass
        # The last request shows that both agree on where the others end.
        taken = data[:size] + SEEDS[0]
        for server in servers if expected else ():
            found = run(read_by(server, (taken[:cut], taken[cut:]), len(expected) + 1))
            assert found == [*expected, described(PlainRequests().read(SEEDS[0]))]
            compared += 1

    try:
        check()
    finally:
        for server in servers:
            run(server.stop())
    assert compared > 100


def test_damaged_http_gets_no_500_and_holds_nothing(run):
    server = run(Server.start(Settings(memory=True, port=0)))

    async def exchange(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.listeners[0].port)
        # Whatever length the damaged request claims, these bytes complete it and end it.
        writer.write(data + b"\0" * 2000)
        async with asyncio.timeout(30):
            first = await reader.readline()
        writer.transport.abort()
        return first

    @fuzz
    @given(streams())
    def check(data):
        assert run(exchange(data)).split()[1][:1] in b"1234"

    try:
        check()
    finally:
        run(server.stop())
    assert server.connections.unanswered_bytes == 0


TEXTS = [
    "",
    "q",
    "1",
    "-1",
    "true",
    "a" * 300,
    "\x01",
    "{}",
    "arn:aws:sns:us-east-1:000000000000:t",
]
TEXTS += ["arn:aws:sqs:us-east-1:000000000000:q", "String", "All", "2027-01-01T00:00:00Z", "1e400"]
texts = st.sampled_from(TEXTS) | st.text(max_size=5)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


def draw_document(draw, form):
    """Mostly of the right shape, so that it gets past the first check."""
    if draw(st.integers(0, 9)) == 9:
        return draw(junk)
    match form.type:
        case inspect.StructType(cls=shape):
            members = [m for m in members_of(shape) if m.required or draw(st.booleans())]
            return {member.name: draw_document(draw, member.form) for member in members}
        case inspect.ListType(item_type=item):
            return [draw_document(draw, Form.of(item))]
        case inspect.DictType(value_type=item):
            return {draw(texts): draw_document(draw, Form.of(item))}
        case inspect.IntType() | inspect.FloatType():
            return draw(st.sampled_from([0, -1, 2**31, 2**64]))  # no wait, which would be real
    return draw(texts)


def draw_parameters(draw, form, name):
    if draw(st.integers(0, 9)) == 9:
        name += draw(st.sampled_from([".", ".0", ".member", ".1.1", ".²", "." + "9" * 30]))
    flattened = "flattened" in form.marks
    match form.type:
        case inspect.StructType(cls=shape):
            for member in members_of(shape):
                if member.required or draw(st.booleans()):
                    inner = f"{name}.{member.query_name}".lstrip(".")
                    yield from draw_parameters(draw, member.form, inner)
        case inspect.ListType(item_type=item):
            yield from draw_parameters(
                draw, Form.of(item), name + (".1" if flattened else ".member.1")
            )
        case inspect.DictType(value_type=item):
            entry, (key, value) = name + (".1" if flattened else ".entry.1"), form.entry_names
            yield f"{entry}.{key}", draw(texts)
            yield from draw_parameters(draw, Form.of(item), f"{entry}.{value}")
        case _:
            yield name, draw_document(draw, form)


def draw_request(draw, api, protocol, action):
    shape = form_of(action.request)
    if protocol == "query":
        named = [("Action", action.name), ("Version", api.version)]
        return Request.of(
            "POST", "/", [], urlencode([*named, *draw_parameters(draw, shape, "")]).encode()
        )
    document = draw_document(draw, shape)
    if protocol == "cbor":
        path = f"/service/{api.target_prefix}/operation/{action.name}"
        return Request.of(
            "POST", path, [(b"smithy-protocol", b"rpc-v2-cbor")], cbor2.dumps(document)
        )
    if protocol == "rest-json":
        return Request.of(*action.route.split(), [], json.dumps(document).encode())
    headers = [
        (b"X-Amz-Target", f"{api.target_prefix}.{action.name}".encode()),
        (b"Content-Type", f"application/x-amz-json-{api.json_version}".encode()),
    ]
    return Request.of("POST", "/", headers, json.dumps(document).encode())


@pytest.mark.parametrize("protocols", [("query",), ("json", "cbor", "rest-json")], ids=" ".join)
def test_odd_parameters_get_no_500_and_a_well_formed_reply(run, protocols):
    server = run(Server.start(Settings(memory=True), listen=False))
    server.node.store.release_waiters()
    choices = [
        (api, protocol, action)
        for api in server.node.services.apis
        for protocol in api.protocols
        for action in api.actions.values()
        # Subscribe would post to the endpoint that it is given. The deletions would leave nothing.
        if protocol in protocols and action.name not in ("Subscribe", "DeleteQueue", "DeleteTopic")
    ]

    def dispatch(request):
        return run(server.dispatcher.dispatch(request, Client("127.0.0.1")))

    for body in (b"Action=CreateQueue&QueueName=q", b"Action=CreateTopic&Name=t"):
        assert dispatch(Request.of("POST", "/", [], body)).status == 200

    @fuzz
    @given(st.data(), st.integers(0, len(choices) - 1))
    def check(data, choice):
        response = dispatch(draw_request(data.draw, *choices[choice]))
        assert response.status < 500
        if response.content_type == "text/xml":
            ElementTree.fromstring(response.body)
        elif "json" in response.content_type:
            json.loads(response.body or b"{}")

    try:
        check()
    finally:
        run(server.stop())
