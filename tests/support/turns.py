"""Counts turns of the event loop, so that a test can bound the work in one without timing it."""

import asyncio
from contextlib import contextmanager


@contextmanager
def counting_turns():
    """Gives a function that returns the number of the current turn. The loop spins meanwhile."""
    loop, turn = asyncio.get_running_loop(), 0

    def tick():
        nonlocal turn, handle
        turn, handle = turn + 1, loop.call_soon(tick)

    handle = loop.call_soon(tick)
    try:
        yield lambda: turn
    finally:
        handle.cancel()
