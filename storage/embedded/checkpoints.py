"""When the journal's checkpoints start, and how fast they go. Each step is part of a commit."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

from fanq.core.runtime.clock import Clock
from fanq.core.runtime.work_budget import RESTING_TURNS
from fanq.storage.embedded.capacity.disk_space import DiskSpace
from fanq.storage.embedded.group_commit import GroupCommit
from fanq.storage.embedded.journal import Journal
from fanq.storage.embedded.state import MemoryState

STEP_BYTES = 512 * 1024
_LEAST_ROOM_TO_PAUSE = 4 * 2**20


@dataclass(eq=False, repr=False)
class _Checkpoint:
    journal: Journal
    work: Iterator[int] | None = None
    bytes_at_last_step: int = 0
    is_due: bool = False
    """The next commit is to take a step."""
    is_in_commit: bool = False
    has_ended: bool = False


class Checkpoints:
    def __init__(
        self, state: MemoryState, commit: GroupCommit, space: DiskSpace, clock: Clock
    ) -> None:
        self._state = state
        self._commit = commit
        self._space = space
        self._clock = clock
        self._pause: asyncio.Handle | None = None
        self._retry_at = 0.0
        self.current: _Checkpoint | None = None

    async def run(self) -> None:
        """A checkpoint that is under way misses the latest changes, so start another after it."""
        await self._until_ended()
        self._start()
        await self._until_ended()

    def run_if_overdue(self) -> None:
        """For a start. It holds the loop.

        A broker that is killed every few seconds never ends a checkpoint beside its calls. Its
        journal would grow without limit, and with it the time and memory of each start.
        """
        if self._state.journal and self._state.journal.is_overdue():
            self._start()
            while self.current:
                self._ask_for_step()
                self._commit.flush()

    def due_bytes(self) -> int | None:
        """The size of the step that the next commit is to take, if there is one."""
        if not ((checkpoint := self.current) and checkpoint.is_due):
            return None
        journal, size = checkpoint.journal, STEP_BYTES
        if checkpoint.work and journal.needs_checkpoint():  # the next is due, so this must hurry
            size = max(size, 3 * (journal.written_bytes - checkpoint.bytes_at_last_step))
        return min(size, self._space.writable // 8)

    def step(self, size: int) -> None:
        """Call it within a transaction, once that holds all the staged changes."""
        checkpoint = self.current
        assert checkpoint
        journal, checkpoint.is_due, checkpoint.is_in_commit = checkpoint.journal, False, True
        if checkpoint.work is None:
            position, now = self._state.position(), self._clock.now()
            checkpoint.work = journal.checkpoint(position, now, lambda: self._space.usable // 2)
        for done in checkpoint.work:
            if (size := size - done) <= 0:
                break
        else:
            checkpoint.has_ended = True
        checkpoint.bytes_at_last_step = journal.written_bytes

    def committed(self, journal: Journal) -> None:
        if not (checkpoint := self.current):
            if journal.needs_checkpoint() or journal.written_bytes > self._space.usable // 4:
                self._start()
        elif checkpoint.has_ended:
            self.stop()
        elif checkpoint.is_in_commit:
            checkpoint.is_in_commit = False
            self._continue_after(RESTING_TURNS)

    def failed(self, retry_seconds: float) -> None:
        # Small commits may still fit. Were each to start a checkpoint that fails and takes the
        # store down, consumers could never make room.
        if self.current and self.current.is_in_commit:
            self._retry_at = perf_counter() + retry_seconds
        self.stop()

    def stop(self) -> None:
        self._end_pause()
        self.current = None

    def _start(self) -> None:
        journal = self._state.journal
        if journal and not self.current and perf_counter() >= self._retry_at:
            self.current = _Checkpoint(journal)
            self._continue_after(1)

    async def _until_ended(self) -> None:
        checkpoint = self.current
        while checkpoint and checkpoint is self.current:
            await asyncio.sleep(0.01)

    def _continue_after(self, turns: int) -> None:
        """Pause between steps: a call takes several turns, and should not wait in each."""
        if turns:
            self._pause = asyncio.get_running_loop().call_soon(self._continue_after, turns - 1)
        elif self._space.usable >= _LEAST_ROOM_TO_PAUSE:
            self._ask_for_step()
        else:
            # With so little room, dead letters could take it faster than paused steps free it.
            self._commit.flush()  # apart from the step, so that it does not fail with that
            while self.current and self._space.usable < _LEAST_ROOM_TO_PAUSE:
                self._ask_for_step()
                self._commit.flush()
            self._ask_for_step()

    def _ask_for_step(self) -> None:
        self._end_pause()
        if self.current:
            self.current.is_due = True
            self._commit.schedule()

    def _end_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
