"""How a service announces itself. A service is one folder:

| File | Holds |
| --- | --- |
| `__init__.py` | `SERVICE = Service(...)`. Every broker imports it, so it imports next to nothing |
| `actions/` | One typed function for each action |
| `resources.py` | Its resource types |
| `providers.py` | A provider for each type, through which it is declared |
| `sections.py` | Its sections of the config file, unless plain ones will do |
| `metrics.py`, `graph.py` | Their metrics and their edges on the map, if they have any |
| `checks.py` | What `fanq doctor` checks of them |
| `admin.py` | Its routes under /_fanq/, if it offers more than AWS's API |
| `reloading.py` | A `SettingsReload`, if its settings can change without a restart |
| `resetting.py` | An `AccountReset`, if it keeps anything outside the catalog |
| `startup.py` | `start(...)`, if it runs jobs or offers a target |

The rest of the folder is loaded when the service is first needed: by a call, by a stored resource,
by the config or by another service.

A class or a `start` function declares what it requires by the types of its parameters, and is given
the node's one instance of each. The first parameter of an action is given in the same way.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct, field

from fanq.core.api.actions import Api

T = TypeVar("T")


class Service(Struct, frozen=True, kw_only=True, eq=False):
    apis: tuple[Api, ...] = ()
    eager: bool = False
    """Every broker needs it, so it is loaded at the start."""
    actions_on_demand: bool = False
    """Brokers need the service itself, but seldom its API, which therefore loads when called."""
    kinds: tuple[str, ...] = ()
    """The kinds of resource that it stores. It is loaded as soon as the catalog holds one."""
    sections: tuple[str, ...] = ()
    """The sections of the config file that its resource types read."""
    settings: type[Struct] | None = None
    """Its fields join the broker's settings. The service is loaded at once if one is changed."""
    implements: Mapping[type[Any], str] = field(default_factory=dict)
    """For a port that a lower package defines: `module:Class`, within this service's folder."""


class Services(Protocol):
    """For the mechanisms that work with any service. A service itself names what it requires."""

    apis: list[Api]

    def get(self, kind: type[T]) -> T:
        """The node's one instance of a class."""

    def load(self, name: str) -> bool:
        """Load the service whose API has this name, as in an ARN. False if there is none."""

    def classes(self, name: str, base: type[T], module: str) -> Sequence[type[T]]:
        """The subclasses of `base` in one module of the service with this API or folder."""

    def declared(
        self, base: type[T], module: str = "resources", beside: type | None = None
    ) -> Sequence[T]:
        """An instance of each subclass of `base` in that module of the loaded services, or in
        their `resources`. With `beside`, only of the service that holds that class.
        """
