"""What every store is opened with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fanq.core.api.errors import ApiError, StoreFull
from fanq.core.runtime.damage import Damage
from fanq.core.runtime.log import log
from fanq.queues import limits
from fanq.queues.expiry import Expiries

MIB = 2**20


@dataclass(slots=True, eq=False, repr=False)
class StoreOptions:
    max_in_flight: int = limits.IN_FLIGHT_MESSAGES
    max_stored_bytes: int | None = None
    expiries: Expiries = field(default_factory=Expiries)
    damage: Damage = field(default_factory=Damage)
    on_commit: Callable[[float], object] | None = None
    """Told how many seconds each commit took."""
    min_free_disk_bytes: int | None = None
    min_free_memory_bytes: int | None = None
    """For each, None chooses by the size of the disk or memory, and 0 keeps nothing free."""
    serves_calls: bool = True
    """False for a command that opens the store: it starts no background work."""
    syncs_at_intervals: bool = False
    """On the embedded store, a change is acknowledged once the operating system has it."""
    refusal: str | None = None
    """Why producers are refused, as last measured."""
    refused_calls: int = 0

    def past_limit(self, stored_bytes: int) -> str | None:
        if self.max_stored_bytes is None or stored_bytes < self.max_stored_bytes:
            return None
        return (
            f"The broker holds its limit of {self.max_stored_bytes} bytes of messages. "
            "Consume or purge some, or raise --max-stored-bytes."
        )

    def note_refusal(self, reason: str | None) -> None:
        if reason != self.refusal:
            self.refusal = reason
            if reason:
                log.warning("producers are refused", reason=reason)
            else:
                log.info("producers are accepted again")

    def refuse(self, reason: str) -> ApiError:
        self.refused_calls += 1
        return StoreFull(reason)
