"""Accounts for the store's disk, and keeps it writable when that is nearly full.

A consumer needs space before it frees any: its commit is written to SQLite's write-ahead log, and
that is copied into the database file. So producers are refused while `min_free` is still left. If
another program takes even that, the reserve file is given up piece by piece.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from fanq.core.api.errors import StoreUnavailable
from fanq.storage.embedded.capacity.working_space import PIECE_BYTES, allocate
from fanq.storage.embedded.sqlite.database import LOG_SIZE_LIMIT, SqliteDatabase
from fanq.storage.embedded.sqlite.file_format import PAGE_BYTES
from fanq.storage.embedded.sqlite.reserve import Reserve
from fanq.storage.options import MIB, StoreOptions

_MOST_MIN_FREE = 128 * MIB
_MOST_RESERVE = 32 * MIB
WORKING_BYTES = MIB
"""Enough for consumers' commits between two copies of the log into the database file."""
_PLENTY = 4 * LOG_SIZE_LIMIT
_PLENTY_SECONDS = 0.02


class DiskSpace:
    def __init__(
        self, database: SqliteDatabase, options: StoreOptions, staged_bytes: Callable[[], int]
    ) -> None:
        """`staged_bytes` gives about how much the next commit will write."""
        self._database = database
        self._folder = database.folder
        self._configured_min_free = options.min_free_disk_bytes
        self._reserve = Reserve(database.folder)
        self._total = self._free = 0
        self._usual_log_limits = database.log_limits
        self._plenty_until = 0.0
        self._keeps_log = self._has_allocated = False
        self._staged_bytes = staged_bytes
        self.writable = _PLENTY
        """What the log and the database file together can still grow by."""
        self.usable = _PLENTY
        """That, and the free pages within the database file."""
        self._measure_free()
        if self._free < WORKING_BYTES:
            with suppress(StoreUnavailable):
                database.truncate_log()
        # Take back what opening the store has freed, before another program does.
        if self._total and self._free < 8 * WORKING_BYTES:
            with suppress(StoreUnavailable):
                self.refill_reserve(may_shrink=False, take_all=True)
        self.before_write()

    @property
    def min_free(self) -> int:
        if self._configured_min_free is None:
            return min(self._total // 8, _MOST_MIN_FREE)
        return self._configured_min_free

    def room(self) -> int | None:
        """What producers may still add. Below zero they are refused."""
        self._measure_free()
        if not (self._total and self.min_free):  # some network file systems report no size
            return None
        owed = max(0, self._reserve_wanted() - self._reserve.size) + 2 * self._staged_bytes()
        return self._free + self.reusable_bytes() - owed - self.min_free

    def has_plenty(self) -> bool:
        """As of the last write, and so without asking the disk."""
        return self._free >= _PLENTY + self.min_free

    def is_short(self) -> bool:
        return (self.room() or 0) < 0

    def store_bytes(self) -> int:
        return self._allocated("fanq.db") + self.log_bytes() + self._reserve.size

    def live_bytes(self) -> int:
        return self.file_bytes() - self._pragma("freelist_count") * PAGE_BYTES

    def file_bytes(self) -> int:
        return self._pragma("page_count") * PAGE_BYTES

    def reusable_bytes(self) -> int:
        """Free pages that take up disk. Negative while the log holds new pages to copy there."""
        unused = self._allocated("fanq.db") - self.live_bytes()
        return max(unused, -self.log_bytes())

    def log_bytes(self) -> int:
        return self._allocated("fanq.db-wal")

    def log_lacks_room(self) -> bool:
        """Whether only the file's free pages can still make room for the log."""
        return self.writable < min(WORKING_BYTES, self.reusable_bytes())

    def is_filled_by_others(self) -> bool:
        """Whether the reserve had to be moved into the store's files, and little is free since."""
        if self._has_allocated:
            self._measure_free()
        return self._has_allocated and self._free < 4 * WORKING_BYTES

    def can_write(self, size: int) -> bool:
        self._measure_free()
        return not self._total or self._free + self._reserve.size + self.log_bytes() > size

    def may_need_reserve(self, size: int = 0) -> bool:
        """Whether half of `min_free` is gone too, and a write might take the reserve's space."""
        if monotonic() < self._plenty_until and not size:
            return False
        self._measure_free()
        if not (self._total and self.min_free) or self._free >= 2 * (WORKING_BYTES + size):
            return False
        return self._free + self.reusable_bytes() < self.min_free // 2

    def before_write(self, size: int = 0, *, keep_space: bool = True) -> None:
        """Free what the write needs from the reserve. `size` is given for a large one.

        With `keep_space`, the space stays in the store's files after the write.
        """
        if monotonic() < self._plenty_until and not size:
            return
        self._measure_free()
        if self._free >= _PLENTY + size or not self._total:
            self._plenty_until = monotonic() + _PLENTY_SECONDS
            self._has_allocated = False
            self.writable = self.usable = max(self._free, _PLENTY)
        else:
            log, reusable = self.log_bytes(), self.reusable_bytes()
            self.writable = max(0, self._free + self._reserve.size + log + min(0, reusable))
            self.usable = self.writable + max(0, reusable)
            needed = WORKING_BYTES + size
            lacking = max(0, needed - log) + max(0, needed - reusable) - self._free
            # Free pages may seem enough, and yet those that SQLite picks may be holes.
            is_in_doubt = not self._has_allocated or self._database.write_failed
            if keep_space and (lacking > 0 or is_in_doubt) and self._allocate(needed):
                lacking = 0
            if lacking > 0:
                self._reserve.resize(self._reserve.size - lacking)
        self._limit_log()

    def _allocate(self, size: int) -> bool:
        """On a disk that another program has filled. If False, the caller only frees the space."""
        if self._free < WORKING_BYTES and self._free + self._reserve.size >= PIECE_BYTES:
            with suppress(OSError, StoreUnavailable):
                # Somewhat more, so that the next commits find enough.
                if allocate(self._database, self._reserve, size + WORKING_BYTES // 2):
                    self._has_allocated = True
                    return True
        return False

    def refill_reserve(self, *, may_shrink: bool = True, take_all: bool = False) -> None:
        self._measure_free()
        spare = self._free
        if not (take_all or self.is_filled_by_others()):
            spare = max(0, spare - 2 * WORKING_BYTES)
        size = min(self._reserve_wanted(), self._reserve.size + spare)
        if may_shrink or size > self._reserve.size:
            self._reserve.resize(size)

    def _reserve_wanted(self) -> int:
        """A small store needs little to drain, and should take little."""
        if not self.min_free:
            return 0
        return min(_MOST_RESERVE, self._total // 8, (2 * self.live_bytes() // MIB + 1) * MIB)

    def _limit_log(self) -> None:
        """Keep the log short enough to copy into the file, or it could never be emptied."""
        size = self.writable // 16
        if self._free < 16 * WORKING_BYTES:
            size = min(size, WORKING_BYTES // 2)
        usual_pages, usual_bytes = self._usual_log_limits
        pages = min(2 ** (size // PAGE_BYTES // 2).bit_length(), usual_pages)
        # Cutting the log frees its space for others too, so that waits until the file needs it.
        keeps_log = (
            self.is_filled_by_others() and self.usable - self.log_bytes() > WORKING_BYTES // 4
        )
        if (pages, keeps_log) != (self._database.log_limits[0], self._keeps_log):
            self._keeps_log = keeps_log
            file_bytes = usual_bytes if pages == usual_pages or keeps_log else self.writable // 4
            self._database.limit_log(pages, file_bytes)
            with suppress(StoreUnavailable):  # so that the next commit starts the log anew
                self._database.copy_log_to_file()

    def _measure_free(self) -> None:
        with suppress(OSError):  # then writes fail too, and say why
            disk = os.statvfs(self._folder)
            self._total, self._free = disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize

    def _allocated(self, name: str) -> int:
        with suppress(OSError):
            return os.stat(self._folder / name).st_blocks * 512
        return 0

    def _pragma(self, name: str) -> int:
        return int(self._database.synced_rows(f"PRAGMA {name}")[0][0])
