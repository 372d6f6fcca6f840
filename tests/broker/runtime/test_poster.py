import asyncio
import re
import socket
import ssl
from contextlib import AsyncExitStack

import pytest

from fanq.broker.runtime.outbound import AddressRules, Outbound
from fanq.delivery.http_client import OutboundError
from tests.broker.http.raw import Line, until

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Endpoint:
    """Answers each request with the next of its replies. None closes the connection."""

    def __init__(self, replies):
        self.replies, self.requests, self.writers = list(replies), [], []

    async def serve(self, reader, writer):
        self.writers.append(writer)
        while self.replies:
            try:
                self.requests.append(await reader.readuntil(b"\r\n\r\nhello"))
            except (asyncio.IncompleteReadError, ConnectionError):
                break
            if (reply := self.replies.pop(0)) is None:
                break
            writer.write(reply)
        writer.close()

    async def post(self, url=None, timeout=20, may_resend=False):
        limits = {"timeout": timeout, "max_reply_bytes": 8, "may_resend": may_resend}
        return await self.client.post(url or self.url, b"hello", {"a": "b"}, **limits)

    async def invoke(self, **headers):
        limits = {"timeout": 20, "max_reply_bytes": 8}
        return await self.client.invoke("POST", self.url, b"hello", headers, **limits)


@pytest.fixture
async def endpoint():
    async with AsyncExitStack() as cleanup:

        async def start(*replies, allow_private=True):
            made = Endpoint(replies)
            server = await asyncio.start_server(made.serve, "127.0.0.1", 0)
            cleanup.callback(server.close)
            made.host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            made.url = f"http://{made.host}/zażółć?x=1#part"
            made.client = Outbound(AddressRules([], allow_private=allow_private))
            cleanup.push_async_callback(made.client.close)
            return made

        yield start


async def test_a_connection_is_used_again_and_replaced_if_it_was_closed_meanwhile(endpoint):
    hook = await endpoint(OK, OK, None, OK)

    assert [(await hook.post(may_resend=True)).body for _ in "123"] == [b"ok"] * 3

    assert len(hook.writers) == 2
    assert hook.requests[0].decode().split("\r\n") == [
        "POST /za%C5%BC%C3%B3%C5%82%C4%87?x=1 HTTP/1.1",
        f"Host: {hook.host}",
        *("a: b", "Content-Length: 5", "", "hello"),
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, (200, b"ok", False)),
        (b"HTTP/1.1 204 No Content\r\n\r\n", (204, b"", False)),
        (b"HTTP/1.0 500 Oops\r\n\r\nto end", (500, b"to end", False)),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
            (200, b"a", False),
        ),
        (b"HTTP/1.1 400 No\r\nContent-Length: 999\r\n\r\n0123456789", (400, b"01234567", True)),
        (b"HTTP/1.1 307 Go\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n", (307, b"", False)),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nno size", (200, b"", False)),
        (b"HTTP/1.1 101 Switch\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n", (101, b"", False)),
        (OK + b"HTTP/1.1 500 Unasked\r\n\r\n", (200, b"ok", False)),
    ],
)
async def test_each_form_of_reply_is_read(endpoint, reply, expected):
    status, _, body, truncated = await (await endpoint(reply)).post()

    assert (status, body, truncated) == expected


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (None, "was closed"),
        (b"220 mail ready\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 70_000, "too long"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 4000, "too long"),
    ],
    ids=["none", "not HTTP", "endless head", "endless 100"],
)
async def test_a_bad_reply_is_a_failure_with_its_reason(endpoint, reply, reason):
    hook = await endpoint(reply)

    with pytest.raises(OutboundError, match=reason):
        await hook.post()


async def test_the_address_rules_hold_before_any_connection(endpoint):
    hook = await endpoint(OK, allow_private=False)

    with pytest.raises(OutboundError, match="private address") as refused:
        await hook.post()

    assert (refused.value.retryable, hook.writers) == (False, [])


async def test_the_rules_judge_the_addresses_that_a_name_resolves_to(endpoint, monkeypatch):
    async def resolve(*_):
        return [{"host": "127.0.0.1", "family": socket.AF_INET}] * 2

    monkeypatch.setattr("fanq.broker.runtime.resolver.HostResolver.resolve", resolve)
    hook = await endpoint(OK, allow_private=False)

    with pytest.raises(OutboundError, match="private address") as refused:
        await hook.post(hook.url.replace("127.0.0.1", "hooks.invalid"))

    assert (refused.value.retryable, hook.writers) == (False, [])


