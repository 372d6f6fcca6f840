"""The machine's time, made fit for deadlines."""

from collections.abc import Callable
from time import time_ns

from fanq.core.clock import Millis, steady


def steady_time() -> Callable[[], Millis]:
    return steady(lambda: time_ns() // 1_000_000)
