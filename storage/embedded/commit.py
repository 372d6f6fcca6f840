"""Group commit: all the changes of one turn of the event loop share one sync.

The sync runs on the loop itself. Nearly every call waits for it anyway, the requests that arrive
meanwhile make up the next group, and no thread has to win the GIL back for each statement.
"""

import asyncio
from collections.abc import Callable
from time import perf_counter

from fanq.core.errors import StoreUnavailable
from fanq.storage.embedded.database import Database
from fanq.storage.options import StoreOptions


class GroupCommit:
    def __init__(
        self,
        database: Database,
        options: StoreOptions,
        write: Callable[[], None],
        failed: Callable[[Exception], None],
    ) -> None:
        self._database = database
        self._options = options
        self._write = write
        self._failed = failed
        self._loop = asyncio.get_running_loop()
        self._waiting: list[asyncio.Future[None]] = []
        self.pending: asyncio.Handle | None = None
        """Set while memory holds changes that the disk does not."""

    def schedule(self) -> None:
        if self.pending is None:
            self.pending = self._loop.call_soon(self.flush)

    def synced(self) -> asyncio.Future[None]:
        """Resolves once every change made so far is on disk."""
        if self.pending is None:
            self.pending = self._loop.call_soon(self.flush)
        # Each caller has its own future, because one that is cancelled must not stop the rest.
        future = self._loop.create_future()
        self._waiting.append(future)
        return future

    def flush(self) -> None:
        if self.pending is None:
            return
        self.pending.cancel()
        self.pending = None
        waiting, self._waiting = self._waiting, []
        started = perf_counter()
        try:
            with self._database.transaction():
                self._write()
        except Exception as error:
            self._failed(error)
            for future in waiting:
                if not future.done():
                    future.set_exception(StoreUnavailable(str(error)))
            return
        for future in waiting:
            if not future.done():
                future.set_result(None)
        if self._options.on_commit:
            self._options.on_commit(perf_counter() - started)
