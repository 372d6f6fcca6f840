"""The broker's log. A call to it never raises and never waits, so any error path may use it.

A line is formatted by its caller, and written by another thread. It goes to standard error, or
through structlog's configuration if the program around the broker has made one. Tracebacks in
the default format show no variables, and so no message bodies.
"""

import atexit
import logging
import os
import sys
import threading
from collections import Counter
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NoReturn

import structlog
from structlog.typing import Processor

from fanq.core.runtime.log_writer import LogWriter

WINDOW_SECONDS = 10.0
SAME_LINES_PER_WINDOW = 5
SAME_EVENTS_PER_WINDOW = 200
"""For warnings and errors, whose fields a client can vary without end."""
_MAX_LINES_REMEMBERED = 10_000
_FLUSH_SECONDS = 1.0
_LEVELS = logging.getLevelNamesMapping()


class Log:
    def __init__(self) -> None:
        self.follows_structlog = True
        """Whether a configuration of structlog applies. It does not under `fanq serve`."""
        self._this_thread = threading.local()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._writer = LogWriter(lambda count: self._emit("error", "log lines lost", count=count))
        self._lock = threading.RLock()  # a finalizer may log in the middle of another line
        self._window: threading.Timer | None = None
        self._seen: Counter[object] = Counter()
        self._left_out: dict[tuple[str, str], dict[str, Any]] = {}

    def set_level(self, level: str | None) -> None:
        """For the calling thread, since each broker in a process has a level of its own."""
        self._this_thread.level = level and _LEVELS[level.upper()]

    def debug(self, event: str, /, **fields: Any) -> None:
        self.write("debug", event, fields)

    def info(self, event: str, /, **fields: Any) -> None:
        self.write("info", event, fields)

    def warning(self, event: str, /, **fields: Any) -> None:
        self.write("warning", event, fields)

    def error(self, event: str, /, **fields: Any) -> None:
        self.write("error", event, fields)

    def exception(self, event: str, /, **fields: Any) -> None:
        self.write("error", event, {"exc_info": sys.exception(), **fields})

    def relay(self, event: str, /, **fields: Any) -> None:
        """For what a user's own code printed, which is written at any level, however often."""
        self._emit("info", event, **fields)

    def write(self, level: str, event: str, fields: dict[str, Any]) -> None:
        try:
            least = getattr(self._this_thread, "level", None)
            if _LEVELS[level.upper()] < (least or (0 if self._uses_structlog() else logging.INFO)):
                return
            if level == "debug" or self._is_within_limits(level, event, fields):
                self._emit(level, event, **fields)
        except Exception:
            self._writer.count_loss()

    def flush(self) -> None:
        """Write the waiting lines, but wait no more than a second for a stalled log."""
        self._end_window()
        self._writer.wait_until_written(_FLUSH_SECONDS)

    def exit_process(self, event: str) -> NoReturn:
        """Log and exit at once. For when error handling has failed, so replies could be wrong."""
        try:
            self.write("critical", event, {"exc_info": sys.exception()})
            self.flush()
        finally:
            os._exit(os.EX_SOFTWARE)

    def _uses_structlog(self) -> bool:
        return self.follows_structlog and structlog.is_configured()

    def _is_within_limits(self, level: str, event: str, fields: dict[str, Any]) -> bool:
        kind, line = (level, event), hash((event, repr(fields)))
        with self._lock:
            if self._window is None:
                window = threading.Timer(WINDOW_SECONDS, self._end_window)
                window.daemon = True
                window.start()
                self._window = window
            seen = self._seen
            is_flood = level != "info" and seen[kind] >= SAME_EVENTS_PER_WINDOW
            if is_flood or seen[line] >= SAME_LINES_PER_WINDOW:
                # The summary comes late, when what it reports may be over, so it has its own time.
                count = self._left_out.pop(kind, {}).get("repeated", 0)
                last_at = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
                self._left_out[kind] = {**fields, "repeated": count + 1, "last_at": last_at}
                return False
            if len(seen) < _MAX_LINES_REMEMBERED:
                seen.update((kind, line))
            return True

    def _end_window(self) -> None:
        with self._lock:
            if self._window:
                self._window.cancel()
            left_out, self._left_out, self._window = self._left_out, {}, None
            self._seen.clear()
        for (level, event), fields in left_out.items():
            self._emit(level, event, **fields)

    def _emit(self, level: str, event: str, /, **fields: Any) -> None:
        try:
            if self._uses_structlog():
                output = structlog.get_config()["logger_factory"]("fanq")
                logger = structlog.wrap_logger(_Deferred(output, self._writer))
                getattr(logger, level)(event, **fields)
                return
            line: Any = {**fields, "event": event}
            for processor in _default_format(sys.stderr.isatty()):
                line = processor(None, level, line)
            self._writer.submit(partial(self._writer.write_line, sys.stderr, line), len(line))
        except Exception:
            self._writer.count_loss()


class _Deferred:
    """Stands for a program's own logger, and passes what it must write to the writing thread."""

    def __init__(self, output: object, writer: LogWriter) -> None:
        self._output = output
        self._writer = writer

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._output, name)
        if name.upper() not in _LEVELS:
            return attribute
        return lambda *args, **kwargs: self._writer.submit(
            partial(attribute, *args, **kwargs), len(repr((args, kwargs)))
        )


@cache
def _default_format(on_terminal: bool) -> list[Processor]:
    """Readable on a terminal, and one JSON object a line otherwise."""
    processors = structlog.processors
    if on_terminal:
        render = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        return [processors.add_log_level, processors.TimeStamper("%H:%M:%S", utc=False), render]
    return [
        processors.add_log_level,
        processors.TimeStamper("iso"),
        processors.format_exc_info,
        processors.JSONRenderer(),
    ]


log = Log()
atexit.register(log.flush)
os.register_at_fork(after_in_child=log._start_afresh)  # its threads stay behind in the parent
