"""The messages table: entries on their way in and out, for either kind of queue."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TypeAlias

from asyncpg import Record as Row
from msgspec import msgpack
from msgspec.structs import replace

from fanq.core.runtime.clock import DAY, Clock, Millis
from fanq.queues import lifecycle
from fanq.queues.expiry import READ_BYTES_PER_STEP, Expired
from fanq.queues.message import Entry, Message
from fanq.queues.queue import Queue
from fanq.queues.sharing import whole
from fanq.queues.store import DeadLetterListener
from fanq.storage.damaged_rows import RowReader, message_lost
from fanq.storage.options import StoreOptions
from fanq.storage.postgres import sql
from fanq.storage.postgres.batches import MESSAGE_WEIGHT
from fanq.storage.postgres.contents import store_contents, with_content
from fanq.storage.postgres.database import Connection
from fanq.storage.postgres.room import PostgresCapacity

Arrival: TypeAlias = tuple[Queue, Entry]

UNNUMBERED = 0
"""As an arrival's sequence: the database is to give it the next."""
EXPIRED_PER_STEP = 5000
_EXPIRED_PER_READ = 500
LOST_COLLECTION = "lost messages"
_LOSS_REMEMBERED = 14 * DAY
_UNTRACED = "It was unreadable, so no trace tells of its expiry."
_WEIGHT_PER_INSERT = 4 * 2**20
"""More than a step of sends weighs, so that those go in one statement."""
_USUAL_VALUES = {1: UNNUMBERED, 2: 0, 3: 0, 4: 0, 5: None, 6: None, 10: None}
"""By their place among the columns of an insert."""

_size = attrgetter("size")
_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Message).decode


def cutoff(queue: Queue, now: Millis) -> Millis:
    """Messages sent at or before this time have expired."""
    return now - lifecycle.expires_at(queue, 0)


def total_size(messages: Sequence[Message]) -> int:
    return sum(map(_size, messages))


def weight(messages: Sequence[Message]) -> int:
    return MESSAGE_WEIGHT * len(messages) + total_size(messages)


def new_entry(queue: Queue, message: Message, sequence: int = UNNUMBERED) -> Entry:
    return Entry(
        message, sequence, lifecycle.first_visible_at(queue, message.sent_at, message.delay)
    )


def fifo_group(message: Message) -> str:
    return message.group or ""


