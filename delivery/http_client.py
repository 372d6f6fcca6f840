"""The port of the one HTTP client, which webhooks, functions and pipes use."""

import errno
from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self

REQUEST_BYTES = 32 * 1024
"""What a request costs in the work budget, beyond the size of its body."""


class OutboundError(Exception):
    """No reply came. The text is a plain reason, with no URL or password in it."""

    def __init__(self, reason: str, *, retryable: bool = True, connected: bool = True) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.connected = connected
        """If not, the request has surely not arrived."""

    @classmethod
    def timed_out(cls, seconds: float, *, connected: bool = True) -> Self:
        return cls(f"no answer within {seconds:g} s", connected=connected)

    @classmethod
    def not_connected(cls, cause: BaseException | None) -> "OutboundError":
        if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
            return OutOfDescriptors(str(cause.strerror), connected=False)
        if isinstance(cause, PermissionError):  # at each of the name's addresses
            return cls(str(cause.strerror), retryable=False, connected=False)
        return cls(f"cannot connect: {cause}", connected=False)

    @classmethod
    def broke_off(cls, how: str) -> Self:
        return cls(f"the exchange broke off ({how})")


class OutOfDescriptors(OutboundError):
    """The client waits this out. It is no fault of the endpoint's, and must use up no attempt."""


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    truncated: bool
    """The body was longer than allowed, and this is its beginning."""


class HttpClient(Protocol):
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
        """Make one request, or raise `OutboundError`.

        Credentials in the URL serve Basic and Digest authentication.
        """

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
        """As `request`, at a fraction of the cost.

        No header may hold a line break, and the reply to a success comes without its headers.
        With `may_resend`, a request that a reused connection leaves unanswered is sent on a new
        one, although it may have arrived.
        """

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
        """As `request`, and nearly as quick as `post` for a POST with lower-case headers."""

    async def lacks_range_for(self, url: str) -> bool:
        """Whether this node refuses the URL, and another `--allow-outbound` would admit it."""
