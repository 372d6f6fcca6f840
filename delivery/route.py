"""A route: the way from one source to one target. It is all that a source says about delivery."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Protocol
from urllib.parse import urlsplit

from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import MINUTE, Millis
from fanq.delivery.log import DeliveryEvent
from fanq.delivery.notification import Notification
from fanq.queues.message import Entry
from fanq.queues.queue import Queue

_WARNING_INTERVAL = 10 * MINUTE


class Undeliverable(Exception):
    """A failure after which a message is not tried again."""

    def __init__(self, reason: str, code: str = "InvalidParameterValue", attempts: int = 1) -> None:
        super().__init__(reason)
        self.reason = reason
        """In plain words. It may quote a value from the message."""
        self.code = code
        """The target's error code; or `RetriesExhausted`, or `Refused` if no retry would help."""
        self.attempts = attempts

    @property
    def outcome(self) -> Literal["denied", "failed"]:
        return "denied" if self.code in ("AccessDenied", "AuthorizationError") else "failed"

    @property
    def message(self) -> str:
        """The reason without the target's error code, for a service that reports them apart."""
        return self.reason.removeprefix(f"{self.code}: ")

    @classmethod
    def of(cls, error: ApiError) -> "Undeliverable":
        return cls(f"{error.code}: {error.message}", error.code)


class TargetRequest(NamedTuple):
    """What a function or an HTTP endpoint is sent. A function gets only the body."""

    body: bytes
    headers: Mapping[str, str] = {}
    method: str = "POST"


class QueueOrTopic(Protocol):
    @property
    def arn(self) -> str: ...
    @property
    def fifo(self) -> bool: ...
    @property
    def content_based_deduplication(self) -> bool: ...


class Route:
    """A source subclasses this, and overrides what its service does differently."""

    source_type: ClassVar[str] = "source"
    """What log lines call the source, such as `topic`."""
    id = 0
    """Stands for the route in the delivery log."""
    owner = ""
    """The ARN under which the route is counted, and `Owners` knows its hidden queues."""
    dead_letter_arn: str | None = None
    id_suffix: str | None = None
    """Ends the id of each message that the route puts in a queue. None makes a random ending."""
    timeout: float = 5
    """Seconds that an HTTP endpoint may take to answer."""
    has_checked_headers = False
    """Each request is a POST whose headers are known to be valid, so it can take the fast way."""
    may_resend = False
    """An attempt may post twice, if the endpoint seems to have closed an idle connection."""
    is_batch = False
    """The route is made for one run of a planner, so its target may authorise and bill once."""
    batch_state: Any = None
    """What the target remembers between the messages of such a batch."""
    counts_retries = True
    """Whether an attempt that will be repeated counts as a failure."""

    def __init__(self, call: Call, source_arn: str, address: str) -> None:
        """`call` is the principal that delivers. `address` is the target's ARN or URL."""
        self.call = call
        self.source_arn = source_arn
        self.address = address
        self.target_type = target_type(address)
        self.sender_id = call.caller.user_id
        self.denials: dict[str, tuple[Queue, str | None]] = {}
        """By queue ARN: the definition that was last evaluated, and why it denied, if it did."""
        self._warned_at: dict[str, Millis] = {}

    # The envelope

    def transform(self, notification: Notification) -> Notification:
        """What a target in the source's commit gets, if not what is kept and dead-lettered.

        May raise `Undeliverable`.
        """
        return notification

    def ordering(
        self, notification: Notification, target: QueueOrTopic
    ) -> tuple[str | None, str | None]:
        """The message group and the deduplication id. May raise `Undeliverable`."""
        return notification.group, notification.deduplication_id

    async def request(self, notification: Notification) -> TargetRequest:
        return TargetRequest((await self.unseal(notification)).body.encode())

    @property
    def dead_letter_route(self) -> "Route":
        """Whose permissions apply to the dead-letter queue."""
        return self

    def dead_letter(self, notification: Notification, failure: Undeliverable) -> Notification:
        """What the dead-letter queue gets, for a service that adds attributes to it."""
        return notification

    # Retries, for a target that is reached through an outbox

    def refusal(self, notification: Notification) -> str | None:
        """Why a waiting message must no longer be sent, if that is so."""
        return None

    def retries_status(self, status: int) -> bool:
        return status >= 500 or status == 429

    def saw_refusal(self, headers: Mapping[str, str]) -> None:
        """An HTTP endpoint has refused, with these headers. `retry_at` may be asked next."""

    def retry_at(self, entry: Entry, now: Millis) -> Millis | None:
        """After `entry.receive_count` failed attempts: when to try again. None gives up."""
        return None

    @property
    def per_second(self) -> float | None:
        """The most attempts that the outbox makes."""
        return None

    # A source's KMS key

    @property
    def encrypted(self) -> bool:
        return False

    async def seal(self, notification: Notification) -> Notification:
        """As it is stored while it waits or is kept."""
        return notification

    async def unseal(self, notification: Notification) -> Notification:
        return notification

    # Metrics and logs

    def count(self, event: DeliveryEvent) -> None:
        """Add an event to the source's own metrics."""

    @property
    def log_fields(self) -> dict[str, str]:
        return {self.source_type: self.source_arn, "endpoint": logged_address(self.address)}

    def should_warn(self, about: str, now: Millis) -> bool:
        """True at first and then now and again, so that a fault is not logged for each message."""
        if now < self._warned_at.get(about, 0) + _WARNING_INTERVAL:
            return False
        self._warned_at[about] = now
        return True


def target_type(address: str) -> str:
    """The name under which the target of an address is registered."""
    return (
        address.split(":")[2] if address.startswith("arn:") and address.count(":") > 4 else "http"
    )


def logged_address(address: str) -> str:
    """Only the host of a URL, since a path or a query often holds a secret."""
    if not address.startswith(("http://", "https://")):
        return address
    url = urlsplit(address)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
