"""Pages: runs of one queue's messages, kept on disk and read back when they are leased."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeAlias, cast

from msgspec import Raw, Struct, msgpack

from fanq.core.runtime.damage import CORRECTED, DamagedPart
from fanq.queues.message import Message
from fanq.storage.cipher import UNREADABLE
from fanq.storage.embedded import recovery
from fanq.storage.embedded.memory.slot import BLOCK_BYTES, GONE, IN_FLIGHT, Slot
from fanq.storage.embedded.sqlite.database import Corrupt, SqliteDatabase, Statement, Unreadable

PAGE_BLOCKS = 32 * 1024 // BLOCK_BYTES
_CACHED_BLOCKS = 32 * 2**20 // BLOCK_BYTES
"""A queue that is read in order needs one page. Many FIFO groups are read from many at once."""


class Page(Struct, array_like=True, eq=False, gc=False):
    """Stored as it stands in `page_slots`."""

    id: int
    queue_id: int
    blocks: int
    """The size of the page's row of messages, those that are gone included."""
    slots: tuple[Slot, ...]
    """A tuple, which the garbage collector leaves alone."""


_encode = msgpack.Encoder().encode
_decode_page = msgpack.Decoder(Page).decode
_split_messages = msgpack.Decoder(dict[int, Raw]).decode
_decode_message = msgpack.Decoder(Message).decode

_Messages: TypeAlias = dict[int, Message] | dict[int, Raw]
"""By sequence."""


class PageLost(Unreadable):
    """A page's bodies cannot be read. The reader calls `drop_lost_page`, and reads again."""

    def __init__(self, page: Page, *, for_good: bool) -> None:
        super().__init__("The store cannot be read: a page is damaged.")
        self.page = page
        self.for_good = for_good
        """Otherwise the rebuild at the next start may bring it back."""


