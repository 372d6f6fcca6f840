"""The life of a connection: its limits, its hand-over to aiohttp and its end."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias, cast

from fanq.broker.http.request_batch import Dispatch, RefuseHeld, RequestBatch
from fanq.broker.runtime import descriptors
from fanq.broker.wire import limits
from fanq.broker.wire.messages import Client, Request, Response, as_bytes
from fanq.core.api.errors import ApiError
from fanq.core.runtime.log import log

ProtocolFactory: TypeAlias = Callable[[], asyncio.Protocol]

SWEEP_SECONDS = 5
_HALF_CLOSED_SECONDS = 0.1
_LINGER_SECONDS = 1
"""Closing with bytes unread would reset the connection, and the client would miss the refusal."""


class HttpConnections:
    """What a server's connections share. One timer watches them all, while there are any."""

    def __init__(
        self,
        dispatch: Dispatch,
        refuse: Callable[[Request, ApiError], Response],
        refuse_held: RefuseHeld,
        passes_health_check: Callable[[Request, Client], bool],
        load_aiohttp: Callable[[], Awaitable[ProtocolFactory]],
        most: int,
    ) -> None:
        self.refuse = refuse
        self.passes_health_check = passes_health_check
        self.most = most
        self.open: set[HttpConnection] = set()
        self.handshakes: dict[HttpConnection, tuple[socket.socket, asyncio.Task[None]]] = {}
        """The connections that will open if their TLS handshake succeeds."""
        self.batch = RequestBatch(dispatch, refuse_held)
        self.unanswered_bytes = 0
        self.closing = False
        self._load_aiohttp = load_aiohttp
        self._aiohttp: asyncio.Future[ProtocolFactory] | None = None
        self._next_sweep: asyncio.TimerHandle | None = None
        self._all_closed = asyncio.Event()

    def aiohttp(self) -> asyncio.Future[ProtocolFactory]:
        if self._aiohttp is None or (self._aiohttp.done() and self._aiohttp.exception()):
            self._aiohttp = asyncio.ensure_future(self._load_aiohttp())
        return self._aiohttp

    def count(self) -> int:
        return len(self.open) + len(self.handshakes)

    def add(self, connection: "HttpConnection") -> None:
        self.handshakes.pop(connection, None)
        self.open.add(connection)
        self.batch.loop = asyncio.get_running_loop()
        self._all_closed.clear()
        self._schedule_sweep()

    def remove(self, connection: "HttpConnection") -> None:
        self.open.discard(connection)
        if not self.open:
            self._all_closed.set()

    def sweep(self) -> None:
        for connection in tuple(self.open):
            connection.check_timeouts()

    async def close(self, grace_seconds: float) -> None:
        """Lets the replies that are being made leave, for so long."""
        self.closing = True
        for connection in tuple(self.open):
            connection.close_when_answered()
        await self._end_handshakes()
        if self.open:
            try:
                await asyncio.wait_for(self._all_closed.wait(), grace_seconds)
            except TimeoutError:
                for connection in tuple(self.open):
                    connection.transport.abort()
                await self._all_closed.wait()
        await self.batch.close()
        if self._next_sweep:
            self._next_sweep.cancel()
        if self._aiohttp:
            await asyncio.wait([self._aiohttp])

    async def _end_handshakes(self) -> None:
        for accepted, _ in self.handshakes.values():
            with suppress(OSError):  # it has just ended by itself
                accepted.shutdown(socket.SHUT_RDWR)
        await asyncio.gather(*(task for _, task in self.handshakes.values()))

    def _schedule_sweep(self) -> None:
        def due() -> None:
            self._next_sweep = None
            self.sweep()
            self._schedule_sweep()

        if self.open and not self._next_sweep:
            self._next_sweep = asyncio.get_running_loop().call_later(SWEEP_SECONDS, due)


