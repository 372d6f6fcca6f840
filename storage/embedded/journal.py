"""The journal: one encrypted row for each commit, whatever the number of messages in it.

Most messages are deleted before the journal has grown far, and never cost more than that. A
checkpoint settles the others in pages, and then drops the rows that it has covered. The state of
the store is its pages with the journal replayed over them.

A message that joins a deep backlog, or one that nobody consumes, would meet a checkpoint anyway. So
if its commit brings enough for a small page, it goes straight there and is written only once. That
does not hold where most new messages overtake the backlog, as they do delayed messages and blocked
groups.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from fanq.core.runtime.clock import Millis
from fanq.queues.dedup import DedupEntry
from fanq.storage.damaged_rows import DEDUPS_LOST
from fanq.storage.embedded import high_water_mark, recovery
from fanq.storage.embedded.changes import (
    Added,
    Change,
    Cleared,
    Commit,
    CopiesAdded,
    DedupsAdded,
    Leased,
    Position,
    Removed,
)
from fanq.storage.embedded.memory.dedup import DedupTable
from fanq.storage.embedded.memory.slot import BLOCK_BYTES, GONE, Slot, own_blocks
from fanq.storage.embedded.pages import PAGE_BLOCKS, Pages
from fanq.storage.embedded.sqlite.database import SqliteDatabase, Statement
from fanq.storage.embedded.sqlite.schema import FORMAT

CHECKPOINT_BYTES = 16 * 2**20
_CHECKPOINT_PAGES = 2048
"""Deletes make a short journal but leave much to reclaim, so outdated pages count too."""
_UNCONSUMED = 4000
"""A queue counts as having no consumer once so many messages have come and none has left."""
_DEDUPS_PER_ROW = 512
_DEDUP_BYTES = 160
"""At most about so much of a row of dedup entries is one dedup entry."""
_STATEMENT_BYTES = 2048
"""What a checkpoint counts for each statement, or thousands of small ones would make one step."""
_ROW_BLOCKS = 8 * 2**20 // BLOCK_BYTES
"""A larger commit takes a row for each change: a wide fan-out can pass SQLite's limit of 1 GB."""

_encode = msgpack.Encoder().encode
_decode_commit = msgpack.Decoder(Commit).decode
_decode_dedups = msgpack.Decoder(list[DedupEntry]).decode


class Recovered(NamedTuple):
    slots: dict[int, dict[int, Slot]]
    """By queue id and sequence."""
    position: Position


