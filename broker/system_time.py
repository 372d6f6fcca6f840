"""The machine's time, made fit for deadlines."""

from collections.abc import Callable
from time import time_ns

from fanq.core.clock import Millis, steady


def steady_time() -> Callable[[], Millis]:
    return steady(time_ns, per_milli=1_000_000)
