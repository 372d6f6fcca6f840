"""`fanq.latest` holds the sequence of a recent commit, to show if the store has lost that commit.

After a crash, a store whose write-ahead log was emptied or deleted is sound, only older. The file
is written a moment after the commit and is not synced, so it can be behind the store but not ahead.
A clean stop removes it.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag

from fanq.core.runtime.damage import DamagedPart
from fanq.storage.embedded.sqlite.database import SqliteDatabase

MARK_FILE = "fanq.latest"
_SOONEST_SECONDS = 0.01
"""The write waits this long, so that it does not delay the commit's replies."""
_INTERVAL_SECONDS = 0.25


def report_if_ahead(database: SqliteDatabase, stored_sequence: int) -> None:
    path = database.folder / MARK_FILE
    with suppress(OSError, ValueError, InvalidTag):  # there is none, or it is another store's
        if int.from_bytes(database.cipher.open(path.read_bytes())) > stored_sequence:
            effect = (
                "The latest commits are missing, as when fanq.db-wal is emptied or deleted after a "
                "crash. Messages that they added are gone, and those that they deleted come back."
            )
            database.damage.report(DamagedPart("write-ahead log", "", effect, lost=True))
            path.write_bytes(b"")


class HighWaterMark:
    def __init__(self, database: SqliteDatabase) -> None:
        self._path = database.folder / MARK_FILE
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Future[None] | None = None
        self._written_at = -_INTERVAL_SECONDS
        self.sequence = 0

    def raise_to(self, committed_sequence: int) -> None:
        self.sequence = committed_sequence
        if not self._timer:
            rest = self._written_at + _INTERVAL_SECONDS - self._loop.time()
            self._timer = self._loop.call_later(max(rest, _SOONEST_SECONDS), self._write)

    async def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._writing:
            await self._writing
        with suppress(OSError):
            self._path.unlink()

    def _write(self) -> None:
        self._timer, self._written_at = None, self._loop.time()
        if self._writing and not self._writing.done():
            self.raise_to(self.sequence)
            return
        sealed = self._database.cipher.seal(self.sequence.to_bytes(8))
        if self._database.commits_are_slow:  # such a disk must not hold up the loop
            self._writing = self._loop.run_in_executor(None, _overwrite, self._path, sealed)
        else:
            _overwrite(self._path, sealed)


def _overwrite(path: Path, data: bytes) -> None:
    """In place, which works on a full disk too."""
    with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", 0) as file:
        file.write(data)
