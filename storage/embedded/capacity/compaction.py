"""Gives the database file's free pages back to the file system."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from math import inf
from time import perf_counter

from fanq.core.api.errors import StoreUnavailable
from fanq.storage.embedded.capacity.disk_space import DiskSpace
from fanq.storage.embedded.sqlite import free_pages
from fanq.storage.embedded.sqlite.database import SqliteDatabase
from fanq.storage.embedded.sqlite.disk_blocks import punch_hole
from fanq.storage.embedded.sqlite.file_format import PAGE_BYTES
from fanq.storage.options import MIB

QUICK_REWRITE_BYTES = 8 * MIB
"""Calls wait while the file is rewritten, so a running broker does it only up to this size."""
_STEP_SECONDS = 0.004
"""Commits wait for a step. One hole can take a millisecond, and scattered pages need one each."""


def can_rewrite(space: DiskSpace) -> bool:
    """The new content passes through the write-ahead log, and then fills the holes in its way."""
    live = space.live_bytes()
    holes = max(0, space.file_bytes() - live - space.reusable_bytes())
    return space.can_write(live * 9 // 8 + min(live, holes) + 16 * PAGE_BYTES)


def rewrite(database: SqliteDatabase, space: DiskSpace) -> None:
    """Shorten the file to its live data, in one transaction."""
    live = space.live_bytes()
    database.truncate_log()
    space.before_write(live, keep_space=False)
    # A container may have no folder for temporary files.
    in_memory = live <= 2 * QUICK_REWRITE_BYTES
    database.rows(f"PRAGMA temp_store = {'MEMORY' if in_memory else 'DEFAULT'}")
    try:
        database.connection.execute("VACUUM")
    except sqlite3.Error as error:
        raise StoreUnavailable(f"The store cannot be compacted: {error}.") from error
    finally:
        database.truncate_log()


def punch_holes(database: SqliteDatabase, kept_bytes: int = 0) -> Iterator[None]:
    """Free the disk blocks of free pages, in short steps. This needs no space.

    SQLite never reads the pages that a trunk lists. At least `kept_bytes` of those that it will use
    next keep their blocks.
    """
    descriptor = database.descriptor
    done_through: dict[int, float] = {}  # by trunk: the highest page that has been freed
    # Commits come between the steps, so each step reads the chain anew from a current file.
    # In an older state that an export still reads, the free pages may be in use.
    while database.copy_log_to_file() and (
        found := _next_leaves(descriptor, done_through, kept_bytes)
    ):
        trunk, leaves = found
        deadline = perf_counter() + _STEP_SECONDS
        for _, run in groupby(enumerate(leaves), lambda pair: pair[1] - pair[0]):
            pages = [page for _, page in run]
            span = free_pages.offset_of(pages[0]), len(pages) * PAGE_BYTES
            if not punch_hole(descriptor, *span):
                return  # the file system has no holes
            if perf_counter() > deadline:
                done_through[trunk] = pages[-1]
                break
        else:
            done_through[trunk] = inf
        yield


def _next_leaves(
    descriptor: int, done_through: dict[int, float], kept_bytes: int
) -> tuple[int, list[int]] | None:
    """The first trunk with work left, and its pages that are left, in order."""
    for trunk, count in free_pages.trunks(descriptor):
        if kept_bytes > 0:
            kept_bytes -= count * PAGE_BYTES
        elif count and (done := done_through.get(trunk, 0)) < inf:
            pages = free_pages.leaves(descriptor, trunk, count)
            return trunk, sorted([page for page in pages if page > done])
    return None
