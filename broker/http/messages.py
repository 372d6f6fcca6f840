"""A request and a response, whichever way they came in."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct


class Request(Struct, gc=False):
    method: str
    path: str
    """As sent, still percent-encoded."""
    query: str
    """As sent, without the question mark."""
    fields: dict[bytes, bytes]
    """The headers, named as the client spelled them. Repeated ones are joined with commas."""
    spelling: dict[bytes, bytes]
    """From each header's lower-case name to its name in `fields`."""
    body: bytes
    streamed: bool = False
    """The body has not been read, so `body` is empty and only the headers can vouch for it."""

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
        fields: dict[bytes, bytes] = {}
        for spelled, value in headers:
            name = spelled.lower()
            fields[name] = fields[name] + b"," + value if name in fields else value
        path, _, query = target.partition("?")
        return cls(method, path, query, fields, {name: name for name in fields}, body, streamed)

    def header(self, name: bytes) -> bytes:
        """The header with this lower-case name; empty if there is none."""
        return self.fields[self.spelling[name]] if name in self.spelling else b""


class Response(Struct, gc=False):
    status: int
    content_type: str
    body: bytes
    request_id: str
    headers: tuple[tuple[str, str], ...] = ()
