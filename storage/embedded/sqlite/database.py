"""The SQLite file: its lock, format, key and transactions."""

import atexit
import fcntl
import os
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn, Self, TypeAlias, TypeVar

from fanq.core.api.errors import SetupError, StoreUnavailable
from fanq.core.runtime.damage import Damage, DamagedPart
from fanq.core.runtime.log import log
from fanq.storage.cipher import KEY_BYTES, Cipher
from fanq.storage.damaged_rows import RowReader, unwrap_key
from fanq.storage.embedded.sqlite.inspection import inspect, is_corruption, note_opened
from fanq.storage.embedded.sqlite.reserve import free_bytes
from fanq.storage.embedded.sqlite.schema import FORMAT, SCHEMA, SHARED_QUEUE_ID, SHARED_QUEUE_NAME
from fanq.storage.embedded.sqlite.write_thread import WriteThread
from fanq.storage.key_file import read_key
from fanq.storage.syncing import needs_drive_flush, sync_file, sync_folder

T = TypeVar("T")
Statement: TypeAlias = tuple[str, tuple[object, ...]]

COMMIT: Statement = "COMMIT", ()
LOG_SIZE_LIMIT = 64 * 2**20
_LOG_PAGES = 1000
"""SQLite's default for how long the log grows before it is copied."""
SLOW_COMMIT_SECONDS = 0.002
"""From here on, a commit runs in the write thread. With quicker ones that costs about a tenth of
the rate, and other calls do not wait long."""
_LEAST_FREE_TO_SHARE = 512 * 1024
"""With less, the 32 KiB of the WAL's shared index are needed for consumers' commits."""


class Unreadable(StoreUnavailable):
    """The disk failed a read, or gave back something else than was written."""


class Corrupt(Unreadable):
    """SQLite's own structure is damaged, so reading again will not help."""


class FolderInUse(SetupError):
    """Another process holds the data folder's lock."""


