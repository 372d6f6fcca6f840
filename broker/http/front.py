"""The hot path: answers plain API calls without aiohttp.

A connection's requests are answered one at a time, so pipelined replies leave in order.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from fanq.broker.http.connection import HttpConnection, HttpConnections
from fanq.broker.http.plain_requests import NotPlain, PlainRequests, health_check
from fanq.broker.wire.limits import MAX_PIPELINED_BYTES
from fanq.broker.wire.messages import Request, Response, as_bytes
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.log import log


class FrontConnection(HttpConnection):
    def __init__(self, connections: HttpConnections, vpc_endpoint: str | None) -> None:
        super().__init__(connections, vpc_endpoint)
        self._batch = connections.batch
        self._requests = PlainRequests()
        self._loop = asyncio.get_running_loop()
        self._at_rest = False
        """Nothing is buffered or being answered, so the next bytes begin a request."""
        self._reading_paused = False

    def data_received(self, data: bytes) -> None:
        # Nearly always these bytes are one whole request, which needs no buffer.
        if self._at_rest and (request := self._requests.read_small(data) or self._read_large(data)):
            self._at_rest, self._answering = False, True
            self._batch.add(self, request)
        else:
            self._at_rest = False
            super().data_received(data)

    def _read_large(self, data: bytes) -> Request | None:
        """The request, if `data` is all of it and no more. It counts toward the limit of bytes."""
        with suppress(NotPlain):  # `_buffered` will find the same, and hand over
            request = self._requests.read(data)
            if request and len(data) == self._requests.size and self._hold(len(data)):
                return request
        return None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._at_rest = False

    def resume_writing(self) -> None:
        super().resume_writing()
        self._loop.call_soon(self._buffered)

    def _hand_over(self) -> None:
        # Nearly every broker is probed, and aiohttp would add a quarter to its idle memory.
        check = health_check(self._buffer)
        if check and self._connections.passes_health_check(check, self.client):
            healthy = Response(200, "application/json", b'{"status":"ok"}', new_uuid())
            self.transport.write(as_bytes(healthy, close=True))
            self.transport.close()
        else:
            super()._hand_over()

    def reply(self, response: Response, date: str) -> None:
        transport = self.transport
        if transport.is_closing():
            pass
        elif response.status == 200 and not response.headers and not self._connections.closing:
            body = response.body
            transport.write(
                f"HTTP/1.1 200 OK\r\nx-amzn-RequestId: {response.request_id}\r\n"
                f"Content-Type: {response.content_type}\r\nDate: {date}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n".encode()
                + body
            )
        else:
            transport.write(as_bytes(response, close=self._connections.closing))
            if self._connections.closing:
                transport.close()
        if self._held or self._unread_replies or self._sent_all:
            self.end_answer()
            self._buffered()
        else:
            # `cancel_answer` may stay, since it is used only during a wait or a stream.
            self._answering, self._sweeps, self._at_rest = False, 0, True

    def abort(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            log.error("request failed", exc_info=error)
        self.transport.abort()

    def _buffered(self) -> None:
        """Answers the next request in the buffer, if it is whole and the last is answered."""
        if self._handed_over or self._refused or self.transport.is_closing():
            return
        if self._answering or self._unread_replies:
            if len(self._buffer) > MAX_PIPELINED_BYTES and not self._reading_paused:
                self._reading_paused = True
                self.transport.pause_reading()
            return
        try:
            request = self._take_request()
        except NotPlain:
            self._hand_over()
            return
        if request is None and self._sent_all:
            self.transport.close()
        elif request is None:
            self._at_rest = not self._buffer
            if self._reading_paused:
                self._reading_paused = False
                self.transport.resume_reading()
        else:
            self._at_rest, self._answering = False, True
            self._batch.add(self, request)
            self._buffered()  # which stops reading if too much more is waiting

    def _take_request(self) -> Request | None:
        # Read in place: a large body would otherwise be copied for each piece that arrives.
        request = self._requests.read(cast(bytes, self._buffer)) if self._buffer else None
        if request:
            request.body = bytes(request.body)
            del self._buffer[: self._requests.size]
        return request


class ForwardingConnection(FrontConnection):
    """With `forward`, calls to other services go to aiohttp, which can stream their replies."""

    def __init__(
        self,
        other_service: Callable[[Request], str],
        connections: HttpConnections,
        vpc_endpoint: str | None,
    ) -> None:
        super().__init__(connections, vpc_endpoint)
        self._requests = _ServedRequests(other_service)


class _ServedRequests(PlainRequests):
    def __init__(self, other_service: Callable[[Request], str]) -> None:
        super().__init__()
        self._other_service = other_service

    def read_small(self, data: bytes) -> Request | None:
        request = super().read_small(data)
        return None if request and self._other_service(request) else request

    def read(self, data: bytes) -> Request | None:
        request = super().read(data)
        if request and self._other_service(request):
            raise NotPlain
        return request
