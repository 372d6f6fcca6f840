"""How a service takes changed settings without a restart: a subclass in its `reloading.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

S = TypeVar("S", bound=Struct)


class SettingsReload(ABC, Generic[S]):
    settings: type[S]

    def reloadable(self, old: S, wanted: S) -> S:
        """`old`, with those changes that can take effect now. The others wait for a restart."""
        return wanted

    async def check(self, old: S, new: S) -> None:
        """Raises `SetupError` for a mistake that a broker with no listener would not find."""
        return

    @abstractmethod
    def prepare(self, old: S, new: S) -> Callable[[], None]:
        """Changes nothing, and may raise `SetupError`. What it returns puts `new` in force."""