class SqliteDatabase:
    cipher: Cipher
    folder: Path
    descriptor: int
    """Of the file. Closing one would drop SQLite's locks, so it is open as long as they are."""

    def __init__(self, location: Path | str, resources: ExitStack) -> None:
        self._connection = sqlite3.connect(location, isolation_level=None, check_same_thread=False)
        self._commit_cursor = self._connection.cursor()
        """Kept, since a lone client would pay for a new one in each call."""
        self.thread = WriteThread()
        self.before_write: Callable[[], None] = lambda: None
        self.after_commit: Callable[[], None] = lambda: None
        self.write_failed = False
        self.damage = Damage()
        self._resources = resources
        self.is_file = isinstance(location, Path)
        self._commit_times = deque([0.0], maxlen=4)
        self.commit_seconds = 0.0
        """The quickest of the latest commits, since now and then one also copies the log."""
        self._changes_at_begin = 0
        resources.callback(self._connection.close)
        resources.callback(self.thread.close)

    @property
    def connection(self) -> sqlite3.Connection:
        """If the write thread has it, this holds the loop until the thread is done."""
        if self.thread.is_busy and (error := self.thread.wait()):
            # Until that failure is handled, memory refers to rows that were never written.
            raise StoreUnavailable(str(error))
        return self._connection

    @classmethod
    def in_memory(cls) -> Self:
        database = cls(":memory:", ExitStack())
        cls._empty().connection.backup(database.connection)
        database.cipher = Cipher(os.urandom(KEY_BYTES))
        return database

    @classmethod
    @cache
    def _empty(cls) -> Self:
        """Copying this is quicker than making the tables, which the test kit does for each test."""
        database = cls(":memory:", ExitStack())
        database._create(os.urandom(KEY_BYTES))
        atexit.register(database.close)
        return database

    @classmethod
    @contextmanager
    def opening(
        cls, folder: Path, key_file: Path | None, damage: Damage, *, thorough: bool = False
    ) -> Iterator[Self]:
        """The file stays open only if the block, which reads it, succeeds."""
        try:
            with ExitStack() as resources:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock_folder(folder, resources)
                inspect(folder, key_file, damage, thorough=thorough)
                path = folder / "fanq.db"
                descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
                resources.callback(os.close, descriptor)
                database = cls(path, resources)
                if free_bytes(folder) < _LEAST_FREE_TO_SHARE:
                    database.connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                key_path = key_file or folder / "fanq.key"
                try:
                    database._open(folder, key_path, damage)
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                        raise
                    # The WAL's index is a shared file, so that an export can read beside us. Where
                    # that cannot be had, as on a full disk, this mode keeps the index in memory.
                    database.connection.close()
                    database = cls(path, resources)
                    database.connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                    database._open(folder, key_path, damage)
                database.folder, database.descriptor = folder, descriptor
                if needs_drive_flush():
                    database.after_commit = partial(sync_file, descriptor)
                    database.after_commit()
                note_opened(folder, key_file)
                yield database
                database._resources = resources.pop_all()
        except (OSError, sqlite3.Error, StoreUnavailable) as error:
            raise SetupError(f"Cannot open the store in {folder}: {error}") from None

    def _open(self, folder: Path, key_file: Path, damage: Damage) -> None:
        self.damage = damage
        execute = self.connection.execute
        [found] = execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise SetupError(
                f"The store in {folder} has format {found}, and this fanq reads format {FORMAT}. "
                "Upgrade fanq."
            )
        master_key = read_key(key_file, create=not found)
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = FULL")
        # Apple's build of SQLite makes only a barrier of a full sync. That keeps the file whole
        # while the log is copied to it, but for a commit we flush the drive ourselves.
        execute("PRAGMA fullfsync = OFF")
        execute("PRAGMA checkpoint_fullfsync = ON")
        execute("PRAGMA secure_delete = OFF")  # what is deleted was encrypted
        self.limit_log(_LOG_PAGES, LOG_SIZE_LIMIT)
        if found:
            self.cipher = unwrap_key(self.meta("key"), master_key, damage)
        else:
            self._create(master_key)
            sync_folder(folder)
            sync_folder(folder.absolute().parent)

    def _create(self, master_key: bytes) -> None:
        self.cipher = Cipher(os.urandom(KEY_BYTES))
        with self.transaction() as connection:
            for statement in SCHEMA:
                connection.execute(statement)
            self.set_meta("key", self.cipher.wrap(master_key))
            self.set_meta("catalog_version", 0)
            self.set_meta("sequence", 0)
            self.set_meta("time", 0)
            connection.execute(f"PRAGMA user_version = {FORMAT}")

    def meta(self, name: str) -> Any:
        return self.rows("SELECT value FROM meta WHERE name = ?", name)[0][0]

    def set_meta(self, name: str, value: int | bytes) -> None:
        self.connection.execute("REPLACE INTO meta VALUES (?, ?)", (name, value))

    def touch(self) -> None:
        """Write a page and change nothing."""
        self.set_meta("catalog_version", self.meta("catalog_version"))

    def rows(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self.connection.execute(query, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            self._note_corruption(error)
            kind = Corrupt if is_corruption(error) else Unreadable
            verb = "written" if "full" in str(error) else "read"  # a checkpoint is a query too
            raise kind(f"The store cannot be {verb}: {error}.") from error

    def synced_rows(self, query: str, *parameters: object) -> list[Any]:
        """As `rows`, but it does not wait for a commit in the write thread, and may not see it."""
        if self.thread.is_busy:
            with suppress(sqlite3.Error):  # as when the file is not shared
                return self._second_connection.execute(query, parameters).fetchall()
        return self.rows(query, *parameters)

    @cached_property
    def _second_connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.folder / "fanq.db", isolation_level=None, timeout=0)
        return self._resources.enter_context(closing(connection))

    @cached_property
    def reader(self) -> RowReader:
        def owners() -> list[tuple[int, str]]:
            return [*self.rows("SELECT id, key FROM catalog"), (SHARED_QUEUE_ID, SHARED_QUEUE_NAME)]

        return RowReader(self.cipher, self.damage, owners)

    def _note_corruption(self, error: Exception) -> None:
        if is_corruption(error):
            effect = f"SQLite cannot use a part of it ({error}). The next start rebuilds it."
            self.damage.report(DamagedPart("fanq.db", "", effect))

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Synced when the block ends, or else undone. It holds the loop, which `write` does not."""
        connection = self.begin()
        try:
            yield connection
        except BaseException as error:
            self.undo(error)
        self.commit()

    async def write(
        self, work: Callable[[sqlite3.Connection], T], synced: Callable[[], None] = lambda: None
    ) -> T:
        """Run `work` as a transaction of its own, and call `synced` as soon as that is on disk."""
        await self.thread.until_free()
        connection = self.begin()
        try:
            result = work(connection)
        except BaseException as error:
            self.undo(error)
        if self.commits_are_slow:
            await self.thread.run(self.commit, synced)
        else:
            self.commit()
            synced()
        return result

    def begin(self) -> sqlite3.Connection:
        """`commit` or `undo` has to follow, or be given to the thread, in this turn of the loop."""
        self.prepare_write()
        self._connection.execute("BEGIN")
        return self._connection

    def prepare_write(self) -> None:
        connection = self.connection
        self.before_write()
        self._changes_at_begin = connection.total_changes

    def commit(self, last: Statement = COMMIT) -> None:
        """A lone statement needs no `begin`: call `prepare_write`, and give it as `last`."""
        started = perf_counter()
        try:
            self._commit_cursor.execute(*last)
            if self._connection.total_changes == self._changes_at_begin:
                return  # nothing was written
            self.after_commit()
        except BaseException as error:
            self.undo(error)
        if self.write_failed:
            self.write_failed = False
            log.info("store can be written again")
        self._commit_times.append(perf_counter() - started)
        self.commit_seconds = min(self._commit_times)

    def roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self._connection.rollback()

    def undo(self, error: BaseException) -> NoReturn:
        """Roll back, and raise the error as the store's callers expect it."""
        self.roll_back()
        if isinstance(error, sqlite3.DatabaseError | OSError):
            raise self._unwritable(error) from error
        raise error

    @property
    def commits_are_slow(self) -> bool:
        return self.is_file and self.commit_seconds >= SLOW_COMMIT_SECONDS

    def rotate_key(self, master_key: bytes) -> None:
        with self.transaction() as connection:
            connection.execute("PRAGMA secure_delete = ON")  # the old wrapping must not linger
            self.set_meta("key", self.cipher.wrap(master_key))
        self.rows("PRAGMA secure_delete = OFF")
        self.truncate_log()

    def limit_log(self, pages: int, file_bytes: int) -> None:
        """A commit copies a log of so many pages to the file. A new log is cut to `file_bytes`."""
        self.log_limits = pages, file_bytes
        self.rows(f"PRAGMA wal_autocheckpoint = {pages}")
        self.rows(f"PRAGMA journal_size_limit = {file_bytes}")

    def copy_log_to_file(self) -> bool:
        """False if an export still reads an older state, so that a part of the log has to stay."""
        [(busy, frames, copied)] = self.rows("PRAGMA wal_checkpoint")
        return not busy and frames == copied

    def write_free_pages(self, size: int) -> None:
        """Write this much to pages that end up free, if the disk allows. No data changes."""
        execute = self.connection.execute
        with suppress(sqlite3.Error):
            execute("BEGIN")
            execute("INSERT INTO meta VALUES ('padding', zeroblob(?))", (size,))
            execute("DELETE FROM meta WHERE name = 'padding'")
            execute("COMMIT")
        self.roll_back()

    def truncate_log(self) -> None:
        """Empty the WAL, unless an export is reading: waiting for that would stall every call."""
        [(busy_timeout,)] = self.rows("PRAGMA busy_timeout")
        self.rows("PRAGMA busy_timeout = 0")
        try:
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self.rows(f"PRAGMA busy_timeout = {busy_timeout}")

    def _unwritable(self, error: Exception) -> StoreUnavailable:
        self._note_corruption(error)
        self.write_failed = True
        # On a full disk, an emptied WAL is room that the next commit can use again.
        with suppress(sqlite3.Error):
            self._connection.execute("PRAGMA wal_checkpoint")
        return StoreUnavailable(f"The store cannot be written: {error}.")

    def close(self) -> None:
        self._resources.close()


def lock_folder(folder: Path, resources: ExitStack) -> None:
    """The kernel drops this lock with the process, so a crash leaves nothing to clean up."""
    descriptor = os.open(folder, os.O_RDONLY)
    resources.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FolderInUse(
            f"Another fanq is using {folder}. Stop it, or choose another --data-dir."
        ) from None
