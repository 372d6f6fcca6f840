"""Group commit: the changes of all the calls that are in progress share one sync.

A quick sync runs on the loop itself, where it costs less than a switch to a thread and back. A slow
one runs in the write thread. Calls are served meanwhile, and their changes make up the next group.
There is never more than one sync at a time, so changes reach the disk in the order they were made.
"""

import asyncio
from collections.abc import Callable
from concurrent import futures
from functools import partial
from time import perf_counter
from typing import Protocol

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.held_reply import HeldReply
from fanq.core.runtime.log import log
from fanq.core.runtime.work_budget import RESTING_TURNS
from fanq.storage.embedded.sqlite.database import SqliteDatabase, Statement
from fanq.storage.options import StoreOptions

_GATHER_SECONDS = 0.001
_LEAST_SYNC_TO_DELAY = 0.002
"""After a shorter sync no group is delayed, since timers count whole milliseconds."""


class GroupWriter(Protocol):
    def write(self) -> Statement | None:
        """Write the staged changes, up to the statement that commits them, and return that."""

    def committed(self) -> None: ...

    def failed(self, reason: str) -> None:
        """Forget every change that is not on disk."""


class _Group:
    __slots__ = ("callers", "is_large", "reports", "resting_turns", "shared")

    def __init__(self) -> None:
        self.callers: list[asyncio.Future[None]] = []
        self.shared: asyncio.Future[None] | None = None
        """For the held replies that came last in a row, so that all callers end in their order.
        It is among `callers` once for each of them."""
        self.reports: list[Callable[[], object]] = []
        self.is_large = False
        self.resting_turns = 0