class HttpConnection(asyncio.Protocol):
    """Passes everything on to aiohttp. `front.FrontConnection` first answers what it can.

    This object stays the transport's protocol, so one set of limits covers both ways in.
    """

    transport: asyncio.Transport
    client: Client

    def __init__(self, connections: HttpConnections, vpc_endpoint: str | None) -> None:
        self._connections = connections
        self._vpc_endpoint = vpc_endpoint
        self._buffer = bytearray()
        self._aiohttp: asyncio.Protocol | None = None
        self._handed_over = False
        self._refused = False
        self._held = 0
        """Bytes read and not yet answered."""
        self._sweeps = 0
        """Since a request began to arrive, or was answered."""
        self._answering = False
        self.cancel_answer: Callable[[], object] | None = None
        """Ends the answer in progress."""
        self._streaming = False
        self._unread_replies = False
        self._sent_all = False
        """The client has closed its sending side."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.client = Client.at(transport, self._vpc_endpoint)
        connections = self._connections
        connections.add(self)
        left = descriptors.left_above(transport.get_extra_info("socket").fileno())
        if connections.closing:
            transport.close()
        elif left < descriptors.RESERVE:
            log.warning("connections are refused, at the limit of open files")
            self._refuse_as_busy("The broker is at its limit of open files (ulimit -n).")
            if left < descriptors.RESERVE // 2:  # a refusal would keep its descriptor for a second
                transport.close()
        elif connections.count() > connections.most:
            self._refuse_as_busy(f"The broker holds its limit of {connections.most} connections.")

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.remove(self)
        self._drop_buffer()
        self._cancel_if_harmless()
        if self._aiohttp:
            self._aiohttp.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._refused or not (self._streaming or self._hold(len(data))):
            return
        if self._aiohttp:
            self._aiohttp.data_received(data)
        else:
            self._buffer += data
            self._buffered()

    def eof_received(self) -> bool:
        """Stays open for the replies that are owed. A wait or a stream ends as on a hang-up."""
        self._sent_all = self.client.cancellable_wait.too_late = True
        if self.client.secure or self._refused or self._can_cancel():
            return False
        if self._handed_over and (self._held or self._answering):
            self._close_after_aiohttp()
            return True
        return self._answering or self._unread_replies

    def pause_writing(self) -> None:
        self._unread_replies = True
        self._sweeps = 0
        if self._aiohttp:
            self._aiohttp.pause_writing()

    def resume_writing(self) -> None:
        self._unread_replies = False
        self._sweeps = 0
        if self._aiohttp:
            self._aiohttp.resume_writing()

    def begin_answer(self, cancel: Callable[[], object] | None, *, streaming: bool = False) -> None:
        """A request has arrived, and is no longer timed. A streaming one limits itself."""
        self._answering, self.cancel_answer, self._streaming = True, cancel, streaming

    def end_answer(self) -> None:
        self._answering, self.cancel_answer, self._streaming = False, None, False
        self._sweeps = 0
        self._connections.unanswered_bytes -= self._held - len(self._buffer)
        self._held = len(self._buffer)

    def check_timeouts(self) -> None:
        if self._answering and not self._unread_replies:
            return
        self._sweeps += 1
        is_slow = self._held or self._unread_replies
        allowed = limits.SLOW_SECONDS if is_slow else limits.IDLE_SECONDS
        if self._sweeps * SWEEP_SECONDS <= allowed:
            return
        if self._held and not self._unread_replies:
            message = f"The request did not arrive within {limits.SLOW_SECONDS} seconds."
            self._refuse(ApiError("RequestTimeout", message, 408))
        else:
            self.transport.abort()

    def close_when_answered(self) -> None:
        # A stream that could be cancelled, such as a tail, has no end to wait for.
        if not self._answering or (self._streaming and self.cancel_answer):
            self.transport.close()
            if self.client.secure and not self._unread_replies:
                self.transport.abort()  # or TLS waits for an idle client to return its goodbye

    def _cancel_if_harmless(self) -> None:
        """The client has gone. That ends a stream of reads, or a wait, and never a change."""
        if self.cancel_answer and self._can_cancel():
            self.cancel_answer()

    def _can_cancel(self) -> bool:
        return self._streaming or self.client.cancellable_wait.active

    def _close_after_aiohttp(self) -> None:
        """It does not say whether it holds a whole request, so it is given a moment to begin."""

        def check() -> None:
            if self._answering and not self._can_cancel():
                self._close_after_aiohttp()
            else:
                self.transport.close()

        if not self.transport.is_closing():
            asyncio.get_running_loop().call_later(_HALF_CLOSED_SECONDS, check)

    def _buffered(self) -> None:
        self._hand_over()

    def _hand_over(self) -> None:
        """aiohttp gets the connection for good, beginning with the bytes in the buffer."""
        if self._handed_over:
            return
        self._handed_over = True
        loading = self._connections.aiohttp()
        if loading.done():
            self._attach(loading)
        else:
            self.transport.pause_reading()
            loading.add_done_callback(self._attach)

    def _attach(self, loaded: asyncio.Future[ProtocolFactory]) -> None:
        if self.transport.is_closing() or self._refused:
            return
        if error := loaded.exception():
            log.error("the HTTP application did not load", exc_info=error)
            self._refuse(ApiError("InternalFailure", "The broker's log says why.", 500))
            return
        self.transport.resume_reading()
        self._aiohttp = loaded.result()()
        self._aiohttp.connection_made(self.transport)
        data = bytes(self._buffer)
        self._buffer.clear()
        self._aiohttp.data_received(data)

    def _hold(self, size: int) -> bool:
        """Counts bytes as unanswered, unless there is no room for them."""
        if not self._held:
            self._sweeps = 0
        self._held += size
        self._connections.unanswered_bytes += size
        if (
            self._held > limits.SMALL_REQUEST_BYTES
            and self._connections.unanswered_bytes > limits.MAX_UNANSWERED_BYTES
        ):
            self._refuse_as_busy("The broker is reading too many large requests at once.")
            return False
        return True

    def _refuse_as_busy(self, reason: str) -> None:
        self._refuse(ApiError("ServiceUnavailable", f"{reason} Try again shortly.", 503))

    def _refuse(self, error: ApiError) -> None:
        if self._refused or self.transport.is_closing():
            return
        self._refused = True
        if not self._aiohttp:  # which keeps what it has read until the connection is lost
            self._drop_buffer()
        if self._answering:  # a refusal would pass for the answer
            self.transport.abort()
            return
        response = self._connections.refuse(Request.of("POST", "/", ()), error)
        self.transport.write(as_bytes(response, close=True))
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.transport.abort)

    def _drop_buffer(self) -> None:
        self._buffer.clear()
        self._connections.unanswered_bytes -= self._held
        self._held = 0