async def test_a_status_counts_although_its_body_never_ends(endpoint):
    hook = await endpoint(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nok", OK)

    assert (await hook.post(timeout=2)).status == 200


async def test_a_farewell_on_an_idle_connection_answers_no_later_request(endpoint):
    hook = await endpoint(OK, OK)
    await hook.post()
    hook.writers[0].write(b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
    await hook.writers[0].wait_closed()

    assert (await hook.post()).status == 200


async def test_a_line_break_in_a_url_starts_no_header(endpoint):
    hook = await endpoint(OK)

    await hook.post(f"http://{hook.host}/a%0D%0Ax: y\r\nz: 1?b=%0A")

    assert len(hook.requests[0].splitlines()) == 6


async def test_the_trusted_certificates_are_read_once_for_many_endpoints(endpoint, monkeypatch):
    made, create = [], ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", lambda: made.append(1) or create())
    hook = await endpoint()  # which closes each connection

    posts = [hook.post(f"https://{hook.host}/{n}") for n in range(20)]
    failures = await asyncio.gather(*posts, return_exceptions=True)

    assert ({type(each) for each in failures}, made) == ({OutboundError}, [1])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (b"HTTP/1.1 200 OK\r\nX-Error: 1\r\nContent-Length: 2\r\n\r\nok", (b"ok", False)),
        (b"HTTP/1.0 200 OK\r\nX-Error: 1\r\n\r\nto end", (b"to end", False)),
        (b"HTTP/1.0 200 OK\r\nX-Error: 1\r\n\r\n0123456789", (b"01234567", True)),
        (b"HTTP/1.1 200 OK\nX-Error: 1\nContent-Length: 2\n\nok", (b"ok", False)),
        (b"HTTP/1.1 200 OK\r\nX-Error: 1\r\nY: \x01\r\n z\r\n\r\nok", (b"ok", False)),
        (b"HTTP/1.1 200 OK\r\nX-Error: 1\r\nTransfer-Encoding: identity\r\n\r\nok", (b"ok", False)),
        (
            b"HTTP/1.1 200 OK\r\nX-Error: 1\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"2 \r\nok\r\n0\r\nX-Error: trailer\r\n\r\n",
            (b"ok", False),
        ),
    ],
)
async def test_an_invocation_gets_the_headers_and_the_body(endpoint, reply, expected):
    _, headers, body, truncated = await (await endpoint(reply)).invoke()

    assert (body, truncated) == expected
    assert headers.getall("x-error") == ["1"]


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 5\r\n\r\n{",
        b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nno size",
    ],
)
async def test_an_invocation_fails_if_its_result_is_not_whole(endpoint, rest):
    function = await endpoint(b"HTTP/1.1 200 OK\r\n" + rest)

    with pytest.raises(OutboundError, match="broke off"):
        await function.invoke()


@pytest.mark.parametrize("send", [Endpoint.invoke, Endpoint.post])
async def test_a_request_that_may_have_arrived_is_not_sent_again(endpoint, send):
    hook = await endpoint(OK, None, OK)
    await send(hook)

    with pytest.raises(OutboundError, match="was closed"):
        await send(hook)

    assert len(hook.requests) == 2


@pytest.mark.parametrize("send", [Endpoint.invoke, Endpoint.post])
async def test_a_connection_that_was_closed_while_idle_is_replaced(endpoint, send):
    hook = await endpoint(OK, OK)
    await send(hook)
    [idle] = hook.client._poster._idle_since
    hook.writers[0].close()
    await until(idle.transport.is_closing)

    assert (await send(hook)).body == b"ok"


async def test_the_headers_of_an_invocation_cannot_change_its_framing(endpoint):
    function = await endpoint(OK)

    with pytest.raises(OutboundError, match="header is not valid"):
        await function.invoke(note="a\r\nx-injected: 1")
    await function.invoke(host="function.test")

    [request] = function.requests
    assert re.findall(rb"(?im)^host: (.*)\r$", request) == [b"function.test"]


async def test_a_result_that_ends_with_the_connection_counts_though_that_is_reset(endpoint):
    """As from a handler that answers and closes without reading a large event."""
    function = await endpoint(b"HTTP/1.0 200 OK\r\n\r\nok", OK)
    invoking = asyncio.create_task(function.invoke())
    await until(lambda: function.requests)
    Line(None, function.writers[0]).reset()

    assert (await invoking).body == b"ok"
