"""Reads the requests that SDKs send: a keep-alive HTTP/1.1 POST with a Content-Length.

A client sends the same header names in the same order with every request. httptools reads the
first head, and its names become a pattern that reads the later ones in a third of the time, with
any values. The pattern admits only the plainest spelling of HTTP. Whatever it does not admit is
left to aiohttp, so this reader has no errors of its own to word.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import TypeAlias

import httptools

from fanq.broker.wire.limits import KIB, MAX_BODY_BYTES, SMALL_REQUEST_BYTES
from fanq.broker.wire.messages import HeaderIndex, Request

MatchHead: TypeAlias = Callable[[bytes, int, int], re.Match[bytes] | None]

_LONGEST_HEAD = 8 * KIB
# These two keep a new pattern quick to compile.
_MOST_HEADERS = 32
_MOST_NAME_BYTES = 600

_LINE = rb"POST ()(/(?!/|_fanq)[\w./-]*+) HTTP/1\.1\r\n"
"""Its groups are the first two fields: the empty one that `HeaderIndex` needs, and the path."""
_VALUE = rb"([!-~][ -~]*+(?<! )|)"
"""It may be empty, as the Ruby SDK's Accept-Encoding is."""
_VALUES = {b"content-length": rb"([0-9]{1,7}+)", b"connection": rb"([Kk]eep-[Aa]live)"}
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
_OTHER_HEADERS = rb"(?:(?i:user-agent|accept|accept-encoding|connection): [ -~]*+\r\n){0,4}"
_HEALTH_CHECK = re.compile(
    rb"GET /_fanq/health HTTP/1\.1\r\n%b(?i:host): ([!-~]++)\r\n%b\r\n" % ((_OTHER_HEADERS,) * 2)
)


class NotPlain(Exception):
    pass


class PlainRequests:
    """The reader of one connection."""

    __slots__ = ("_content_length", "_header_index", "_match", "size")

    _header_index: HeaderIndex
    _content_length: int

    def __init__(self) -> None:
        self._match: MatchHead = _no_pattern_yet
        self.size = 0
        """Of the request whose head was read last."""

    def read(self, data: bytes) -> Request | None:
        """The request that `data` begins with, if all of it is there. Raises `NotPlain`."""
        head = self._match(data, 0, _LONGEST_HEAD) or self._learn(data)
        if head is None:
            return None
        fields = head.groups()
        start = head.end()
        self.size = end = start + int(fields[self._content_length])
        if end - start > MAX_BODY_BYTES:
            raise NotPlain
        if len(data) < end:
            return None
        return Request("POST", fields[1].decode(), "", fields, self._header_index, data[start:end])

    def read_small(self, data: bytes) -> Request | None:
        """A shortcut for `read`: `data` is one small request, with the same headers as the last."""
        if len(data) <= SMALL_REQUEST_BYTES and (head := self._match(data, 0, _LONGEST_HEAD)):
            fields, body = head.groups(), data[head.end() :]
            if len(body) == int(fields[self._content_length]):
                return Request("POST", fields[1].decode(), "", fields, self._header_index, body)
        return None

    def _learn(self, data: bytes) -> re.Match[bytes] | None:
        end = data.find(b"\r\n\r\n", 0, _LONGEST_HEAD)
        if not b"POST /".startswith(data[:6]):
            raise NotPlain
        if end < 0:
            if len(data) >= _LONGEST_HEAD or data.count(b"\n") != data.count(b"\r\n"):
                raise NotPlain
            return None
        self._match, self._header_index = _pattern(_header_names(data[: end + 4]))
        self._content_length = self._header_index[b"content-length"]
        head = self._match(data, 0, _LONGEST_HEAD)
        if head is None:
            raise NotPlain
        return head


def health_check(data: bytearray) -> Request | None:
    """The request, if `data` is a health check as curl or a container runtime sends it."""
    found = _HEALTH_CHECK.fullmatch(data, 0, _LONGEST_HEAD)
    return Request.of("GET", "/_fanq/health", [(b"host", found[1])]) if found else None


def _no_pattern_yet(data: bytes, start: int, end: int) -> None:
    return None


def _header_names(head: bytes) -> tuple[bytes, ...]:
    headers: dict[bytes, bytes] = {}
    parser = httptools.HttpRequestParser(SimpleNamespace(on_header=headers.__setitem__))
    try:
        parser.feed_data(head)
    except (httptools.HttpParserError, httptools.HttpParserUpgrade):
        raise NotPlain from None
    return tuple(headers)


@lru_cache(maxsize=256)
def _pattern(names: tuple[bytes, ...]) -> tuple[MatchHead, HeaderIndex]:
    header_index = HeaderIndex([name.lower() for name in names], first=2)
    if (
        not len(header_index) == len(names) <= _MOST_HEADERS
        or sum(map(len, names)) > _MOST_NAME_BYTES
        or not (header_index.host and b"content-length" in header_index)
        or not _FOR_AIOHTTP.isdisjoint(header_index)
    ):
        raise NotPlain
    lines = [
        rb"%b: %b\r\n" % (re.escape(name), _VALUES.get(name.lower(), _VALUE)) for name in names
    ]
    return re.compile(_LINE + b"".join(lines) + rb"\r\n").match, header_index
