"""Freezes and advances the clock. The adjustment is a resource, so every node follows it."""

import asyncio
from typing import ClassVar

from fanq.broker.runtime.node import Node
from fanq.core.api.errors import ApiError
from fanq.core.runtime.catalog import Resource
from fanq.core.runtime.clock import DAY, Millis
from fanq.core.runtime.log import log

_FARTHEST: Millis = 100 * 365 * DAY
"""Ahead of the real time. Much further, and dates could no longer be written."""


class Adjustment(Resource, frozen=True, kw_only=True):
    kind: ClassVar[str] = "clock"

    key: str = "clock"
    id: int = 0
    offset: Millis = 0
    frozen_at: Millis | None = None


class ClockControl:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._clock = node.clock
        self._one_at_a_time = asyncio.Lock()
        self._is_following = True
        node.catalog.watch(Adjustment, self._follow)

    async def freeze(self) -> None:
        async with self._one_at_a_time:
            await self._set(self._clock.now(), frozen=True)

    async def resume(self) -> None:
        """Run on from where the clock stands."""
        async with self._one_at_a_time:
            await self._set(self._clock.now(), frozen=False)

    async def advance(self, duration: Millis) -> None:
        """Stop at each deadline on the way until the jobs are idle, as they may set the next."""
        clock, jobs = self._clock, self._node.jobs
        async with self._one_at_a_time:
            await jobs.until_idle()
            await self._node.store.refresh_catalog()
            frozen = clock.frozen_at is not None
            end = clock.now() + duration
            if end > clock.source() + _FARTHEST:
                raise ApiError("InvalidParameter", "The clock can be at most 100 years ahead.")
            # Only another node needs to find the stops on the way in the catalog.
            is_shared = self._node.info.shared
            if not is_shared and clock.next_deadline() < end:
                await self._store_for_a_restart(end, frozen=frozen)
            while True:
                stop = min(end, clock.next_deadline())
                if stop == end or is_shared:
                    await self._set(stop, frozen=frozen)
                else:
                    self._follow(None, self._adjustment(stop, frozen=frozen))
                await jobs.until_idle()
                if stop == end:
                    return

    async def _set(self, time: Millis, *, frozen: bool) -> None:
        async with self._node.store.edit_catalog() as edit:
            edit.put(self._adjustment(time, frozen=frozen))

    async def _store_for_a_restart(self, end: Millis, *, frozen: bool) -> None:
        """After a crash on the way, the clock must not be behind anything that was stored."""
        self._is_following = False
        try:
            await self._set(end, frozen=frozen)
        finally:
            self._is_following = True

    def _adjustment(self, time: Millis, *, frozen: bool) -> Adjustment:
        time = max(time, self._clock.now())  # it may have run on, and never goes back
        return Adjustment(offset=time - self._clock.source(), frozen_at=time if frozen else None)

    def _follow(self, _: Adjustment | None, new: Adjustment | None) -> None:
        if not self._is_following:
            return
        if new and not self._node.settings.test_controls:
            log.warning("a test has moved this store's clock", frozen=new.frozen_at is not None)
        new = new or Adjustment()
        self._clock.adjust(new.offset, new.frozen_at)
