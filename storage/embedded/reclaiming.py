"""Frees the space of consumed messages, in the background and for `fanq compact`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.log import log
from fanq.storage.embedded.capacity import compaction
from fanq.storage.embedded.capacity.disk_space import WORKING_BYTES, DiskSpace
from fanq.storage.embedded.memory.slot import BLOCK_BYTES
from fanq.storage.embedded.sqlite.database import SqliteDatabase
from fanq.storage.embedded.state import MemoryState
from fanq.storage.options import MIB

_ROUND_SECONDS = 0.25
_RARE_ROUND_SECONDS = 2.0
"""For a busy store with plenty of room, since a round holds up calls for about 0.3 ms."""
QUIET_SECONDS = 2.0
_WORTH_FREEING = 4 * MIB
_KEPT_WHILE_BUSY = 64 * MIB
"""A busy store soon writes to these free pages again."""
_BUSY_SECONDS = 5.0
"""How long a busy store keeps more free pages than that."""
_MOST_CUT_AT_ONCE = 1024 * MIB
"""This takes about 0.3 s. Holes for as many scattered pages would take a minute."""
_REST_PER_STEP = 3
"""So freeing blocks takes at most a quarter of a busy store's time."""


class Reclaimer:
    """It runs only until the store has been quiet for a while, so an idle broker sleeps."""

    def __init__(
        self,
        database: SqliteDatabase,
        space: DiskSpace,
        state: MemoryState,
        checkpoint: Callable[[], Awaitable[None]],
    ) -> None:
        self._database = database
        self._space = space
        self._state = state
        self._checkpoint = checkpoint
        self._task: asyncio.Task[None] | None = None
        self._working = asyncio.Lock()
        self._written_at = self._last_without_excess = monotonic()
        self._peak_blocks = space.live_bytes() // BLOCK_BYTES
        """The largest backlog since space was last reclaimed."""

    def note_write(self) -> None:
        self._written_at = monotonic()
        if self._state.blocks > self._peak_blocks:
            self._peak_blocks = self._state.blocks
        if self._task is None:
            self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def compact(self, *, may_block: bool) -> None:
        """With `may_block`, no calls are waiting, so a file of any size is rewritten."""
        async with self._working:
            await self._checkpoint()
            self._state.check()
            if self._space.is_filled_by_others() and not may_block:
                await self._give_back_surplus()
            else:
                await self._give_back(may_block=may_block)
                await self._database.thread.run(self._database.truncate_log)
            self._space.refill_reserve()

    async def _run(self) -> None:
        due_at = 0.0
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            is_quiet = monotonic() - self._written_at > QUIET_SECONDS
            is_urgent = self._database.write_failed or not self._space.has_plenty()
            if not (is_quiet or is_urgent or monotonic() >= due_at):
                continue
            due_at = monotonic() + _RARE_ROUND_SECONDS
            try:
                async with self._working:
                    await self._round(is_quiet)
            except Exception as error:
                log.warning("disk space cannot be reclaimed", reason=str(error))
            if is_quiet and monotonic() - self._written_at > QUIET_SECONDS:
                self._task = None
                return

    async def _round(self, is_quiet: bool) -> None:
        space, state = self._space, self._state
        if self._database.write_failed and not await self._can_write():
            if space.log_lacks_room():
                await self._give_back(may_block=False)
                await self._can_write()
            return
        if not (journal := state.journal):
            return
        drained = (self._peak_blocks - state.blocks) * BLOCK_BYTES
        if is_quiet:  # a checkpoint in mid-drain has left the end of the backlog
            has_drained = drained >= _WORTH_FREEING // 8
        else:
            has_drained = drained >= _WORTH_FREEING and state.blocks < self._peak_blocks // 4
        has_garbage = journal.written_bytes or journal.pages.outdated
        if has_garbage and (has_drained or space.is_short()):
            self._peak_blocks = state.blocks
            await self._checkpoint()
        reusable = space.reusable_bytes()
        if reusable <= _KEPT_WHILE_BUSY:
            self._last_without_excess = monotonic()
        if (
            monotonic() - self._last_without_excess > _BUSY_SECONDS
            or (is_quiet and space.file_bytes() - space.live_bytes() > _WORTH_FREEING)
            or (space.writable < _WORTH_FREEING and reusable > space.writable)
        ):
            if space.is_filled_by_others():
                await self._give_back_surplus()
            else:
                await self._give_back(may_block=False)
            self._last_without_excess = monotonic()
        if is_quiet and space.log_bytes() > 2 * _WORTH_FREEING and not space.is_filled_by_others():
            await self._database.thread.run(self._database.truncate_log)
        # A busy store's size swings with each checkpoint, and the reserve need not follow.
        space.refill_reserve(may_shrink=is_quiet or space.is_short())

    async def _give_back(self, *, may_block: bool) -> None:
        space, thread = self._space, self._database.thread

        def can_rewrite() -> bool:
            is_quick = space.live_bytes() <= compaction.QUICK_REWRITE_BYTES
            return (may_block or is_quick) and compaction.can_rewrite(space)

        reusable = space.reusable_bytes()
        has_pages_to_free = reusable > space.file_bytes() // 256  # the list of free pages stays
        # A rewrite needs space, and would cut off gigabytes in one long step. Holes help with both.
        if has_pages_to_free and (reusable > _MOST_CUT_AT_ONCE or not can_rewrite()):
            await self._punch_holes()
        if can_rewrite():
            await thread.run(partial(compaction.rewrite, self._database, space))

    async def _give_back_surplus(self) -> None:
        """Another program may take all that is freed, so keep what consumers need."""
        await self._punch_holes(kept_bytes=WORKING_BYTES)
        if not self._space.is_filled_by_others():
            self.note_write()  # so that a later round sees whether the space has stayed free

    async def _punch_holes(self, kept_bytes: int = 0) -> None:
        """Commits wait for each step, so a busy store that has room rests between them."""
        steps, thread = compaction.punch_holes(self._database, kept_bytes), self._database.thread
        started = monotonic()
        while await thread.run(lambda: next(steps, "ended") is None):
            now = monotonic()
            if now - self._written_at < _ROUND_SECONDS and not self._space.is_short():
                await asyncio.sleep(_REST_PER_STEP * (now - started))
            started = monotonic()

    async def _can_write(self) -> bool:
        """Try a write: an unhealthy node gets no calls, so nothing else would show recovery."""
        try:
            await self._database.write(lambda _: self._database.touch())
        except StoreUnavailable:
            return False
        return True
