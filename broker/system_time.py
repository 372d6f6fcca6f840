"""The machine's time, made fit for deadlines."""

from collections.abc import Callable
from time import monotonic_ns, time_ns

from fanq.core.clock import Millis


def steady_time(wall_ns: Callable[[], int] = time_ns) -> Callable[[], Millis]:
    """A time that follows the wall clock forward, but runs on evenly if that steps back."""
    lead = wall_ns() - monotonic_ns()

    def now() -> Millis:
        nonlocal lead
        wall = wall_ns()
        steady = monotonic_ns() + lead
        if wall > steady:
            lead += wall - steady
            steady = wall
        return steady // 1_000_000

    return now
