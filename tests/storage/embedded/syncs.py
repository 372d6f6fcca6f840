"""A disk whose syncs a test controls."""

import asyncio
import threading

from tests.storage.support import eventually


class Syncs:
    """Holds each commit in the write thread until the test lets it end."""

    def __init__(self, database, monkeypatch):
        self.count, self.error = 0, None
        self._permits, self._is_held = threading.Semaphore(0), True
        commit = database.commit

        def held_commit(*last):
            self.count += 1
            if self._is_held:
                assert threading.current_thread() is not threading.main_thread()
                assert self._permits.acquire(timeout=30)
            if self.error:
                database.undo(self.error)
            commit(*last)

        monkeypatch.setattr(database, "commit", held_commit)

    async def begin(self, step):
        """Start a step, and return its task once its commit is waiting."""
        count, task = self.count, asyncio.ensure_future(step)
        await eventually(lambda: self.count > count)
        return task

    def end_one(self):
        self._permits.release()

    def end_all(self):
        self._is_held = False
        self._permits.release()
