"""POSTs over kept-alive connections, for webhooks and invocations.

aiohttp's client would take more than half of the time of each. This does only what they need: one
write, a reply parsed by httptools, and no authentication exchange.
"""

import asyncio
import math
import socket
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import aiohappyeyeballs
import httptools
from aiohttp.abc import ResolveResult
from multidict import CIMultiDict
from yarl import URL

from fanq.broker.runtime.resolver import HostResolver
from fanq.broker.runtime.trusted_certificates import TrustedCertificates
from fanq.delivery.http_client import HttpReply, OutboundError

_MOST_IDLE = 2000
_IDLE_SECONDS = 15
_LOOKUP_SECONDS = 10
_HEAD_BYTES = 64 * 1024
_MOST_PER_BODY_BYTE = len("1\r\n.\r\n")
"""As in a body that is sent in chunks of one byte."""
_NEXT_ADDRESS_SECONDS = 0.25
_CLOSED = "the connection was closed"


class _Origin(NamedTuple):
    host: str
    port: int
    is_secure: bool


class _ClosedUnanswered(OutboundError):
    """Not one byte came. The endpoint had just closed an idle connection, or failed on reading."""


class _ClosedUnsent(_ClosedUnanswered):
    """The request has surely not arrived."""


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, origin: _Origin) -> None:
        self.origin = origin
        self.is_reusable = False
        self._parser = httptools.HttpResponseParser(self)
        # As aiohttp's client does: a hand-written server's success must not count as a failure.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._reply: asyncio.Future[HttpReply] | None = None
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        """It is left running between requests, since a new one for each is costly."""
        self._timer_at = math.inf

    def send(
        self, request: bytes, limit: int, deadline: float, timeout: float, is_invocation: bool
    ) -> asyncio.Future[HttpReply]:
        self._deadline, self._timeout, self._is_invocation = deadline, timeout, is_invocation
        if deadline < self._timer_at:
            self._set_timer(deadline)
        self._limit, self._received, self._status, self._body = limit, 0, 0, bytearray()
        self._headers: CIMultiDict[str] = CIMultiDict()
        self.is_reusable = False
        self._reply = reply = self._loop.create_future()
        if self.transport.is_closing():
            self.fail(_ClosedUnsent.broke_off(_CLOSED))
        else:
            self.transport.write(request)
        return reply

    def fail(self, error: OutboundError) -> None:
        """For a webhook, a status is the answer however its body ends."""
        if self._reply and self._status and not self._is_invocation:
            self._finish()
        elif self._reply and not self._reply.done():
            self._reply.set_exception(error)
        self._reply, self.is_reusable = None, False
        self._set_timer(math.inf)
        self.transport.abort()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        if self._reply and self._status and not self._states_its_length():
            self._finish()
        is_unanswered = self._reply and not self._received
        self.fail((_ClosedUnanswered if is_unanswered else OutboundError).broke_off(_CLOSED))

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.fail(OutboundError.broke_off("the reply is not valid HTTP"))
        if self._reply:
            self._received += len(data)
            if self._received > _HEAD_BYTES + (_MOST_PER_BODY_BYTE * len(self._body)):
                self.fail(OutboundError.broke_off("the reply's head is too long"))

    def on_message_begin(self) -> None:
        if self._reply is None:
            raise ValueError("nothing was asked")

    def on_header(self, name: bytes, value: bytes) -> None:
        status = self._parser.get_status_code()
        is_wanted = status >= 300 or (status >= 200 and self._is_invocation)
        if is_wanted and not self._status:  # with a status, this is a trailer
            self._headers.add(name.decode("latin-1"), value.decode("latin-1"))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200 or status == 101:  # after any other 1xx, the reply is still to come
            self._status = status

    def on_body(self, chunk: bytes) -> None:
        if self._reply:
            self._body += chunk
            if len(self._body) > self._limit:
                self._finish()

    def on_message_complete(self) -> None:
        if self._reply and self._status:
            # An endpoint may answer before it has read the whole request.
            is_sent = not self.transport.get_write_buffer_size()
            self.is_reusable = is_sent and self._parser.should_keep_alive()
            self._finish()

    def _states_its_length(self) -> bool:
        """If not, the reply ends with the connection."""
        encoding = self._headers.get("transfer-encoding", "")
        return "content-length" in self._headers or "chunked" in encoding.lower()

    def _set_timer(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_at = when
        self._timer = self._loop.call_at(when, self._check_deadline) if when < math.inf else None

    def _check_deadline(self) -> None:
        if self._reply and self._deadline <= self._timer_at:
            self.fail(OutboundError.timed_out(self._timeout))
        else:
            self._set_timer(self._deadline if self._reply else math.inf)

    def _finish(self) -> None:
        reply, body, self._reply = self._reply, self._body, None
        if reply and not reply.done():
            is_cut = len(body) > self._limit
            del body[self._limit :]
            reply.set_result(HttpReply(self._status, self._headers, bytes(body), is_cut))
        body.clear()  # or an idle connection would keep it


class Poster:
    def __init__(
        self, new_socket: Callable[[Any], socket.socket], trusted: TrustedCertificates
    ) -> None:
        """`new_socket` raises `PermissionError` for an address that must not be reached."""
        self._new_socket = new_socket
        self._loop = asyncio.get_running_loop()
        self._resolver = HostResolver()
        self._lookups: dict[str, asyncio.Task[list[ResolveResult]]] = {}
        self._trusted = trusted
        self._idle: dict[_Origin, dict[_Connection, None]] = {}
        self._idle_since: dict[_Connection, float] = {}
        """The same connections, oldest first."""
        self._sweep: asyncio.TimerHandle | None = None

    async def post(
        self,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        timeout: float,
        limit: int,
        may_resend: bool = False,
        *,
        is_invocation: bool = False,
    ) -> HttpReply:
        """The caller has checked that no header holds a line break."""
        origin, first_lines = _parsed(url)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        request = f"{first_lines}{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body
        deadline = self._loop.time() + timeout
        connection = self._take_idle(origin)
        while True:
            was_idle = connection is not None
            connection = connection or await self._connect(origin, deadline, timeout)
            try:
                return await connection.send(request, limit, deadline, timeout, is_invocation)
            except _ClosedUnanswered as closed:
                if not (was_idle and (may_resend or isinstance(closed, _ClosedUnsent))):
                    raise
            finally:
                self._release(connection)
            connection = None

    async def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        while self._idle_since:
            self._close_oldest()
        for lookup in self._lookups.values():
            lookup.cancel()
        await self._resolver.close()

    async def _connect(self, origin: _Origin, deadline: float, timeout: float) -> _Connection:
        limit = asyncio.timeout_at(deadline)
        try:
            async with limit:
                tls = await self._trusted.context() if origin.is_secure else None
                found = await asyncio.shield(self._lookup(origin.host))
                connected = await aiohappyeyeballs.start_connection(
                    [
                        (each["family"], socket.SOCK_STREAM, 0, "", (each["host"], origin.port))
                        for each in found
                    ],
                    happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
                    socket_factory=self._new_socket,
                )
                _, connection = await self._loop.create_connection(
                    lambda: _Connection(origin),
                    sock=connected,
                    ssl=tls,
                    server_hostname=origin.host.rstrip(".") if origin.is_secure else None,
                )
                return connection
        except (OSError, ValueError) as error:
            if limit.expired():
                raise OutboundError.timed_out(timeout, connected=False) from None
            raise OutboundError.not_connected(error) from None

    def _lookup(self, host: str) -> asyncio.Task[list[ResolveResult]]:
        """One at a time for each name, so that a dead name server holds only one thread."""

        def forget(lookup: asyncio.Task[list[ResolveResult]]) -> None:
            has_failed = lookup.cancelled() or lookup.exception()
            self._loop.call_later(0 if has_failed else _LOOKUP_SECONDS, self._lookups.pop, host)

        if host not in self._lookups:
            resolving = self._resolver.resolve(host, 0, socket.AF_UNSPEC)
            self._lookups[host] = self._loop.create_task(resolving)
            self._lookups[host].add_done_callback(forget)
        return self._lookups[host]

    def _take_idle(self, origin: _Origin) -> _Connection | None:
        if origin not in self._idle:
            return None
        connection = next(reversed(self._idle[origin]))
        self._forget(connection)
        return connection

    def _release(self, connection: _Connection) -> None:
        if not connection.is_reusable:
            connection.transport.abort()
            return
        self._idle.setdefault(connection.origin, {})[connection] = None
        self._idle_since[connection] = self._loop.time()
        if len(self._idle_since) > _MOST_IDLE:
            self._close_oldest()
        if self._sweep is None:
            self._sweep = self._loop.call_later(_IDLE_SECONDS, self._close_unused)

    def _close_unused(self) -> None:
        cutoff = self._loop.time() - _IDLE_SECONDS
        while self._idle_since and next(iter(self._idle_since.values())) <= cutoff:
            self._close_oldest()
        self._sweep = None
        if self._idle_since:
            self._sweep = self._loop.call_later(_IDLE_SECONDS / 3, self._close_unused)

    def _close_oldest(self) -> None:
        connection = next(iter(self._idle_since))
        self._forget(connection)
        connection.transport.abort()

    def _forget(self, connection: _Connection) -> None:
        del self._idle_since[connection], self._idle[connection.origin][connection]
        if not self._idle[connection.origin]:
            del self._idle[connection.origin]


@lru_cache(16_384)
def _parsed(url: str) -> tuple[_Origin, str]:
    try:
        target = URL(url)
        origin = _Origin(target.raw_host or "", target.port or 0, target.scheme == "https")
    except ValueError:
        raise OutboundError("the URL is not valid", retryable=False) from None
    return (
        origin,
        f"POST {target.raw_path_qs} HTTP/1.1\r\nHost: {target.host_port_subcomponent}\r\n",
    )