class Pages:
    """Whatever writes here runs in a transaction, when memory holds no uncommitted change."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database
        self._pages: dict[int, Page] = {}
        self._by_queue: defaultdict[int, set[int]] = defaultdict(set)
        self._last_id = 0
        self._cache: OrderedDict[int, _Messages] = OrderedDict()
        self._cached_blocks = 0
        self._misplaced: dict[int, int] = {}
        """By page, the row that its slots are in, where a flipped bit has changed that id."""
        self.outdated: set[int] = set()
        """Pages whose slots have changed since they were written."""
        self.syncing: dict[int, dict[int, Message]] = {}
        """The messages of the pages that the commit under way creates."""

    def load(self) -> Iterator[Page]:
        database = self._database
        query = "SELECT id, CAST(data AS BLOB) FROM page_slots ORDER BY id"
        for row, sealed in database.connection.execute(query):
            if data := database.reader.open(sealed, f"slots of page {row}", "", None):
                page = _decode_page(data)
                if page.id != row:
                    self._misplaced[page.id] = row
                    database.damage.report(DamagedPart(f"slots of page {page.id}", "", CORRECTED))
            elif found := recovery.slots_from_bodies(database, row, sealed):
                queue_id, slots = found
                page = Page(row, queue_id, sum(slot.blocks for slot in slots), slots)
                self.outdated.add(row)
            else:
                self._last_id = row
                continue
            self._register(page)
            yield page

    def set_aside(self, page: Page) -> None:
        """Leave a page as it is on disk, until the next start."""
        self._pages.pop(page.id, None)
        self._by_queue[page.queue_id].discard(page.id)

    def message(self, slot: Slot) -> Message:
        messages = self._cache.get(slot.page)
        if not messages or slot.sequence not in messages:
            messages = self._read(self._pages[slot.page], for_lease=slot.state == IN_FLIGHT)
            if slot.sequence not in messages:  # another page's row has taken this one's id
                messages = self._read_damaged(self._pages[slot.page])
        if slot.state == IN_FLIGHT and not slot.receive_count:
            if len(messages) == 1:
                self._uncache(self._pages[slot.page])
            # Most are received once. Freed now, its memory is used again while the CPU has it near.
            message = messages.pop(slot.sequence)
        else:
            message = messages[slot.sequence]
        return _decode_message(message) if isinstance(message, Raw) else message

    def passed(self, slots: list[Slot]) -> None:
        """A reader that goes through a whole queue does not come back, so cache only its place."""
        for page_id in {slot.page for slot in slots} - {slots[-1].page}:
            if page := self._pages.get(page_id):
                self._uncache(page)

    def abandon(self, queue_id: int) -> None:
        """The queue was emptied: its pages go with the next checkpoint."""
        self.outdated |= self._by_queue.pop(queue_id, set())

    def create(self, queue_id: int, slots: list[Slot]) -> list[Statement]:
        """Drop the slots' messages from memory, and return what writes them to a new page."""
        messages, blocks = {}, 0
        for slot in slots:
            messages[slot.sequence], slot.message = slot.message, None
            blocks += slot.blocks
        page = Page(self._last_id + 1, queue_id, blocks, tuple(slots))
        self._register(page)
        self.syncing[page.id] = cast(dict[int, Message], messages)
        return [
            self._row("page_messages", page.id, messages),
            self._row("page_slots", page.id, page),
        ]

    def update(self, page_id: int) -> int:
        """Bring a page up to date, and return the blocks that it held."""
        page = self._pages.get(page_id)
        if page is None:
            return 0
        blocks, execute = page.blocks, self._database.connection.execute
        if (row := self._misplaced.pop(page_id, None)) is not None:
            execute("DELETE FROM page_slots WHERE id = ?", (row,))
        owned = self._by_queue.get(page.queue_id, set())
        page.slots = tuple([slot for slot in page.slots if slot.state != GONE])
        if page_id not in owned or not page.slots:
            for table in ("page_slots", "page_messages"):
                execute(f"DELETE FROM {table} WHERE id = ?", (page_id,))
            self._uncache(page)
            del self._pages[page_id]
            owned.discard(page_id)
            return blocks
        # One remaining message must not keep a whole page of deleted bodies on disk.
        if (kept_blocks := sum([slot.blocks for slot in page.slots])) * 4 < blocks:
            with suppress(Unreadable):  # a damaged page must not stop every checkpoint
                kept = {slot.sequence: self.message(slot) for slot in page.slots}
                self._uncache(page)
                page.blocks = kept_blocks
                execute(*self._row("page_messages", page.id, kept))
        execute(*self._row("page_slots", page.id, page))
        return blocks

    def _register(self, page: Page) -> None:
        self._pages[page.id] = page
        self._by_queue[page.queue_id].add(page.id)
        self._last_id = max(self._last_id, page.id)
        sent_at = 0
        for slot in page.slots:
            # Equal integers become one object, which saves a quarter of a slot's memory.
            slot.page = page.id
            if slot.sent_at == sent_at:
                slot.sent_at = sent_at
            sent_at = slot.sent_at

    def _row(self, table: str, page_id: int, value: object) -> Statement:
        data = self._database.cipher.seal(_encode(value))
        return f"REPLACE INTO {table} VALUES (?, ?)", (page_id, data)

    def _read(self, page: Page, *, for_lease: bool) -> _Messages:
        self._uncache(page)
        # With the cache full, the page may well leave it before most of its messages are leased.
        is_full = self._cached_blocks + page.blocks > _CACHED_BLOCKS
        decode = _split_messages if is_full and for_lease else recovery.decode_messages
        messages: _Messages
        while self._cached_blocks > _CACHED_BLOCKS:  # first, so that its memory is used again
            self._uncache(self._pages[next(iter(self._cache))])
        query = "SELECT data FROM page_messages WHERE id = ?"
        try:
            if page.id in self.syncing:
                messages = dict(self.syncing[page.id])
            else:
                [(sealed,)] = self._database.synced_rows(query, page.id)
                messages = decode(self._database.cipher.open(sealed))
        except (Unreadable, TypeError, *UNREADABLE):  # a missing row is a ValueError too
            messages = self._read_damaged(page)
        self._cache[page.id] = messages
        self._cached_blocks += page.blocks
        return messages

    def _read_damaged(self, page: Page) -> dict[int, Message]:
        slots = [slot for slot in page.slots if slot.state != GONE]
        try:
            messages = recovery.damaged_bodies(self._database, page.id, page.queue_id, slots)
        except Corrupt:
            raise PageLost(page, for_good=False) from None
        if messages is None:
            raise PageLost(page, for_good=True)
        return messages

    def _uncache(self, page: Page) -> None:
        if self._cache.pop(page.id, None) is not None:
            self._cached_blocks -= page.blocks