class Journal:
    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database
        self.pages = Pages(database)
        self.staged: list[Change] = []
        """Written by the next commit."""
        self.staged_blocks = 0
        self.changed_queues: set[int] = set()
        """The queues that the staged changes concern."""
        self.written_bytes = 0
        """Since the last checkpoint began."""
        self.written_sequence = 0
        """The sequence in the last row that was made since the store was loaded."""
        self._has_older_format = database.rows("PRAGMA user_version") != [(FORMAT,)]
        self._last_row = 0
        self._last_sequence = 0
        self._unsettled: defaultdict[int, deque[Slot]] = defaultdict(deque)
        self._unsettled_dedups: defaultdict[int, list[DedupEntry]] = defaultdict(list)
        self._cleared_in_row: dict[int, int] = {}
        """By owner. Until that row is dropped, its replay would clear newer pages too."""
        self._joining_deep: defaultdict[int, list[Slot]] = defaultdict(list)
        self._checkpointed_sequence = 0
        self._overtaking: defaultdict[int, int] = defaultdict(int)
        """By queue id: of the messages that came since the last checkpoint began, how many more
        have left than have stayed."""
        self._came_since_removal: defaultdict[int, int] = defaultdict(int)

    def added(self, queue_id: int, slots: list[Slot], backlog_blocks: int = 0) -> None:
        self.changed_queues.add(queue_id)
        self._overtaking[queue_id] -= len(slots)
        came = self._came_since_removal[queue_id]
        self._came_since_removal[queue_id] = came + len(slots) if backlog_blocks else 0
        is_deep = backlog_blocks * BLOCK_BYTES >= CHECKPOINT_BYTES or came >= _UNCONSUMED
        if is_deep and self._overtaking[queue_id] < 0 and queue_id not in self._cleared_in_row:
            self._joining_deep[queue_id] += slots
        else:
            self.staged.append(Added(queue_id, slots))
            self._unsettled[queue_id] += slots

    def added_copy(self, queue_id: int, slot: Slot, backlog_blocks: int) -> None:
        """As `added`, but a message that is like the one before it is not written again."""
        if backlog_blocks * BLOCK_BYTES >= CHECKPOINT_BYTES:
            self.added(queue_id, [slot], backlog_blocks)
            return
        self.changed_queues.add(queue_id)
        self._overtaking[queue_id] -= 1
        self._unsettled[queue_id].append(slot)
        message, last = slot.message, self.staged[-1] if self.staged else None
        assert message
        copy = queue_id, slot.sequence, message.id
        if (
            isinstance(last, CopiesAdded)
            and last.message.body is message.body  # which is quicker to find out than the next
            and replace(last.message, id=message.id) == message
        ):
            last.copies.append(copy)
            self.written_bytes += slot.blocks * BLOCK_BYTES  # as it will be, in a page
        else:
            self.staged.append(CopiesAdded(message, [copy]))

    def leased(self, queue_id: int, slots: list[Slot]) -> None:
        leases = []
        for slot in slots:
            leases.append(
                (slot.sequence, slot.visible_at, slot.receive_count, slot.first_received_at)
            )
            if slot.page:
                self.pages.outdated.add(slot.page)
        self.changed_queues.add(queue_id)
        self.staged.append(Leased(queue_id, leases))

    def removed(self, queue_id: int, slots: list[Slot]) -> None:
        sequences = []
        for slot in slots:
            sequences.append(slot.sequence)
            if slot.page:
                self.pages.outdated.add(slot.page)
        self.changed_queues.add(queue_id)
        self.staged.append(Removed(queue_id, sequences))
        self._came_since_removal[queue_id] = 0
        if sequences and sequences[0] > self._checkpointed_sequence:
            self._overtaking[queue_id] += 2 * len(sequences)  # each was counted as staying

    def dedups_added(self, dedups: list[DedupEntry]) -> None:
        self.staged.append(DedupsAdded(dedups))
        for dedup in dedups:
            self._unsettled_dedups[dedup.owner].append(dedup)

    def cleared(self, owner: int) -> None:
        self.changed_queues.add(owner)
        self.staged.append(Cleared(owner))
        self._abandon(owner, self._last_row + 1)

    def take_staged(self, position: Position) -> Iterator[Statement]:
        """Each row is made when it is asked for, so a huge commit is never in memory whole."""
        if self._has_older_format and (self.staged or self._joining_deep):
            self._has_older_format = False
            yield f"PRAGMA user_version = {FORMAT}", ()
        if self._joining_deep:
            yield from self._page_deep()
        if self.staged_blocks > _ROW_BLOCKS and (staged := self.staged):
            for change in staged:
                self.staged = [change]
                yield self.take_row(position)
        elif self.staged or position.sequence != self._last_sequence:
            yield self.take_row(position)
        self.staged_blocks = 0

    def is_one_row(self) -> bool:
        """Whether `take_row` can stand in for `take_staged`. The caller checks the size."""
        return bool(self.staged) and not (self._joining_deep or self._has_older_format)

    def take_row(self, position: Position) -> Statement:
        changes, self.staged, self.staged_blocks = self.staged, [], 0
        row = self._database.cipher.seal(_encode(Commit(position, changes)))
        self._last_sequence = self.written_sequence = position.sequence
        self._last_row += 1
        self.written_bytes += len(row)
        return "INSERT INTO journal VALUES (?, ?)", (self._last_row, row)

    def _page_deep(self) -> Iterator[Statement]:
        while self._joining_deep:
            queue_id, joining = self._joining_deep.popitem()
            slots = [slot for slot in joining if slot.state != GONE]
            blocks = sum([slot.blocks for slot in slots])
            if blocks * 4 >= PAGE_BLOCKS:
                self.written_bytes += blocks * BLOCK_BYTES  # only a checkpoint frees old pages
                size = -(-len(slots) // (blocks // PAGE_BLOCKS or 1))
                for start in range(0, len(slots), size):
                    yield from self.pages.create(queue_id, slots[start : start + size])
            else:
                self.staged.insert(0, Added(queue_id, slots))  # before their leases and removals
                self._unsettled[queue_id] += slots

    def recover(self, dedups: DedupTable, now: Millis) -> Recovered:
        """Read the store back. The dedup entries go straight into `dedups`."""
        database = self._database
        queues: defaultdict[int, dict[int, Slot]] = defaultdict(dict)
        for page in self.pages.load():
            queues[page.queue_id].update({slot.sequence: slot for slot in page.slots})
        query = "SELECT CAST(data AS BLOB) FROM marks WHERE +expires_at > ? ORDER BY rowid"
        for (sealed,) in database.connection.execute(query, (now,)):
            if data := database.reader.open(sealed, "marks", "", DEDUPS_LOST):
                for dedup in _decode_dedups(data):
                    dedups.add(dedup)
        position = recovery.saved_position(database)
        for self._last_row, row in recovery.journal_rows(database):
            if row is None:
                continue
            commit = _decode_commit(row)
            self.written_bytes += len(row)
            position = commit.position
            for change in commit.changes:
                self._replay(change, queues, dedups)
        self.staged, self.changed_queues = [], set()
        high_water_mark.report_if_ahead(database, position.sequence)
        position = recovery.past_lost_sequences(database, position, queues)
        self._last_sequence = self._checkpointed_sequence = position.sequence
        return Recovered(queues, position)

    def _replay(
        self, change: Change, queues: dict[int, dict[int, Slot]], dedups: DedupTable
    ) -> None:
        match change:
            case Added(queue_id, slots):
                queue = queues[queue_id]
                unsettled = [
                    slot for slot in slots if queue.setdefault(slot.sequence, slot) is slot
                ]
                self.added(queue_id, unsettled)
            case CopiesAdded(message, copies):
                for queue_id, sequence, message_id in copies:
                    copy = recovery.new_slot(sequence, message)
                    copy.message = replace(message, id=message_id)
                    self._replay(Added(queue_id, [copy]), queues, dedups)
                self.written_bytes += (len(copies) - 1) * own_blocks(message) * BLOCK_BYTES
            case Leased(queue_id, leases):
                for sequence, *lease in leases:
                    if slot := queues[queue_id].get(sequence):
                        slot.visible_at, slot.receive_count, slot.first_received_at = lease
                        self.leased(queue_id, [slot])
            case Removed(queue_id, sequences):
                for sequence in sequences:
                    if slot := queues[queue_id].pop(sequence, None):
                        slot.state, slot.message = GONE, None
                        self.removed(queue_id, [slot])
            case DedupsAdded(made):
                for dedup in made:
                    dedups.add(dedup)
                self.dedups_added(made)
            case Cleared(owner):
                queues.pop(owner, None)
                dedups.clear(owner)
                self._abandon(owner, self._last_row)

    def _abandon(self, owner: int, row: int) -> None:
        self._cleared_in_row[owner] = row
        self._joining_deep.pop(owner, None)
        self._came_since_removal.pop(owner, None)
        self._unsettled.pop(owner, None)
        self._unsettled_dedups.pop(owner, None)
        self.pages.abandon(owner)

    def needs_checkpoint(self) -> bool:
        return (
            self.written_bytes >= CHECKPOINT_BYTES or len(self.pages.outdated) >= _CHECKPOINT_PAGES
        )

    def is_overdue(self) -> bool:
        return self.written_bytes >= 2 * CHECKPOINT_BYTES

    def checkpoint(self, position: Position, now: Millis, room: Callable[[], int]) -> Iterator[int]:
        """Settle what the journal holds now, yielding the bytes of each piece of work.

        `room` gives the bytes of disk that it may take. Rows that do not fit stay.

        The caller resumes this only within a transaction and with nothing staged. It may stop
        anywhere: rows are dropped last, and oldest first.
        """
        through_row, self.written_bytes = self._last_row, 0
        self._checkpointed_sequence = position.sequence
        self._overtaking.clear()
        outdated, self.pages.outdated = self.pages.outdated, set()
        for page_id in sorted(outdated):
            yield self.pages.update(page_id) * BLOCK_BYTES
        # A message takes its space twice until its row is dropped. With little room, and another
        # program perhaps taking that too, only a few rows are settled at a time.
        while (left := room()) < 8 * CHECKPOINT_BYTES:
            row = self._last_row_to_fit(through_row, left // 8, now)
            if not (row := row or self._last_row_to_fit(through_row, left, now)):
                return
            if row == through_row:
                break
            yield from self._settle(row, self._position_at(row), now)
        yield from self._settle(through_row, position, now)

    def _settle(self, through_row: int, position: Position, now: Millis) -> Iterator[int]:
        for queue_id in list(self._unsettled):
            yield from self._settle_slots(queue_id, position.sequence)
        for owner in list(self._cleared_in_row):
            yield from self._drop_dedups("owner = ?", owner)
            yield _STATEMENT_BYTES
        for owner in list(self._unsettled_dedups):
            # If it was cleared meanwhile, the next checkpoint drops its rows, and these must wait.
            if self._cleared_in_row.get(owner, 0) <= through_row:
                yield from self._settle_dedups(owner)
        recovery.save_position(self._database, position)
        yield from self._drop_dedups("expires_at <= ?", now)
        yield from self._drop_rows(through_row)
        self._cleared_in_row = {
            owner: row for owner, row in self._cleared_in_row.items() if row > through_row
        }

    def _last_row_to_fit(self, through_row: int, room: int, now: Millis) -> int:
        """The last row up to which the messages that are left fit in `room`, or 0 for none."""
        for dedups in self._unsettled_dedups.values():
            dedups[:] = [dedup for dedup in dedups if dedup.expires_at > now]
            room -= len(dedups) * _DEDUP_BYTES
        [(first_row,)] = self._database.rows("SELECT min(id) FROM journal")
        if room < 0 or first_row is None or first_row > through_row:
            return 0
        for slot in heapq.merge(*self._unsettled.values(), key=lambda slot: slot.sequence):
            if slot.state != GONE and (room := room - (slot.blocks + 1) * BLOCK_BYTES) < 0:
                rows = range(first_row, through_row + 1)
                count = bisect_left(
                    rows, slot.sequence, key=lambda n: self._position_at(n).sequence
                )
                return rows[count - 1] if count else 0
        return through_row

    def _position_at(self, row: int) -> Position:
        """If that row is lost, the position of the next, which is at least as high."""
        for _, data in recovery.journal_rows(self._database, row):
            if data:
                return _decode_commit(data).position
        return Position(self._last_sequence, 0)

    def _drop_dedups(self, condition: str, value: int) -> Iterator[int]:
        some = f"SELECT rowid FROM marks WHERE {condition} LIMIT 1"
        delete = f"DELETE FROM marks WHERE rowid IN ({some})"
        while self._database.connection.execute(delete, (value,)).rowcount:
            yield _DEDUPS_PER_ROW * 32

    def _drop_rows(self, through: int) -> Iterator[int]:
        covered = "SELECT id, length(changes) FROM journal WHERE id <= ? ORDER BY id LIMIT 64"
        while rows := self._database.rows(covered, through):
            dropped = 0
            for row, size in rows:
                dropped += size + 256
                if dropped >= 2**20 or row == rows[-1][0]:
                    self._database.connection.execute("DELETE FROM journal WHERE id <= ?", (row,))
                    break
            yield dropped // 4  # dropping is cheaper than writing

    def _settle_slots(self, queue_id: int, through: int) -> Iterator[int]:
        while (slots := self._unsettled.get(queue_id)) and slots[0].sequence <= through:
            page, blocks, passed = [], 0, 0
            while slots and slots[0].sequence <= through and max(blocks, passed // 8) < PAGE_BLOCKS:
                slot = slots.popleft()
                passed += 1
                if slot.state != GONE:
                    page.append(slot)
                    blocks += slot.blocks
            if page:
                for statement in self.pages.create(queue_id, page):
                    self._database.connection.execute(*statement)
            if not slots:
                del self._unsettled[queue_id]
            yield blocks * BLOCK_BYTES + passed * 16 + bool(page) * 2 * _STATEMENT_BYTES

    def _settle_dedups(self, owner: int) -> Iterator[int]:
        if not (dedups := self._unsettled_dedups.get(owner, [])):
            self._unsettled_dedups.pop(owner, None)
        for _ in range(0, len(dedups), _DEDUPS_PER_ROW):
            if self._unsettled_dedups.get(owner) is not dedups:
                return  # cleared meanwhile
            some = dedups[:_DEDUPS_PER_ROW]
            del dedups[:_DEDUPS_PER_ROW]
            data = self._database.cipher.seal(_encode(some))
            expiry = max(dedup.expires_at for dedup in some)
            self._database.connection.execute(
                "INSERT INTO marks VALUES (?, ?, ?)", (owner, expiry, data)
            )
            if not dedups:
                del self._unsettled_dedups[owner]
            yield len(data)
