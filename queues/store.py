"""The message store's port: the atomic steps that everything else is built from.

Each method is one step. It returns only when its change, and all that it saw, is durable, and
raises `StoreUnavailable` if it cannot say so. A step on a deleted queue raises
`errors.no_such_queue()`. Validation, policies, filters and envelopes stay above the port, and the
rules of a message's life are in `lifecycle`. A store decides one thing alone: which messages a
lease takes.

A step that is given a `HeldReply` may return earlier. It then sets the reply's `synced`, which
tells the outcome in its place.
"""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from fanq.core.runtime.catalog import CatalogStore
from fanq.core.runtime.clock import NEVER, Millis
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.records import Record, RecordSwap
from fanq.queues.attempts import ReceiveAttempt
from fanq.queues.dedup import DedupEntry
from fanq.queues.expiry import Expiries
from fanq.queues.message import Entry, Message, Receipt
from fanq.queues.queue import Queue

Delivery: TypeAlias = tuple[Queue, Message]
DeadLetters: TypeAlias = tuple[Queue, int]
"""The dead-letter queue, and how many receives a message gets before it moves there."""
DeadLetterListener: TypeAlias = Callable[[Queue, Queue, Sequence[Entry]], None]
"""Takes the queue that some entries have left, and the dead-letter queue that they are in."""


class Origin(Struct, gc=False):
    """What a new message was made of, for the history."""

    kind: Literal["redriven", "forwarded"]
    place: str
    place_id: int | None
    message_ids: list[str]
    to: str
    by: str | None = None


Admission: TypeAlias = Literal["as a send", "as a move", "always"]
"""How a full store treats a transaction that has no source. `as a move` is for what is made of a
stored message, which is removed afterwards. `always` is for the little that goes with a move, a
deletion or a change to a definition."""


class Transaction(Struct, gc=False):
    """Things that happen together: a publish with its fan-out, or a move between queues."""

    deliveries: Sequence[Delivery] = ()
    """Each enters its queue as by `enqueue`. Content that they share is stored once."""
    dedup: DedupEntry | None = None
    """If a matching entry is alive, the transaction is a duplicate: only `source` takes effect."""
    records: Sequence[Record] = ()
    source: tuple[Queue, int] | None = None
    """The queue and sequence of an entry to remove. If it is gone, nothing happens."""
    order: DedupEntry | None = None
    """Replaces the matching entry, whose sequence must not be higher. It keeps a FIFO topic's
    group in the order of its sequence numbers, which are drawn before the commit."""
    swap: RecordSwap | None = None
    """In place of a `source`, and treated like one: if its record has changed, nothing happens."""
    origin: Origin | None = None
    new_id: str | None = None
    """The id that a topic or a bus gives the message. Stores ignore this and `origin`."""
    admission: Admission = "as a send"

    @property
    def takes_room(self) -> bool:
        """Whether it is refused as a producer's. A move or a deletion takes no more room."""
        if self.source or self.admission != "as a send":
            return False
        return not (self.swap and self.swap.only_deletes and not self.deliveries)


class CommitResult(Struct, gc=False):
    """What became of a transaction."""

    source_gone: bool = False
    """Its source had left the queue already, or its swap was out of date, so nothing happened."""
    repeated: DedupEntry | None = None
    """The earlier entry that its `dedup` matched."""
    duplicates: dict[int, DedupEntry] | None = None
    """The deliveries that a FIFO queue dropped, by position, with the entry that each matched."""


IN_FULL = CommitResult()
"""Every delivery entered its queue. Stores return this very object, and nobody changes it."""


class Counts(Struct):
    visible: int = 0
    in_flight: int = 0
    delayed: int = 0
    oldest_at: Millis | None = None
    """`lifecycle.waiting_since` of the earliest entry that has one."""
    groups_in_flight: int = 0
    """FIFO groups with a message in flight."""
    noisy_groups: int = 0
    quiet: "Counts | None" = None
    """The first four figures without the noisy groups, if there are any."""
    changes_at: Millis = NEVER
    """No message expires or becomes visible before this."""


