"""Moves disk space from the reserve into the write-ahead log and the database file.

The program that filled the disk may still be writing, and would take space that was merely freed.
Here the reserve is freed in small pieces, and each is taken again at once.
"""

from itertools import zip_longest

from fanq.storage.embedded.sqlite import free_pages
from fanq.storage.embedded.sqlite.database import SqliteDatabase
from fanq.storage.embedded.sqlite.disk_blocks import preallocate
from fanq.storage.embedded.sqlite.file_format import FRAME_BYTES, PAGE_BYTES
from fanq.storage.embedded.sqlite.reserve import Reserve, free_bytes

PIECE_BYTES = 64 * 1024
_OTHER_PAGES = 8
"""What the commit that adds free pages may write besides them."""


def allocate(database: SqliteDatabase, reserve: Reserve, size: int) -> bool:
    """Give each file room for a write of `size`, or as much as there is.

    False if the file system cannot do that, or an export is reading.
    """
    file, wanted = database.descriptor, size // PAGE_BYTES
    if not (preallocate(file, 0, PAGE_BYTES) and database.copy_log_to_file()):
        return False

    def take(descriptor: int, offset: int, length: int) -> bool:
        while not preallocate(descriptor, offset, length):
            before = reserve.size
            if free_bytes(database.folder) < 4 * PIECE_BYTES:  # or else space is not what it lacks
                reserve.resize(before - PIECE_BYTES)
            if reserve.size == before:
                return False
        return True

    pages = _next_free_pages(file, wanted)
    listed = len(pages)
    [(end,)] = database.rows("PRAGMA page_count")
    pages += range(end + 1, end + 1 + wanted - listed)
    taken = 0
    with (database.folder / "fanq.db-wal").open("r+b") as log:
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


def _next_free_pages(descriptor: int, wanted: int) -> list[int]:
    """Whole trunks, since SQLite picks any page of one. Some of the pages may be holes."""
    pages: list[int] = []
    for trunk, count in free_pages.trunks(descriptor):
        if len(pages) >= wanted:
            break
        pages += (trunk, *free_pages.leaves(descriptor, trunk, count))
    return pages