class GroupCommit:
    def __init__(
        self, options: StoreOptions, database: SqliteDatabase, writer: GroupWriter
    ) -> None:
        self._options = options
        self._database = database
        self._thread = database.thread
        self._writer = writer
        self._loop = asyncio.get_running_loop()
        self._next: _Group | None = None
        """Set while memory holds changes that no transaction does."""
        self._syncing: _Group | None = None
        self._delay: asyncio.Handle | None = None
        """Set while the next group waits for the callers of the last one."""
        self._expected_callers = 0

    def schedule(self) -> None:
        self._next_group()

    def expect_large(self) -> None:
        """A long step has staged much: serve others before it is written, and during its sync."""
        group = self._next_group()
        if not group.is_large:
            group.is_large, group.resting_turns = True, RESTING_TURNS

    def _next_group(self) -> _Group:
        if self._next is None:
            self._next = _Group()
            if not (self._syncing or self._delay):
                self._gather_soon()
        return self._next

    def synced(self) -> asyncio.Future[None]:
        """Resolves once every change made so far is on disk."""
        group = self._next or self._next_group()
        callers, group.shared = group.callers, None
        # Each caller has its own future, because one that is cancelled must not stop the rest.
        future = self._loop.create_future()
        callers.append(future)
        if self._delay and len(callers) >= self._expected_callers:
            self._end_delay()
        return future

    def holds(self, reply: HeldReply | None) -> bool:
        """Make the reply wait as for `synced`. If there is none, the caller has to wait itself."""
        if reply is None:
            return False
        if reply.is_alone and not self._next and self._commit_alone():
            reply.is_alone = False  # its worker may go on to the calls of others
            return True
        group = self._next or self._next_group()
        reply.synced = group.shared = group.shared or self._loop.create_future()
        group.callers.append(reply.synced)
        if self._delay and len(group.callers) >= self._expected_callers:
            self._end_delay()
        return True

    async def until_synced(self, *, staged: bool = True) -> None:
        """For a read, which starts no commit. Unless `staged`, it saw none of the next group."""
        if staged and self._next:
            await self.synced()
        elif self._syncing:
            self._syncing.callers.append(future := self._loop.create_future())
            await future

    def once_synced(self, report: Callable[[], object]) -> None:
        """If the commit fails there is no report, since the change is undone."""
        self._next_group().reports.append(report)

    def flush(self) -> None:
        """Commit now, and hold the loop for as long as that takes."""
        self._thread.finish()
        if self._next:
            self._commit(self._next, may_use_thread=False)

    def fail(self, error: BaseException) -> StoreUnavailable:
        """Give up every change that no transaction holds, and refuse those who wait for them."""
        return self._refuse(None, error)

    def _commit_alone(self) -> bool:
        """Commit with no group and no turn of the loop, if that is quick. A failure is raised."""
        if self._database.commits_are_slow or self._delay or self._thread.is_busy:
            return False
        started = perf_counter()
        try:
            if last := self._writer.write():
                self._database.commit(last)
        except Exception as error:
            raise self.fail(error) from error
        self._committed(started)
        return True

    def _gather_soon(self) -> None:
        if self._next:
            self._loop.call_soon(self._gather, self._next, 0, perf_counter())

    def _gather(self, group: _Group, seen: int, since: float) -> None:
        """Let the group grow while each turn of the loop brings more callers."""
        if group is not self._next:
            return  # it was flushed or refused
        if group.resting_turns:
            group.resting_turns -= 1
            self._loop.call_soon(self._gather, group, seen, since)
        elif len(group.callers) > seen and perf_counter() - since < _GATHER_SECONDS:
            self._loop.call_soon(self._gather, group, len(group.callers), since)
        elif self._thread.is_busy:
            self._thread.when_free(partial(self._gather, group, seen, since))
        else:
            self._commit(group, may_use_thread=True)

    def _commit(self, group: _Group, *, may_use_thread: bool) -> None:
        self._next, started = None, perf_counter()
        try:
            if last := self._writer.write():
                if may_use_thread and (group.is_large or self._database.commits_are_slow):
                    done = partial(self._thread_has_ended, group, started)
                    self._thread.start(partial(self._database.commit, last), done)
                    self._syncing = group
                    return
                self._database.commit(last)
        except Exception as error:
            self._refuse(group, error)
        else:
            self._acknowledge(group, started)

    def _thread_has_ended(
        self, group: _Group, started: float, outcome: futures.Future[None]
    ) -> None:
        self._syncing = None
        if error := outcome.exception():
            self._refuse(group, error)
            return
        self._delay_for(group.callers)
        if not self._delay:
            self._gather_soon()
        self._acknowledge(group, started)

    def _delay_for(self, answered: list[asyncio.Future[None]]) -> None:
        """Keep the next group open for the next calls of the clients that are being answered.

        Were it to start at once, clients would fall into two halves that each wait out the other's
        sync. It stays open while calls keep coming, for about the time of one sync at most.
        """
        sync_seconds = self._database.commit_seconds
        if answered and sync_seconds >= _LEAST_SYNC_TO_DELAY:
            waiting = len(self._next.callers) if self._next else 0
            self._expected_callers = waiting + len(answered)
            self._extend_delay(waiting, sync_seconds / 3, pauses=3)

    def _extend_delay(self, seen: int, pause: float, pauses: int) -> None:
        def look_again() -> None:
            if self._next and len(self._next.callers) > seen and pauses > 1:
                self._extend_delay(len(self._next.callers), pause, pauses - 1)
            else:
                self._end_delay()

        self._delay = self._loop.call_later(pause, look_again)

    def _end_delay(self) -> None:
        if self._delay:
            self._delay.cancel()
        self._delay = None
        self._gather_soon()

    def _acknowledge(self, group: _Group, started: float) -> None:
        for report in group.reports:
            self._loop.call_soon(report)
        for future in group.callers:
            if not future.done():
                future.set_result(None)
        self._committed(started)

    def _committed(self, started: float) -> None:
        self._writer.committed()
        if self._options.on_commit:
            self._options.on_commit(perf_counter() - started)

    def _refuse(self, failed: _Group | None, error: BaseException) -> StoreUnavailable:
        """The next group is refused too, since its changes may build on those that are lost."""
        try:
            reason = failure_reason(error)
            self._writer.failed(reason)
            groups, self._next = (failed, self._next), None
            for group in filter(None, groups):
                for future in group.callers:
                    if not future.done():
                        future.set_exception(StoreUnavailable(reason))
        except Exception:  # the next commit would acknowledge them
            log.exit_process("failed calls cannot be refused")
        return StoreUnavailable(reason)


def failure_reason(error: BaseException) -> str:
    """Never empty, as a MemoryError's text is: an empty `failure` means that all is well."""
    return str(error) or type(error).__name__
