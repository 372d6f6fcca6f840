"""The lease on which the running task works, for waits that lie deep in that work."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from fanq.delivery.leases import Lease

T = TypeVar("T")

lease_in_hand: ContextVar[Lease | None] = ContextVar("lease in hand", default=None)


async def pause_work(seconds: float) -> None:
    """Wait, and go on only if the lease still holds."""
    await asyncio.sleep(seconds)
    if lease := _current():
        await lease.check()


def settle_work(step: Callable[[], Awaitable[T]]) -> Awaitable[T]:
    """As `Lease.settle`. With no lease in hand, the step is tried once."""
    lease = _current()
    return lease.settle(step) if lease else step()


def _current() -> Lease | None:
    # A job that the work has started inherits its context, and may outlive it.
    lease = lease_in_hand.get()
    return lease if lease and lease.worker and not lease.worker.done() else None
