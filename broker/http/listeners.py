"""Where the broker listens: TCP with or without TLS, and Unix sockets."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from fanq.broker.settings import Settings
from fanq.core.api.errors import SetupError

_BACKLOG = 4096
_ACCEPTED_PER_TURN = 64


@dataclass(slots=True, eq=False, repr=False)
class Listener:
    scheme: str
    """http, https or unix."""
    host: str
    """For a Unix socket, its path."""
    port: int = 0
    vpc_endpoint: str | None = None
    _server: asyncio.Server | None = None
    _sockets: list[socket.socket] = field(default_factory=list)
    """Duplicates of the server's."""
    _accepting: set[asyncio.Task[object]] = field(default_factory=set)

    @classmethod
    def parse(cls, text: str) -> "Listener":
        with suppress(ValueError):
            url = urlsplit(text)
            options = dict(parse_qsl(url.query, strict_parsing=True))
            vpc_endpoint = options.pop("vpce", None)
            if url.scheme == "unix" and url.path and not (url.netloc or options):
                return cls("unix", url.path, 0, vpc_endpoint)
            is_bare = not (options or url.path.strip("/"))
            if (
                url.scheme in ("http", "https")
                and url.hostname
                and url.port is not None
                and is_bare
            ):
                return cls(url.scheme, url.hostname, url.port, vpc_endpoint)
        raise SetupError(
            f"Cannot listen on {text}: write http://HOST:PORT, https://HOST:PORT or unix:PATH, "
            "followed by ?vpce=NAME for a private endpoint."
        )

    @property
    def url(self) -> str:
        """How a client on this machine reaches it."""
        if self.scheme == "unix":
            return f"unix:{self.host}"
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def addresses(self) -> list[str]:
        """The IP addresses that it would bind."""
        if self.scheme == "unix":
            return []
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise SetupError(f"Cannot listen on {self.host}: {error}") from None
        return list(dict.fromkeys(str(address[0]) for *_, address in found))

    async def open(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        loop = asyncio.get_running_loop()

        def accepted() -> asyncio.Protocol:
            self._accept_more(protocol)
            return protocol()

        try:
            if self.scheme == "unix":
                _check_unused(self.host)
                self._server = await loop.create_unix_server(accepted, self.host, backlog=_BACKLOG)
                os.chmod(self.host, 0o660)
            else:
                # Each address of a name would pick its own port, so port 0 binds only the first.
                addresses = self.addresses()[: None if self.port else 1]
                self._server = await loop.create_server(
                    accepted, addresses, self.port, backlog=_BACKLOG
                )
                self.port = self._server.sockets[0].getsockname()[1]
            for each in self._server.sockets:
                # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
                duplicate = socket.fromfd(each.fileno(), each.family, each.type, each.proto)
                duplicate.setblocking(False)
                self._sockets.append(duplicate)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise SetupError(f"Cannot listen on {self.url}: {reason}.") from None

    def _accept_more(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        """uvloop accepts one connection in each turn, so under load a crowd would wait seconds."""
        loop = asyncio.get_running_loop()
        for listening in self._sockets:
            with suppress(OSError):  # none is waiting, or uvloop meets the same error next
                for _ in range(_ACCEPTED_PER_TURN):
                    connection, _ = listening.accept()
                    task = loop.create_task(_serve(protocol, connection))
                    self._accepting.add(task)
                    task.add_done_callback(self._accepting.discard)

    def close(self) -> None:
        while self._sockets:
            self._sockets.pop().close()
        if self._server:
            self._server.close()
            self._server = None
            if self.scheme == "unix":
                Path(self.host).unlink(missing_ok=True)


def listeners_of(settings: Settings) -> list[Listener]:
    has_tls = bool(settings.tls_cert or settings.tls_key or settings.tls_self_signed)
    first = Listener("https" if has_tls else "http", settings.host, settings.port)
    others = [Listener.parse(text) for text in settings.listen]
    if not has_tls and any(listener.scheme == "https" for listener in others):
        raise SetupError("An https listener needs --tls-cert and --tls-key, or --tls-self-signed.")
    return [first, *others]


async def _serve(protocol: Callable[[], asyncio.Protocol], connection: socket.socket) -> None:
    try:
        await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)
    except OSError:  # the client has gone already
        connection.close()


def _check_unused(path: str) -> None:
    """asyncio replaces a socket file even when another process is listening on it."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if probe.connect_ex(path) == 0:
            raise SetupError(f"Cannot listen on unix:{path}: another process is listening there.")
