"""What an action knows about a call, besides its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from fanq.core.api.arn import Arn
from fanq.core.iam.caller import Caller
from fanq.core.runtime.held_reply import HeldReply

Keys: TypeAlias = Mapping[str, str | tuple[str, ...] | None]
"""Condition keys. None stands for a value that AWS would supply and fanq does not know."""


class Headers(Protocol):
    def header(self, name: bytes) -> bytes:
        """The header with this lower-case name; empty if there is none."""


class CancellableWait:
    """Within this block, and nowhere else, a caller who hangs up cancels the call.

    Cancelling elsewhere could leave a commit without its counts, its trace or its next step.
    """

    __slots__ = ("active", "too_late")

    def __init__(self) -> None:
        self.active = False
        self.too_late = False
        """The caller may have hung up already, so no wait should begin."""

    def __enter__(self) -> None:
        self.active = True

    def __exit__(self, *_: object) -> None:
        self.active = False


@dataclass(slots=True, eq=False, repr=False)
class Peer:
    """The other end of a connection."""

    address: str = ""
    secure: bool = False
    vpc_endpoint: str | None = None
    cancellable_wait: CancellableWait = field(default_factory=CancellableWait, kw_only=True)
    is_operator: bool = field(default=False, kw_only=True)
    """Whoever started the broker, through its options or its process. Never a connection."""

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
    request: Headers | None = None
    """None in a call that the broker makes itself."""
    held_reply: HeldReply | None = None
    """Set if the reply can wait for a sync by itself."""
    keys: Keys | None = None
    """Condition keys that come from the call's parameters, such as its tags."""

    @classmethod
    def internal(cls, account: str, region: str, base_url: str = "") -> Self:
        """A call that the broker makes itself, as the account's administrator."""
        return cls(
            Caller.administrator(account, internal=True), region, base_url, Peer(secure=True)
        )

    @classmethod
    def from_operator(cls, account: str, region: str, base_url: str = "") -> Self:
        """As `internal`, for the operator's own files, which may name local code to run."""
        peer = Peer(secure=True, is_operator=True)
        return cls(cls.internal(account, region).caller, region, base_url, peer)


def in_region_of(call: Call, arn: str) -> Call:
    """For fanq's own API, where the ARN alone names the region."""
    parsed = Arn.parse(arn)
    return replace(call, region=parsed.region) if parsed else call
