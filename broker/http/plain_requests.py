"""Reads the requests that SDKs send: a keep-alive HTTP/1.1 POST with a Content-Length.

Whatever is not exactly that is left to aiohttp, so this reader has no errors of its own to word.
httptools checks the syntax, and fills a dict with the headers without calling into Python.
"""

import re
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import httptools

from fanq.broker.http.messages import Request, Spelling
from fanq.broker.wire.limits import MAX_BODY_BYTES, MAX_HEADERS, SMALL_REQUEST_BYTES

_LONGEST_HEAD = SMALL_REQUEST_BYTES // 2
_LINE = re.compile(rb"POST (/(?!/|_fanq)[\w./-]*) HTTP/1\.1\r\n")
_NO_LINE = b"POST / HTTP/1.1\r\n"
_FOR_AIOHTTP = frozenset(
    (
        b"transfer-encoding",
        b"content-encoding",
        b"expect",
        b"upgrade",
        b"proxy-connection",
        b"sec-websocket-key1",
    )
)
_UNPARSABLE = (httptools.HttpParserError, httptools.HttpParserUpgrade)


class NotPlain(Exception):
    pass


class _Layout(NamedTuple):
    """What follows from a request's header names alone."""

    spelling: Spelling
    content_length: bytes
    connection: bytes
    size: int
    """Of the headers and the blank line, less the headers' values."""


@lru_cache(maxsize=256)
def _layout(names: tuple[bytes, ...]) -> _Layout:
    spelling = Spelling(names)
    if (
        len(spelling) != len(names)
        or len(names) > MAX_HEADERS // 2
        or not (spelling.host and b"content-length" in spelling)
        or not _FOR_AIOHTTP.isdisjoint(spelling)
    ):
        raise NotPlain
    size = sum(len(name) + len(": \r\n") for name in names) + len("\r\n")
    return _Layout(spelling, spelling[b"content-length"], spelling.get(b"connection", b""), size)


class PlainRequests:
    __slots__ = ("_feed", "_fields", "_head_size", "_layout", "_line", "_names", "_path", "size")

    _layout: _Layout

    def __init__(self) -> None:
        self._fields: dict[bytes, bytes] = {}
        callbacks = SimpleNamespace(on_header=self._fields.__setitem__)
        self._feed = httptools.HttpRequestParser(callbacks).feed_data
        self._line, self._path = _NO_LINE, "/"
        self._names: tuple[bytes, ...] | None = None
        self._head_size = 0
        """Of the request whose body is awaited, if there is one."""
        self.size = 0
        """Of the request whose head was read last."""

    @property
    def wanted(self) -> tuple[int, int]:
        """The fewest bytes worth giving to `read`, and the most that it needs."""
        return (self.size, self.size) if self._head_size else (1, _LONGEST_HEAD)

    def read(self, data: bytes) -> Request | None:
        """The request that `data` begins with, once all of it is there. Raises `NotPlain`.

        Its headers are valid until the next call.
        """
        fields = self._fields
        head_size = self._head_size
        if not head_size:
            head_size = data.find(b"\r\n\r\n", 0, _LONGEST_HEAD) + 4
            if head_size < 4:
                _check_beginning(data)
                return None
            if not data.startswith(self._line):
                self._read_line(data)
            fields.clear()
            try:
                self._feed(data[:head_size])
            except _UNPARSABLE:
                raise NotPlain from None
            names = tuple(fields)
            if names != self._names:
                self._layout, self._names = _layout(names), names
            _, content_length, connection, size = self._layout
            # The sum falls short if a header is repeated, or spaced in any but the usual way.
            if len(self._line) + size + len(b"".join(fields.values())) != head_size:
                raise NotPlain
            if connection and fields[connection].lower() != b"keep-alive":
                raise NotPlain
            try:
                body_size = int(fields[content_length])
            except ValueError:  # thousands of leading zeros
                raise NotPlain from None
            if body_size > MAX_BODY_BYTES:
                raise NotPlain
            self.size = head_size + body_size
        if len(data) < self.size:
            self._head_size = head_size
            return None
        self._head_size = 0
        body = data[head_size : self.size]
        self._feed(body)
        return Request("POST", self._path, "", fields, self._layout.spelling, body)

    def _read_line(self, data: bytes) -> None:
        found = _LINE.match(data)
        if not found:
            raise NotPlain
        self._line, self._path = found[0], found[1].decode()


def _check_beginning(data: bytes) -> None:
    """Of a head that has not ended: is it worth waiting for?"""
    if (
        not b"POST /".startswith(data[:6])
        or len(data) >= _LONGEST_HEAD
        or data.count(b"\n") != data.count(b"\r\n")
    ):
        raise NotPlain
