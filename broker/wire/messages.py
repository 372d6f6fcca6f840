"""A request and a response, whichever way they came in."""

from asyncio import BaseTransport
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from time import time
from typing import Self
from wsgiref.handlers import format_date_time

from msgspec import Struct

from fanq.core.iam.call import Peer

_BROWSER_OR_PROXY = frozenset(
    (b"origin", b"sec-fetch-site", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto")
)


class HeaderIndex(dict[bytes, int]):
    """From each header's lower-case name to its place in `Request.fields`.

    A client sends the same names with every request, so what follows from them is worked out
    once. The attribute of an absent header is 0, and that field is always empty.
    """

    __slots__ = (
        "authorization",
        "content_type",
        "from_browser_or_proxy",
        "host",
        "target",
        "trace",
    )

    def __init__(self, names: Iterable[bytes], first: int = 1) -> None:
        super().__init__((name, place) for place, name in enumerate(names, first))
        self.authorization = self.get(b"authorization", 0)
        self.host = self.get(b"host", 0)
        self.content_type = self.get(b"content-type", 0)
        self.target = self.get(b"x-amz-target", 0)
        self.trace = self.get(b"x-amzn-trace-id", 0)
        self.from_browser_or_proxy = not _BROWSER_OR_PROXY.isdisjoint(self)


class Request(Struct, gc=False):
    method: str
    path: str
    """As sent, still percent-encoded."""
    query: str
    """As sent, without the question mark."""
    fields: tuple[bytes, ...]
    """The headers' values. Those of a repeated header are joined with commas."""
    header_index: HeaderIndex
    body: bytes
    streamed: bool = False
    """The body has not been read, so `body` is empty and the signature covers its declared hash."""
    mount: str = ""
    """What came before `path`, if the broker is mounted under a prefix. A signature covers both."""

    @classmethod
    def of(
        cls,
        method: str,
        target: str,
        headers: Iterable[tuple[bytes, bytes]],
        body: bytes = b"",
        *,
        streamed: bool = False,
    ) -> Self:
        values: dict[bytes, bytes] = {}
        for sent, value in headers:
            name = sent.lower()
            values[name] = values[name] + b"," + value if name in values else value
        path, _, query = target.partition("?")
        return cls(
            method, path, query, (b"", *values.values()), HeaderIndex(values), body, streamed
        )

    def header(self, name: bytes) -> bytes:
        """The header with this lower-case name; empty if there is none."""
        return self.fields[self.header_index.get(name, 0)]

    def headers(self, errors: str) -> dict[str, str]:
        """All of them as text, by lower-case name. `errors` is as for `bytes.decode`."""
        places = self.header_index.items()
        return {
            name.decode("latin-1"): self.fields[at].decode(errors=errors) for name, at in places
        }


class Response(Struct, gc=False):
    status: int
    content_type: str
    body: bytes
    request_id: str
    headers: tuple[tuple[str, str], ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Client(Peer):
    """A peer, with its connection and the last Host that the guards accepted from it."""

    transport: BaseTransport | None = None
    prefix: str = ""
    """The path under which the application is mounted."""
    host: bytes | None = None
    base_url: str = ""
    region: str | None = None
    """The one that `host` names, for a call whose credentials name none."""

    @classmethod
    def at(cls, transport: BaseTransport, vpc_endpoint: str | None = None) -> Self:
        peer = transport.get_extra_info("peername")
        address = peer[0].removeprefix("::ffff:") if isinstance(peer, tuple) else ""
        secure = transport.get_extra_info("sslcontext") is not None
        return cls(address, secure, vpc_endpoint, transport)

    def is_connected(self) -> bool:
        """One that has closed its sending side cannot be told from one that has gone."""
        transport = self.transport
        return not (transport is None or transport.is_closing() or self.cancellable_wait.too_late)


_last_date = (0.0, "")
"""The start of a second, and its text."""


def http_date() -> str:
    global _last_date
    second, text = _last_date
    if not 0.0 <= time() - second < 1.0:
        second = time() // 1
        text = format_date_time(second)  # email.utils has one too, but takes 5 ms to import
        _last_date = second, text
    return text


def as_bytes(response: Response, *, close: bool) -> bytes:
    lines = [
        f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}",
        f"x-amzn-RequestId: {response.request_id}",
        f"Content-Type: {response.content_type}",
        f"Date: {http_date()}",  # by which SDKs correct a skewed clock
        *(f"{name}: {one_line(value)}" for name, value in response.headers),
    ]
    if response.status != HTTPStatus.NO_CONTENT:
        lines.append(f"Content-Length: {len(response.body)}")
    if close:
        lines.append("Connection: close")
    return "\r\n".join([*lines, "", ""]).encode() + response.body


def one_line(value: str) -> str:
    return value if value.isprintable() else "".join(filter(str.isprintable, value))
