"""The machine's uptime, and the name of its boot."""

import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

uptime = partial(time.clock_gettime_ns, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
"""In nanoseconds, with sleep: Linux counts that in CLOCK_BOOTTIME, macOS in CLOCK_MONOTONIC."""


@cache
def boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