class GroupStatus(Struct):
    """A FIFO group, which is blocked while its head is not visible."""

    name: str
    size: int
    head: Entry


class OutOfOrder(Exception):
    """A higher sequence than a transaction's `order` is committed: plan again with a new one."""


class TooManyInFlight(Exception):
    """A lease found the queue at its limit of messages in flight."""


class MessageStore(CatalogStore, Protocol):
    @property
    def arrival_listeners(self) -> dict[int, list[Callable[[Message], None]]]:
        """By queue id, callbacks for each message that enters through this node, once durable."""

    @property
    def dead_letter_listeners(self) -> list[DeadLetterListener]:
        """Told of the moves that this node's leases make, once they are durable."""

    @property
    def expiries(self) -> Expiries:
        """Tells of the messages that this node deletes at the end of their retention."""

    # Messages

    async def enqueue(
        self, queue: Queue, messages: Sequence[Message], reply: HeldReply | None = None
    ) -> Sequence[DedupEntry]:
        """Add messages in order.

        A FIFO queue drops duplicates and returns a dedup entry for each message: its own, or that
        of the message it repeats. A standard queue returns none.
        """

    async def commit(
        self, transactions: Sequence[Transaction], planned_at: int, reply: HeldReply | None = None
    ) -> list[CommitResult]:
        """Apply the transactions in order. Only `Committer` calls this.

        Raises `StaleCatalog`, with nothing done, unless the catalog's version is `planned_at`,
        and `OutOfOrder`, likewise, if the `order` of any of them is out of date.
        """

    async def next_sequence(self) -> int:
        """A number above every sequence given out so far."""

    async def lease(
        self,
        queue: Queue,
        count: int,
        visibility: Millis,
        dead_letters: DeadLetters | None,
        attempt: ReceiveAttempt | None = None,
        reply: HeldReply | None = None,
        deadline: Millis = NEVER,
    ) -> list[Entry]:
        """Take up to `count` visible messages, which may be 0, and hide them for `visibility`.

        With an `attempt`, on a FIFO queue, the same step records the lease or repeats the last one.
        A step that is held up until `deadline` takes no more, and nor do others with a deadline
        that share it.
        """

    async def wait(self, queue: Queue, seconds: float | None) -> bool:
        """Sleep until a lease may find something, or return False after `seconds` of real time.

        A caller that is woken must then lease, because that wakes the next waiter if more
        messages are left. Deleting the queue wakes every waiter.
        """

    async def until_synced(self, queue: Queue) -> None:
        """Call it before telling a client that a lease found nothing, or too much in flight.

        Such a lease returns at once, so that a long poll is parked in time for the next message.
        But it may have seen another call's lease, delete or purge that is not durable yet.
        """

    async def extend(self, queue: Queue, changes: Sequence[tuple[Receipt, Millis]]) -> list[bool]:
        """Set each entry's `visible_at`. False if it is gone or the receipt is not honoured."""

    async def renew(self, queue: Queue, changes: Sequence[tuple[Receipt, Millis]]) -> list[bool]:
        """As `extend`, but any queue honours just the latest receipt, even after its lease."""

    async def remove(
        self, queue: Queue, receipts: Sequence[Receipt], reply: HeldReply | None = None
    ) -> list[bool]:
        """Remove entries. False only if one is there and its receipt is not honoured."""

    async def fetch(self, queue: Queue, sequences: Sequence[int]) -> list[Entry]:
        """Those of the entries that are still there, unchanged and in the order asked."""

    # Whole queues

    async def count(self, queue: Queue) -> Counts: ...

    async def peek(self, queue: Queue, after: int, limit: int) -> list[Entry]:
        """Entries in any state whose sequence is above `after`, in order, unchanged."""

    async def groups(self, queue: Queue, after: str, limit: int) -> list[GroupStatus]:
        """The groups of a FIFO queue whose name sorts after `after`, in order."""

    async def purge(self, queue: Queue) -> None:
        """Remove every message and dedup entry."""
