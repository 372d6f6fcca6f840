"""An event loop on a thread of its own, for a broker inside a program that is not ours."""

import asyncio
import logging
import threading
from typing import Self

import structlog
import uvloop
from structlog.typing import EventDict

_LEVELS = logging.getLevelNamesMapping()


class LoopThread(threading.Thread):
    def __init__(self, log_level: str) -> None:
        super().__init__(name="fanq", daemon=True)
        self.loop = uvloop.new_event_loop()
        self.log_level = _LEVELS[log_level.upper()]
        self._finished = asyncio.Event()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._finished.wait())

    def __enter__(self) -> Self:
        # The program's logging is its own, so the level applies to this thread alone.
        processors = structlog.get_config()["processors"]
        if isinstance(processors, list) and _apply_log_level not in processors:
            processors.insert(0, _apply_log_level)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.call_soon_threadsafe(self._finished.set)
        self.join()


def _apply_log_level(_: object, method: str, event: EventDict) -> EventDict:
    thread = threading.current_thread()
    level = _LEVELS.get(method.upper(), logging.ERROR)
    if isinstance(thread, LoopThread) and level < thread.log_level:
        raise structlog.DropEvent
    return event
