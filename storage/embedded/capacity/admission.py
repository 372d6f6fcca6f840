"""Refuses producers while disk or memory is short, so that consumers keep what they need."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.ports import StoreUsage
from fanq.storage.embedded.capacity import free_memory
from fanq.storage.embedded.capacity.disk_space import DiskSpace
from fanq.storage.options import MIB, StoreOptions

_MOST_UNMEASURED_BYTES = 8 * MIB
_MEASUREMENT_SECONDS = 1.0
"""How long a measurement is trusted, since other programs take room too."""
_REFUSAL_SECONDS = 0.05
_LEAST_FREE_MEMORY, _MOST_FREE_MEMORY = 24 * MIB, 256 * MIB
_SLOT_BYTES = 112
_LOADING_BYTES = 100
"""What a start needs for each message, beyond what a running broker holds for it."""

_NO_DISK = (
    "The broker's disk is nearly full, so it accepts nothing new. "
    "Consume or purge messages, or free some disk space."
)
_NO_MEMORY = (
    "The broker's memory is nearly full, so it accepts nothing new. "
    "Consume or purge messages, or give it more memory."
)


class EmbeddedCapacity:
    def __init__(self, options: StoreOptions, stored: Callable[[], tuple[int, int]]) -> None:
        """`stored` gives the number of messages and their bytes."""
        self.allowance = 0
        """Bytes that may be added before the next measurement. Whoever adds some subtracts them."""
        self._allowance_before = 0
        self._has_admitted = False
        self.disk: DiskSpace | None = None
        self._options = options
        self._stored = stored
        self._usage = StoreUsage(0)
        self._no_measurement_before = 0.0
        self._expiry: asyncio.TimerHandle | None = None
        self._most_held = self._resident_at_most_held = 0

    def admit(self, size: int = 0) -> None:
        """Raise unless a producer may add `size` bytes."""
        if size < self.allowance:
            return
        usage = self.usage()
        if usage.refusal:
            raise self._options.refuse(usage.refusal)
        room = usage.disk_room_bytes if self.disk else usage.memory_room_bytes
        # The room that is kept for consumers can spare the size of one ordinary call.
        if room is not None and size > max(room // 2, MIB):
            place = "disk" if self.disk else "memory"
            raise self._options.refuse(f"The broker's {place} has no room for {size} more bytes.")

    def admit_growing_move(self) -> None:
        """A pipe to a topic frees room as well as taking it, so it is refused after producers."""
        if self.is_nearly_full():
            raise self._options.refuse(self._usage.refusal or "")

    def usage(self) -> StoreUsage:
        if self.allowance <= 0 and monotonic() >= self._no_measurement_before:
            self.measure()
        return self._usage

    def measure(self) -> StoreUsage:
        messages, stored_bytes = self._stored()
        usage = self._usage = StoreUsage(stored_bytes)
        usage.memory_room_bytes = self._memory_room(messages, stored_bytes)
        if self.disk:
            usage.disk_bytes, usage.disk_room_bytes = self.disk.store_bytes(), self.disk.room()
        allowance = _MOST_UNMEASURED_BYTES
        for room, reason in (
            (usage.memory_room_bytes, _NO_MEMORY),
            (usage.disk_room_bytes, _NO_DISK),
        ):
            if room is not None:
                allowance = min(allowance, room // 4 + 1)
                usage.refusal = reason if room < 0 else usage.refusal
        self._options.note_refusal(self._options.past_limit(stored_bytes) or usage.refusal)
        self.stop()
        if usage.refusal:
            self._no_measurement_before = monotonic() + _REFUSAL_SECONDS
        else:
            self.allowance = self._allowance_before = allowance
            loop = asyncio.get_running_loop()
            self._expiry = loop.call_later(_MEASUREMENT_SECONDS, self._expire, allowance)
        return usage

    def _expire(self, granted: int) -> None:
        """While producers keep coming, measure between their calls, so that none waits for it."""
        was_used = self.allowance < granted
        self.stop()
        if was_used:
            with suppress(StoreUnavailable):  # the next producer measures, and is told
                self.measure()

    def stop(self) -> None:
        """Forget the last measurement."""
        self._has_admitted = self.has_admitted_more()
        self.allowance, self._allowance_before, self._no_measurement_before = 0, 0, 0.0
        if self._expiry:
            self._expiry.cancel()

    def has_admitted_more(self) -> bool:
        """Whether any of an allowance has been used since this was last asked."""
        before, self._allowance_before = self._allowance_before, self.allowance
        has_admitted, self._has_admitted = self._has_admitted, False
        return has_admitted or (before > 0 and self.allowance < before)

    def is_nearly_full(self) -> bool:
        """Producers are refused, and half of the room that is kept for consumers is gone too."""
        if not self.usage().refusal:
            return False
        disk, memory = self._usage.disk_room_bytes, self._usage.memory_room_bytes
        if self.disk and disk is not None and disk < -self.disk.min_free // 2:
            return True
        return memory is not None and memory < -_LEAST_FREE_MEMORY // 2

    def _memory_room(self, messages: int, stored_bytes: int) -> int | None:
        min_free = self._options.min_free_memory_bytes
        if min_free == 0 or not (limit := free_memory.tightest_limit()):
            return None
        if min_free is None:
            min_free = max(_LEAST_FREE_MEMORY, min(limit.total // 8, _MOST_FREE_MEMORY))
        if self.disk:
            min_free += messages * _LOADING_BYTES
        held = messages * _SLOT_BYTES if self.disk else stored_bytes
        return limit.free + self._freed_but_resident(held) - min_free

    def _freed_but_resident(self, held: int) -> int:
        """The allocator keeps what consumed messages took, and uses it for the next ones."""
        resident = free_memory.resident_bytes()
        if held >= self._most_held:
            self._most_held, self._resident_at_most_held = held, resident
        returned = max(0, self._resident_at_most_held - resident)
        return max(0, self._most_held - held - returned)
