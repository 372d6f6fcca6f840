"""How a store tells of the messages that it deletes at the end of their retention."""

from collections.abc import Callable

from msgspec import Struct

from fanq.core.runtime.clock import MINUTE, Millis
from fanq.queues import lifecycle
from fanq.queues.message import Message
from fanq.queues.queue import Queue

READ_BYTES_PER_MINUTE = 256 * 2**20
"""A message's id is stored with its body, so to name an expired message a store must read it.
The rest of a mass expiry is only counted, which keeps it quick."""
READ_BYTES_PER_STEP = 2 * 2**20
_MESSAGE_BYTES = 4096
"""What reading a message costs besides its size."""


class ExpiredMessage(Struct, gc=False):
    id: str
    sent_at: Millis
    dead_letter_source: str | None
    on_arrival: bool
    """It is a dead letter that was already older than its new queue's retention."""


class Expired(Struct):
    """What one step has deleted from a queue."""

    queue: Queue
    at: Millis
    count: int = 0
    messages: list[ExpiredMessage] = []
    """Those of them that were read."""


class Expiries:
    def __init__(self) -> None:
        self.listeners: list[Callable[[Expired], None]] = []
        """They must not wait or raise."""
        self._minute = 0
        self._read_bytes = 0

    def may_read(self, now: Millis) -> bool:
        if now // MINUTE != self._minute:
            self._minute, self._read_bytes = now // MINUTE, 0
        return bool(self.listeners) and self._read_bytes < READ_BYTES_PER_MINUTE

    def identify(self, expired: Expired, message: Message) -> None:
        self._read_bytes += message.size + _MESSAGE_BYTES
        arrived_at = message.dead_lettered_at or 0
        on_arrival = lifecycle.expires_at(expired.queue, message.sent_at) <= arrived_at
        expired.messages.append(
            ExpiredMessage(message.id, message.sent_at, message.dead_letter_source, on_arrival)
        )

    def report(self, expired: Expired) -> None:
        """Call it once the deletion is durable, or a step that is repeated would count twice."""
        if expired.count and not expired.queue.hidden:
            for listener in self.listeners:
                listener(expired)
