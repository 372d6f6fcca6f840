"""Loads each service when it is first needed, and gives it what it requires."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from inspect import getmembers, isabstract, isclass, signature
from itertools import product
from typing import Any, TypeVar, cast

from fanq.broker.settings import Settings, known_services, settings_part
from fanq.core.api.actions import Api
from fanq.core.resources.service import Service, Services
from fanq.core.runtime.catalog import Catalog
from fanq.core.runtime.discovery import import_children

T = TypeVar("T")


class _Instances(dict[Any, Any]):
    """A dict, so that the dispatcher finds an instance without the cost of a call."""

    def __init__(self, provide: Callable[[Any], None]) -> None:
        self._provide = provide

    def __missing__(self, kind: Any) -> Any:
        self._provide(kind)
        return self[kind]


class Container:
    def __init__(self, settings: Settings, catalog: Catalog, given: Mapping[Any, object]) -> None:
        """`given` holds what the node itself supplies, by the type under which it is required."""
        self._settings = settings
        self._catalog = catalog
        self._services = known_services()
        self.instances = _Instances(self._provide)
        self.instances.update({**given, Services: self, Catalog: catalog})
        self._loaded: list[str] = []
        self.apis: list[Api] = [api for each in self._services.values() for api in each.apis]
        self._packages_by_api: dict[str, list[str]] = {}
        for package, service in self._services.items():
            for api in service.apis:
                self._packages_by_api.setdefault(api.name, []).append(package)

    def start(self) -> None:
        """Load the services that have resources or settings, and the others once they do."""
        for package, service in self._services.items():
            part = service.settings
            if service.eager or (part and self.get(part) != part()):
                self._load(package)
            for kind in service.kinds:
                self._catalog.when_present(kind, partial(self._load, package))

    def get(self, kind: Callable[..., T]) -> T:
        """The node's one instance of a class, or of the class that implements a port."""
        return cast(T, self.instances[kind])

    def load(self, name: str) -> bool:
        return self._load_with_actions(self._packages_by_api.get(name, []))

    def load_where(self, wanted: Callable[[Service], bool]) -> bool:
        packages = [package for package, service in self._services.items() if wanted(service)]
        return self._load_with_actions(packages)

    def _load_with_actions(self, packages: list[str]) -> bool:
        for package in packages:
            _import_actions(package)
            self._load(package)
        return bool(packages)

    def classes(self, name: str, base: type[T], module: str) -> Sequence[type[T]]:
        return [
            each
            for package, service in self._services.items()
            if any(api.name == name for api in service.apis) or package.endswith(f".{name}")
            for each in _classes_in(package, module)
            if issubclass(each, base)
        ]

    def declared(
        self, base: type[T], module: str = "resources", beside: type | None = None
    ) -> Sequence[T]:
        kind: type = base
        packages = frozenset(_packages_concerned(beside) if beside else self._loaded)
        return [self.instances[each] for each in _declared(kind, module, packages)]

    def _provide(self, kind: Any) -> None:
        for package in _packages_concerned(kind):
            service = self._services[package]
            if service.settings and kind is service.settings:
                self.instances[kind] = settings_part(self._settings, kind)
            elif kind in service.implements:
                module, _, name = service.implements[kind].partition(":")
                self.instances[kind] = self.get(getattr(import_module(f"{package}.{module}"), name))
            else:
                self._load(package)  # its `start` may require the very instance
        if kind not in self.instances:
            self.instances[kind] = self._call(kind)

    def _load(self, package: str) -> None:
        if package not in self._loaded:
            _import_service(package)  # if this fails, the next call tries again
            self._loaded.append(package)
            if start := _start_of(package):
                self._call(start)

    def _call(self, factory: Callable[..., T]) -> T:
        return factory(*map(self.instances.__getitem__, _requirements(factory)))


def import_eager_services() -> None:
    """Import what every node loads as it starts."""
    for package, service in known_services().items():
        if service.eager:
            _import_service(package)


def _import_service(package: str) -> None:
    if not known_services()[package].actions_on_demand:
        _import_actions(package)
    _start_of(package)
    # A message is counted after it has been stored, when a failed import would lose the count.
    if _classes_in(package, "metrics"):
        _classes_in(package, "resources")


@cache
def _packages_concerned(kind: Any) -> list[str]:
    """Those that hold the class, or have it as their settings or as a port that they implement."""
    return [
        package
        for package, service in known_services().items()
        if kind is service.settings
        or kind in service.implements
        or f"{kind.__module__}.".startswith(f"{package}.")
    ]


@cache
def _requirements(factory: Callable[..., Any]) -> list[Any]:
    parameters = signature(factory, eval_str=True).parameters.values()
    return [each.annotation for each in parameters if each.default is each.empty]


@cache
def _declared(base: type, module: str, packages: frozenset[str]) -> list[type]:
    places = product(sorted(packages), ("resources", module))
    classes = dict.fromkeys(each for place in places for each in _classes_in(*place))
    return [each for each in classes if issubclass(each, base)]


@cache
def _import_actions(package: str) -> None:
    """Importing an action registers it with its API."""
    if find_spec(f"{package}.actions"):
        import_children(f"{package}.actions")


@cache
def _start_of(package: str) -> Callable[..., None] | None:
    startup = find_spec(f"{package}.startup")
    return import_module(startup.name).start if startup else None


@cache
def _classes_in(package: str, module: str) -> list[type]:
    if not (found := find_spec(f"{package}.{module}")):
        return []
    members = getmembers(import_module(found.name), isclass)
    classes = (each for name, each in members if not name.startswith("_"))
    return [
        each for each in classes if each.__module__.startswith(package) and not isabstract(each)
    ]
