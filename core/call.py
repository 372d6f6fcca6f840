"""What an action knows about a call, besides its parameters."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from fanq.core.caller import Caller


@dataclass(slots=True)
class Peer:
    """The other end of a connection."""

    address: str = ""
    secure: bool = False
    vpc_endpoint: str | None = None

    def is_connected(self) -> bool:
        return True


class Call(Struct, gc=False):
    caller: Caller
    region: str
    base_url: str
    """The scheme and host that the caller used, with no trailing slash."""
    peer: Peer
    path: str = "/"
    """A call sent to a queue's URL names the queue here."""
    trace_header: str | None = None
    over_query: bool = False

    @classmethod
    def internal(cls, account: str, region: str, base_url: str = "") -> Self:
        """A call that the broker makes itself, as the account's administrator."""
        return cls(Caller.administrator(account), region, base_url, Peer(secure=True))