class Messages:
    def __init__(
        self, reader: RowReader, clock: Clock, options: StoreOptions, room: PostgresCapacity
    ) -> None:
        self.dead_letter_listeners: list[DeadLetterListener] = []
        self.arrival_listeners: dict[int, list[Callable[[Message], None]]] = {}
        self.expiries = options.expiries
        self._reader = reader
        self._cipher = reader.cipher
        self._clock = clock
        self.room = room

    def entries(self, queue: Queue, rows: Iterable[Row]) -> list[Entry]:
        """From rows with the columns of an `Entry` and `shared`, less those that are lost."""
        return _made_whole(self._copies(queue, rows))

    def own_part(self, queue: Queue, row: Row) -> Entry | None:
        """The entry without any content that it shares."""
        message = self._reader.message(queue, row[1], row[0])
        return Entry(message, row[1], row[2], row[3], row[4]) if message else None

    def _copies(self, queue: Queue, rows: Iterable[Row]) -> list[Entry]:
        """As `entries`, but shared content is not yet joined with each message's own part."""
        entries = []
        for row in rows:
            message = self._reader.message(queue, row[1], row[0])
            if message and message.shared:
                message = with_content(self._reader, queue, row[1], message, row["shared"])
            if message:
                entries.append(Entry(message, row[1], row[2], row[3], row[4]))
        return entries

    async def discard_lost(
        self,
        connection: Connection,
        queue: Queue,
        rows: Iterable[Row],
        read: Iterable[Entry],
        now: Millis,
    ) -> None:
        """Delete the rows that gave no entry, and leave a note of each for `fanq verify`."""
        lost = list({row[1] for row in rows} - {entry.sequence for entry in read})
        await connection.execute(
            sql.records.write,
            [LOST_COLLECTION.encode()] * len(lost),
            [str(sequence).encode() for sequence in lost],
            [now + _LOSS_REMEMBERED] * len(lost),
            [self._cipher.seal(_encode(message_lost(queue, sequence))) for sequence in lost],
        )
        await connection.execute(sql.messages.delete, queue.id, lost)

    async def insert(self, connection: Connection, arrivals: Sequence[Arrival]) -> None:
        """It may take several statements, so many large arrivals need a transaction."""
        rows: list[tuple[object, ...]] = []
        sealed: dict[int, bytes] = {}  # a message that fans out is encrypted once
        size, contents = 0, {}
        if copies := [entry.message for _, entry in arrivals if entry.message.shared]:
            contents = await store_contents(connection, self._cipher, copies)
        for queue, entry in arrivals:
            message = entry.message
            content = contents.get(message.shared)
            if not (data := sealed.get(id(message))):
                stored = replace(message, shared=content.number) if content else whole(message)
                data = sealed[id(message)] = self._cipher.seal(_encode(stored))
            own_size = message.size - content.size if content else message.size
            rows.append(
                (
                    queue.id,
                    entry.sequence,
                    entry.visible_at,
                    entry.first_received_at,
                    entry.receive_count,
                    None if queue.fifo else message.group,
                    fifo_group(message) if queue.fifo else None,
                    message.sent_at + self._clock.doubt,
                    own_size,
                    data,
                    content and content.number,
                )
            )
            size += MESSAGE_WEIGHT + len(data)
            if size > _WEIGHT_PER_INSERT:
                await connection.execute(sql.messages.insert, *_columns(rows))
                rows, size = [], 0
        if rows:
            await connection.execute(sql.messages.insert, *_columns(rows))

    async def add(
        self, connection: Connection, queue: Queue, entries: Sequence[Entry]
    ) -> Millis | None:
        """Add to one queue, whose locks are held if it is FIFO. Returns when to wake a waiter."""
        await self.insert(connection, [(queue, entry) for entry in entries])
        return await index_arrivals(connection, queue, entries)

    async def add_new(
        self, connection: Connection, queue: Queue, messages: Sequence[Message]
    ) -> Millis | None:
        """As `add`, for one step of sends to a standard queue."""
        if not messages or queue.delay or any(m.delay or m.group or m.shared for m in messages):
            return await self.add(connection, queue, [new_entry(queue, m) for m in messages])
        seal, doubt = self._cipher.seal, self._clock.doubt
        await connection.execute(
            sql.messages.insert_usual,
            queue.id,
            [message.sent_at + doubt for message in messages],
            [message.size for message in messages],
            [seal(_encode(message)) for message in messages],
        )
        return lifecycle.AT_ONCE

    async def move_dead_letters(
        self,
        connection: Connection,
        source: Queue,
        sequences: list[int],
        target: Queue,
        now: Millis,
    ) -> list[Entry]:
        """Within a transaction. Returns the entries as they arrived."""
        rows = await connection.fetch(sql.messages.take_dead_letters, source.id, sequences, now)
        entries = self._copies(source, rows)  # which go on sharing their content
        if len(entries) < len(rows):
            await self.discard_lost(connection, source, rows, entries, now)
        moved = [
            lifecycle.dead_lettered(entry, source, UNNUMBERED, now)
            for entry in sorted(entries, key=lambda entry: entry.sequence)
        ]
        await self.add(connection, target, moved)
        return _made_whole(moved)

    async def expire(self, connection: Connection, expired: Expired) -> bool:
        """Delete one step's share of expired messages, and return whether that was all of them.

        They are added to `expired`, which the caller reports once its transaction has committed.
        """
        queue, room, done = expired.queue, EXPIRED_PER_STEP, False
        due = queue.id, cutoff(queue, expired.at)
        while room and not done:
            if self.expiries.may_read(expired.at):
                limit = min(room, _EXPIRED_PER_READ)
                rows = await connection.fetch(
                    sql.messages.expire_and_read, *due, limit, READ_BYTES_PER_STEP
                )
                done = len(rows) < limit and sum(row["size"] for row in rows) < READ_BYTES_PER_STEP
                for row in rows:
                    # One that cannot be read expires all the same.
                    if data := self._reader.open(
                        row["data"], "expired message", queue.arn, _UNTRACED
                    ):
                        self.expiries.identify(expired, _decode(data))
            else:
                rows = await connection.fetch(sql.messages.expire, *due, room)
                done = len(rows) < room
            room -= len(rows)
            expired.count += len(rows)
            if queue.fifo:
                await regroup(connection, queue, (row["fifo_group"] for row in rows))
        return done

    def report_arrivals(self, queue: Queue, messages: Sequence[Message]) -> None:
        for listener in self.arrival_listeners.get(queue.id, ()):
            for message in messages:
                listener(whole(message))


def _made_whole(entries: list[Entry]) -> list[Entry]:
    for entry in entries:
        if entry.message.shared:
            entry.message = whole(entry.message)
    return entries


def _columns(rows: list[tuple[object, ...]]) -> list[tuple[object, ...]]:
    """The arrays to insert. Encoding one is slow, so one of only defaults is left empty."""
    columns = list(zip(*rows, strict=True))
    if columns[0].count(rows[0][0]) == len(rows):
        columns[0] = rows[0][:1]
    for place, usual in _USUAL_VALUES.items():
        if columns[place].count(usual) == len(rows):
            columns[place] = ()
    return columns


async def index_arrivals(
    connection: Connection, queue: Queue, entries: Sequence[Entry]
) -> Millis | None:
    """Finish adding entries that were inserted, and return when the first may be leased."""
    if not (queue.fifo and entries):
        return min((entry.visible_at for entry in entries), default=None)
    names = list(dict.fromkeys(fifo_group(entry.message) for entry in entries))
    visible_at: Millis | None = await connection.fetchval(
        sql.fifo.admit, queue.id, names, min(entry.sequence for entry in entries)
    )
    return visible_at


async def regroup(connection: Connection, queue: Queue, groups: Iterable[str]) -> Millis | None:
    """Follows any change to the heads of FIFO groups. Returns when one of them may be served."""
    names = list(dict.fromkeys(groups))
    if not names:
        return None
    visible_at: Millis | None = await connection.fetchval(sql.fifo.regroup, queue.id, names)
    return visible_at
