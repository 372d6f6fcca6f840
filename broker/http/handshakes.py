"""TLS handshakes, which count as connections from their first moment.

A TLS server of asyncio's tells nobody of a client until its handshake has succeeded. So an https
listener accepts plain TCP, and each socket for which there is room is opened again with TLS.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from ssl import SSLContext
from typing import cast

from fanq.broker.http.connection import HttpConnection, HttpConnections
from fanq.broker.runtime import descriptors
from fanq.broker.wire.limits import HANDSHAKE_SECONDS


class Handshake(asyncio.Protocol):
    def __init__(
        self,
        connections: HttpConnections,
        new_connection: Callable[[], HttpConnection],
        tls: SSLContext,
    ) -> None:
        self._connections = connections
        self._new_connection = new_connection
        self._tls = tls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # `start_tls` would lose the client's first bytes: uvloop cannot pause reading this early.
        connections, accepted = self._connections, transport.get_extra_info("socket")
        has_room = descriptors.left_above(accepted.fileno()) > descriptors.RESERVE
        if has_room and not connections.closing and connections.count() < connections.most:
            with suppress(OSError):  # no file descriptor is left
                self._begin(accepted.dup())
        cast(asyncio.Transport, transport).abort()

    def _begin(self, accepted: socket.socket) -> None:
        connection = self._new_connection()
        task = asyncio.create_task(self._shake(connection, accepted))
        self._connections.handshakes[connection] = accepted, task

    async def _shake(self, connection: HttpConnection, accepted: socket.socket) -> None:
        try:
            with suppress(OSError):  # the client left, stalled or spoke no TLS
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: connection,
                    accepted,
                    ssl=self._tls,
                    ssl_handshake_timeout=HANDSHAKE_SECONDS,
                )
        finally:
            self._connections.handshakes.pop(connection, None)
