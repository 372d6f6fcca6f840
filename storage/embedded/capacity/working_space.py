"""Moves disk space from the reserve into the write-ahead log and the database file.

The program that filled the disk may still be writing, and would take space that was merely freed.
Here the reserve is freed in small pieces, and each is taken again at once.
"""

import os
from itertools import zip_longest
from pathlib import Path

from fanq.core.api.errors import StoreUnavailable
from fanq.storage.embedded.sqlite import free_pages
from fanq.storage.embedded.sqlite.database import SqliteDatabase
from fanq.storage.embedded.sqlite.disk_blocks import preallocate
from fanq.storage.embedded.sqlite.file_format import FRAME_BYTES, LOG_HEADER_BYTES, PAGE_BYTES
from fanq.storage.embedded.sqlite.reserve import Reserve, free_bytes

PIECE_BYTES = 64 * 1024
_OTHER_PAGES = 8
"""What the commit that adds free pages may write besides them."""


def allocate(database: SqliteDatabase, reserve: Reserve, size: int) -> bool:
    """Give each file room for a write of `size`, or as much as there is.

    False if the file system cannot do that, or an export is reading.
    """
    file, wanted = database.descriptor, size // PAGE_BYTES
    if not preallocate(file, 0, PAGE_BYTES):
        return False

    def take(descriptor: int, offset: int, length: int) -> bool:
        while not preallocate(descriptor, offset, length):
            before = reserve.size
            if free_bytes(database.folder) < 4 * PIECE_BYTES:  # or else space is not what it lacks
                reserve.resize(before - PIECE_BYTES)
            if reserve.size == before:
                return False
        return True

    log_path = database.folder / "fanq.db-wal"
    [(end,)] = database.rows("PRAGMA page_count")
    try:
        is_copied = database.copy_log_to_file()
    except StoreUnavailable:  # some of its pages are holes in the file, or lie past its end
        for page in _pages_in_log(log_path):
            if 0 < page <= end:
                take(file, free_pages.offset_of(page), PAGE_BYTES)
        is_copied = database.copy_log_to_file()
    if not is_copied:
        return False
    pages = _next_free_pages(file, wanted)
    listed = len(pages)
    pages += range(end + 1, end + 1 + wanted - listed)
    taken = 0
    with log_path.open("r+b") as log:
        for page, frame in zip_longest(pages, range(wanted)):
            if frame is not None and not take(log.fileno(), frame * FRAME_BYTES, FRAME_BYTES):
                break
            if not take(file, free_pages.offset_of(page), PAGE_BYTES):
                break
            taken += 1
    # SQLite cuts off what lies past the file's last page, so those blocks have to become pages.
    if taken - _OTHER_PAGES > listed:
        database.write_free_pages((taken - _OTHER_PAGES) * (PAGE_BYTES - 4))
        database.copy_log_to_file()
    return True


def _pages_in_log(path: Path) -> set[int]:
    """Those of outdated frames too."""
    with path.open("rb") as log:
        frames = range(LOG_HEADER_BYTES, os.fstat(log.fileno()).st_size, FRAME_BYTES)
        return {int.from_bytes(os.pread(log.fileno(), 4, offset)) for offset in frames}


def _next_free_pages(descriptor: int, wanted: int) -> list[int]:
    """Whole trunks, since SQLite picks any page of one. Some of the pages may be holes."""
    pages: list[int] = []
    for trunk, count in free_pages.trunks(descriptor):
        if len(pages) >= wanted:
            break
        pages += (trunk, *free_pages.leaves(descriptor, trunk, count))
    return pages
