"""The one HTTP client, for webhooks, functions and pipes.

It follows no redirect, uses no proxy and keeps no cookie. Each address is checked as its socket
is made, so a name cannot resolve to one address for the check and to another for the request.
"""

import asyncio
import errno
import re
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes, urlsplit

from fanq.broker.runtime import descriptors
from fanq.broker.runtime.trusted_certificates import TrustedCertificates
from fanq.core.api.errors import SetupError
from fanq.core.runtime.log import log
from fanq.delivery.http_client import HttpReply, OutboundError, OutOfDescriptors
from fanq.delivery.lease_in_hand import pause_work

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession
    from yarl import URL

    from fanq.broker.runtime.poster import Poster

_NAT64 = IPv6Network("64:ff9b::/96")
_METADATA = {ip_address("fd00:ec2::254"), ip_address("100.100.100.200")}
"""Cloud metadata services that are not link-local."""
_FRAMING_HEADERS = frozenset(
    ("host", "content-length", "transfer-encoding", "connection", "expect", "upgrade")
)
_LOWER_CASE_NAME = re.compile("[a-z0-9_-]+")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0


class AddressRules:
    def __init__(self, listed: Sequence[str], *, allow_private: bool) -> None:
        self.allow_private = allow_private
        try:
            self._listed: list[IPv4Network | IPv6Network] = [
                ip_network(text, strict=False) for text in listed
            ]
        except ValueError as error:
            raise SetupError(f"--allow-outbound: {error}") from None

    def lacks_range_for(self, hosts: Sequence[str]) -> bool:
        """Whether all of these IP addresses are refused, and one of them could be listed."""
        most_open = AddressRules([], allow_private=True)
        return all(map(self.refusal, hosts)) and not all(map(most_open.refusal, hosts))

    def refusal(self, host: str) -> str | None:
        """Why an IP address must not be reached, if that is so."""
        address = _unwrapped(ip_address(host.partition("%")[0]))
        if address.is_link_local or address.is_multicast or address in _METADATA:
            return f"{address} is a link-local, multicast or metadata address, which is refused"
        is_public = address.is_global and not address.is_reserved
        if isinstance(address, IPv6Address) and address.is_site_local:
            is_public = False
        if is_public or self.allow_private or any(address in each for each in self._listed):
            return None
        return f"{address} is a private address; list it with --allow-outbound"


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 address stands for, if there is one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


class Outbound:
    def __init__(self, rules: AddressRules) -> None:
        self._rules = rules
        self._session: ClientSession | None = None
        self._poster: Poster | None = None
        self._trusted = TrustedCertificates()
        self._opened = AsyncExitStack()

    async def request(
        self,
        method: str,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        *,
        timeout: float,
        max_reply_bytes: int,
    ) -> HttpReply:
        send = partial(self._request_once, method, url, body, headers, timeout, max_reply_bytes)
        return await _once_a_descriptor_is_free(send)

    async def _request_once(
        self,
        method: str,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        timeout: float,
        max_reply_bytes: int,
    ) -> HttpReply:
        if self._session is None:
            await asyncio.to_thread(import_module, "aiohttp")  # it would hold up the loop
        import aiohttp
        from yarl import URL

        try:
            target = URL(url)
            async with asyncio.timeout(timeout):
                # Without TLS, Basic would show everyone a password that Digest keeps secret.
                has_credentials = _has_credentials(url)
                withheld = target.scheme == "http" and has_credentials
                bare, with_basic = target.with_user(None), _with_credentials(headers, target)
                first = headers if withheld else with_basic
                reply = await self._send(method, bare, body, first, max_reply_bytes)
                challenge = reply.headers.get("WWW-Authenticate", "").lower()
                if reply.status == 401 and has_credentials and challenge.startswith("digest"):
                    digest = aiohttp.DigestAuthMiddleware(target.user or "", target.password or "")
                    reply = await self._send(method, bare, body, headers, max_reply_bytes, digest)
                elif withheld and reply.status in (401, 403):
                    reply = await self._send(method, bare, body, with_basic, max_reply_bytes)
                return reply
        except TimeoutError:
            raise OutboundError.timed_out(timeout) from None
        except aiohttp.ClientConnectorError as error:
            raise OutboundError.not_connected(error.__cause__) from None
        except ValueError:
            raise OutboundError("the URL or a header is not valid", retryable=False) from None
        except (aiohttp.ClientError, OSError) as error:
            raise OutboundError.broke_off(type(error).__name__) from None

    async def post(
        self,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        *,
        timeout: float,
        max_reply_bytes: int,
        may_resend: bool,
    ) -> HttpReply:
        if _has_credentials(url):
            return await self.request(
                "POST", url, body, headers, timeout=timeout, max_reply_bytes=max_reply_bytes
            )
        poster = self._poster or await self._load_poster()
        send = partial(poster.post, url, body, headers, timeout, max_reply_bytes, may_resend)
        return await _once_a_descriptor_is_free(send)

    async def invoke(
        self,
        method: str,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        *,
        timeout: float,
        max_reply_bytes: int,
    ) -> HttpReply:
        if method != "POST" or _has_credentials(url) or not _are_plain(headers):
            return await self.request(
                method, url, body, headers, timeout=timeout, max_reply_bytes=max_reply_bytes
            )
        poster = self._poster or await self._load_poster()
        send = partial(
            poster.post, url, body, headers, timeout, max_reply_bytes, is_invocation=True
        )
        return await _once_a_descriptor_is_free(send)

    async def lacks_range_for(self, url: str) -> bool:
        if self._rules.allow_private:
            return False
        from fanq.broker.runtime.resolver import HostResolver

        resolver = HostResolver()
        try:
            found = await resolver.resolve(urlsplit(url).hostname or "", 0, socket.AF_UNSPEC)
        except (OSError, ValueError):
            return False  # the delivery reports it
        finally:
            await resolver.close()
        return self._rules.lacks_range_for([each["host"] for each in found])

    async def close(self) -> None:
        await self._opened.aclose()

    async def _load_poster(self) -> "Poster":
        module = await asyncio.to_thread(import_module, "fanq.broker.runtime.poster")
        if self._poster is None:
            self._poster = module.Poster(self._checked_socket, self._trusted)
            self._opened.push_async_callback(self._poster.close)
        return self._poster

    async def _send(
        self,
        method: str,
        url: "URL",
        body: bytes,
        headers: Mapping[str, str],
        max_reply_bytes: int,
        *middlewares: Any,
    ) -> HttpReply:
        session = self._session or self._open()
        async with session.request(
            method,
            url,
            data=body,
            headers=headers,
            allow_redirects=False,
            middlewares=middlewares,
            ssl=await self._trusted.context() if url.scheme == "https" else True,
        ) as response:
            return await _read(response, max_reply_bytes)

    def _open(self) -> "ClientSession":
        import aiohttp

        from fanq.broker.runtime.resolver import HostResolver

        resolver = HostResolver()
        self._opened.push_async_callback(resolver.close)
        self._session = aiohttp.ClientSession(
            # A shared limit would let one hanging endpoint starve the rest. Each pump has its own.
            connector=aiohttp.TCPConnector(
                limit=0, resolver=resolver, socket_factory=self._checked_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Accept-Encoding"),
            # A small compressed reply can hide a huge one.
            auto_decompress=False,
        )
        self._opened.push_async_callback(self._session.close)
        return self._session

    def _checked_socket(self, address: tuple[Any, ...]) -> socket.socket:
        family, kind, protocol, _, (host, *_) = address
        # The resolver gives a literal such as 2130706433 the one spelling that can be checked.
        [(*_, (canonical, *_)), *_] = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
        if reason := self._rules.refusal(str(canonical)):
            raise PermissionError(errno.EACCES, reason)
        made = socket.socket(family, kind, protocol)
        if descriptors.left_above(made.fileno()) < descriptors.RESERVE:
            made.close()
            raise OSError(errno.EMFILE, "Too many open files")
        return made


async def _once_a_descriptor_is_free(send: Callable[[], Awaitable[HttpReply]]) -> HttpReply:
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            return await send()
        except OutOfDescriptors:
            log.warning("requests to endpoints wait, at the limit of open files")
        await pause_work(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _has_credentials(url: str) -> bool:
    return "@" in url and urlsplit(url).username is not None


def _with_credentials(headers: Mapping[str, str], url: "URL") -> Mapping[str, str]:
    """Basic, with the URL's own bytes. aiohttp would refuse all that is not Latin-1."""
    if url.raw_user is None and url.raw_password is None:
        return headers
    encoded = b64encode(unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}"))
    others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return {**others, "Authorization": f"Basic {encoded.decode()}"}


def _are_plain(headers: Mapping[str, str]) -> bool:
    """Whether they can be written as they are. aiohttp applies or refuses the others."""
    return (
        _FRAMING_HEADERS.isdisjoint(headers)
        and all(map(_LOWER_CASE_NAME.fullmatch, headers))
        and "".join(headers.values()).isprintable()
    )


async def _read(response: "ClientResponse", limit: int) -> HttpReply:
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return HttpReply(response.status, response.headers, bytes(body[:limit]), len(body) > limit)
