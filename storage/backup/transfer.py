"""Turns a store into the parts of a backup, and back. No one else may use the store meanwhile."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from operator import attrgetter
from typing import TypeVar

from fanq.core.api.errors import SetupError
from fanq.queues.queue import Queue
from fanq.storage.backup.marker import UnfinishedImport
from fanq.storage.backup.stream import (
    DedupPart,
    DefinitionsPart,
    EndPart,
    EntriesPart,
    Part,
    RecordsPart,
)
from fanq.storage.store import BackupStore

T = TypeVar("T")

_PAGE = 200
"""Items that are read at once, and are in memory together."""
_PART_BYTES = 16 * 2**20
"""A page of large items is split, or it could be longer than a frame may be."""
_size = attrgetter("message.size")


async def is_empty(store: BackupStore) -> bool:
    return not any(store.catalog.rows()) and not await store.records.collections()


async def count_items(store: BackupStore) -> int:
    """How many messages and records `export_parts` will give."""
    total = 0
    for queue in store.catalog.all(Queue).values():
        counts = await store.count(queue)
        total += counts.visible + counts.in_flight + counts.delayed
    for collection in await store.records.collections():
        total += (await store.records.size(collection)).records
    return total


def items_in(part: Part) -> int:
    match part:
        case EntriesPart(entries=items) | RecordsPart(records=items):
            return len(items)
    return 0


async def export_parts(store: BackupStore) -> AsyncIterator[Part]:
    rows = list(store.catalog.rows())
    for page in batches(rows):
        yield DefinitionsPart(page)
    for queue in store.catalog.all(Queue).values():
        after = 0
        while entries := await store.peek(queue, after, _PAGE):
            fits = sum(map(_size, entries)) < _PART_BYTES
            for run in [entries] if fits else batches(entries, _size):
                yield EntriesPart(queue.arn, run)
            after = entries[-1].sequence
    for row in rows:
        for dedups in batches(await store.list_dedups(row.id)):
            yield DedupPart(dedups)
    for collection in await store.records.collections():
        start = ""
        while records := await store.records.scan(collection, start, limit=_PAGE):
            for some in batches(records, lambda record: len(record.value)):
                yield RecordsPart(some)
            start = records[-1].key + "\x01"  # the next possible key, since none holds a NUL
    yield EndPart(await store.next_sequence())


async def import_parts(store: BackupStore, parts: Iterable[Part] | AsyncIterator[Part]) -> None:
    if not await is_empty(store):
        raise SetupError("The store is not empty. Import into a new data folder or database.")
    marker = UnfinishedImport()
    async with store.edit_catalog() as edit:
        edit.put(marker)
    async for part in parts if isinstance(parts, AsyncIterator) else _one_by_one(parts):
        match part:
            case DefinitionsPart(rows):
                async with store.edit_catalog() as edit:
                    edit.rows += rows
            case EntriesPart(queue_arn, entries):
                await store.restore(store.catalog.all(Queue)[queue_arn], entries)
            case DedupPart(dedups):
                await store.put_dedups(dedups)
            case RecordsPart(records):
                await store.records.put(records)
            case EndPart(last_sequence):
                await store.skip_sequences(last_sequence)
                async with store.edit_catalog() as edit:
                    edit.delete(marker)


async def _one_by_one(parts: Iterable[Part]) -> AsyncIterator[Part]:
    for part in parts:
        yield part


def batches(items: Iterable[T], size: Callable[[T], int] = lambda _: 0) -> Iterator[list[T]]:
    """The items in lists that each fit in one part."""
    batch: list[T] = []
    filled = 0
    for item in items:
        batch.append(item)
        filled += size(item)
        if filled >= _PART_BYTES or len(batch) == _PAGE:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch
