"""Pages: runs of one queue's messages, kept on disk and read back when they are leased."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct, msgpack

from fanq.queues.message import Message
from fanq.storage.embedded.database import Database, Statement, Unreadable
from fanq.storage.embedded.slot import BLOCK_BYTES, GONE, IN_FLIGHT, Slot

PAGE_BLOCKS = 32 * 1024 // BLOCK_BYTES
_CACHED_BLOCKS = 8 * 2**20 // BLOCK_BYTES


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
_decode_messages = msgpack.Decoder(dict[int, Message]).decode


class Pages:
    """Whatever writes here runs in a transaction, with memory no further than the journal."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._pages: dict[int, Page] = {}
        self._by_queue: defaultdict[int, set[int]] = defaultdict(set)
        self._last_id = 0
        self._cache: OrderedDict[int, dict[int, Message]] = OrderedDict()
        self._cached_blocks = 0
        self.outdated: set[int] = set()
        """Pages whose slots have changed since they were written."""

    def load(self) -> Iterator[Page]:
        rows = self._database.connection.execute("SELECT data FROM page_slots ORDER BY id")
        for (data,) in rows:
            page = _decode_page(self._database.unseal(data))
            self._register(page)
            yield page

    def message(self, slot: Slot) -> Message:
        messages = self._cache.get(slot.page)
        if not messages or slot.sequence not in messages:
            messages = self._read(self._pages[slot.page])
        if slot.state == IN_FLIGHT and not slot.receive_count:
            # Most are received once. Freed now, its memory is used again while the CPU has it near.
            return messages.pop(slot.sequence)
        return messages[slot.sequence]

    def abandon(self, queue_id: int) -> None:
        """The queue was emptied: its pages go with the next checkpoint."""
        self.outdated |= self._by_queue.pop(queue_id, set())

    def create(self, queue_id: int, slots: list[Slot]) -> list[Statement]:
        """Let memory go of the slots' messages, and return what writes them to a new page."""
        messages, blocks = {}, 0
        for slot in slots:
            messages[slot.sequence], slot.message = slot.message, None
            blocks += slot.blocks
        page = Page(self._last_id + 1, queue_id, blocks, tuple(slots))
        self._register(page)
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
        owned = self._by_queue.get(page.queue_id, set())
        page.slots = tuple([slot for slot in page.slots if slot.state != GONE])
        if page_id not in owned or not page.slots:
            for table in ("page_slots", "page_messages"):
                execute(f"DELETE FROM {table} WHERE id = ?", (page_id,))
            self._uncache(page)
            del self._pages[page_id]
            owned.discard(page_id)
            return blocks
        # A straggler must not keep a whole page of deleted bodies on disk.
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
        self._last_id = page.id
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

    def _read(self, page: Page) -> dict[int, Message]:
        [(data,)] = self._database.rows("SELECT data FROM page_messages WHERE id = ?", page.id)
        self._uncache(page)
        while self._cached_blocks > _CACHED_BLOCKS:  # first, so that its memory is used again
            self._uncache(self._pages[next(iter(self._cache))])
        messages = self._cache[page.id] = _decode_messages(self._database.unseal(data))
        self._cached_blocks += page.blocks
        return messages

    def _uncache(self, page: Page) -> None:
        if self._cache.pop(page.id, None) is not None:
            self._cached_blocks -= page.blocks
