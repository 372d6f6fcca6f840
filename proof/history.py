"""Every call that the clients made, and what came of it.

Times are seconds on one monotonic clock, the clients' own. A message is known by a serial number
that is unique in the run and is carried in its body.
"""

from msgspec import Struct

DAMAGED = -1
"""Stands for the serial number of a body that no client could have written."""


class Call(Struct, kw_only=True, gc=False):
    began: float
    ended: float
    acknowledged: bool = True
    """If not, it met a 5xx or a dropped connection, and may or may not have taken effect."""


class Send(Call):
    queue: str
    serials: list[int]
    group: str | None = None
    """A group has one sender, which repeats a send until it is acknowledged before the next."""


class Publish(Call):
    topic: str
    serial: int


class Subscribe(Call):
    topic: str
    queue: str


class Delivery(Struct, gc=False):
    serial: int
    message_id: str
    receive_count: int


class Receive(Call):
    queue: str
    lease: float
    deliveries: list[Delivery]


class Delete(Call):
    queue: str
    deliveries: list[Delivery]
    """Those whose receipts were used."""


class History(Struct):
    dead_letter_queues: dict[str, str] = {}
    """By the queue that they serve."""
    sends: list[Send] = []
    publishes: list[Publish] = []
    subscribes: list[Subscribe] = []
    receives: list[Receive] = []
    deletes: list[Delete] = []
