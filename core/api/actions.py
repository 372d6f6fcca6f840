"""How an AWS API is declared: one typed function for each action, with no protocol code.

    @SQS.action()
    async def purge_queue(sqs: Sqs, call: Call, request: PurgeQueueRequest) -> None: ...

The function's name gives the action's name, and its annotations give the shapes that the codecs
read and write.
"""

import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct

from fanq.core.api.errors import ApiError

Protocol: TypeAlias = Literal["json", "query", "cbor", "rest-json", "rest-xml"]
Handler: TypeAlias = Callable[[Any, Any, Any], Coroutine[Any, Any, Any]]
H = TypeVar("H", bound=Handler)
Observer: TypeAlias = Callable[[Any, Any, Any, Any], None]
"""Takes its first parameter as an action does, and then the call, the request and the result."""


class Shape(Struct, rename="pascal", omit_defaults=True, gc=False):
    """A request, a result or a part of one. A field with no default is required."""


class EmptyResult(Shape):
    """For an action whose Query reply has a result element with nothing in it."""


def flattened(name: str, key: str = "Name") -> Meta:
    """Marks a list or map whose items are each called `name`, with no `member` or `entry` level."""
    return Meta(extra={"flattened": name, "key": key, "value": "Value"})


def entry_names(key: str, value: str) -> Meta:
    """Marks a map whose Query entries use other names than `key` and `value`."""
    return Meta(extra={"key": key, "value": value})


def in_query(name: str) -> Meta:
    """Marks a member that a REST protocol carries in the query string."""
    return Meta(extra={"query": name})


def in_header(name: str) -> Meta:
    """Marks a member that a REST protocol carries in a header."""
    return Meta(extra={"header": name})


def in_headers(*names: str) -> Meta:
    """Marks a map of headers in REST-XML. A name that ends in a hyphen is a prefix."""
    return Meta(extra={"headers": names})


PAYLOAD = Meta(extra={"payload": True})
"""Marks the member that is the whole body in a REST protocol."""
STATUS = Meta(extra={"status": True})
"""Marks the member of a result that a REST protocol sends as the status code."""

Timestamp: TypeAlias = Annotated[float, Meta(extra={"timestamp": True})]
"""Seconds since the epoch, which each protocol writes in its own way."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Action:
    name: str
    handler: Handler
    service: type
    """The type of the handler's first parameter."""
    request: type
    result: type | None
    inline: bool = False
    """It carries messages, so it counts its own calls and runs in its connection's task.

    Any other action gets a task of its own, for which a stopping broker waits.
    """
    route: str | None = None
    """For a REST protocol: `GET /v1/pipes/{Name}`, or `PUT /{Bucket}/{Key+}?tagging`."""
    status: int = 200


@dataclass(kw_only=True, eq=False, repr=False)
class Api:
    """All that the dispatcher and the codecs know of a service."""

    name: str
    """The service's name in a credential scope."""
    sdk_name: str = ""
    """Its name in AWS_ENDPOINT_URL_<SERVICE>, by default the same."""
    version: str
    protocols: tuple[Protocol, ...]
    missing_parameter: Callable[[str], ApiError]
    invalid_parameter: Callable[[str], ApiError]
    """Makes the error for a value of the wrong type, from a whole message."""
    unsupported: Callable[[str], ApiError] | None = None
    """For REST-XML: makes the error for a route, a parameter or a header that no action reads."""
    target_prefix: str = ""
    json_version: str = "1.0"
    json_namespace: str = ""
    xml_namespace: str = ""

    paths: re.Pattern[str] | None = None
    """Matches the start of its own paths, which route a request that names no service."""
    root_only: tuple[str, ...] = ()
    """The Query actions that are refused at one of those paths."""
    admits_anonymous: bool = False
    """An unsigned call reaches its action, where a resource's policy may allow it."""
    links: tuple[str, ...] = ()
    """The actions that a person opens from a link, which holds a secret that no page can guess."""
    classic: bool = False
    """It predates the conventions of AWS's other Query services.

    Its XML is not indented, its errors are worded differently, and its JSON may hold lone
    surrogates. A request whose service cannot be told is refused in its terms.
    """

    actions: dict[str, Action] = field(default_factory=dict)
    observers: dict[Observer, type] = field(default_factory=dict)
    """Each with the type of its first parameter."""

    def __post_init__(self) -> None:
        self.sdk_name = self.sdk_name or self.name

    def after_call(self, observer: Observer) -> Observer:
        """Registers a function that runs after each successful action that is not `inline`."""
        self.observers[observer] = next(iter(observer.__annotations__.values()))
        return observer

    def action(
        self, *, name: str = "", inline: bool = False, route: str | None = None, status: int = 200
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            title = name or handler.__name__.title().replace("_", "")
            types = handler.__annotations__
            service = next(iter(types.values()))
            self.actions[title] = Action(
                title, handler, service, types["request"], types["return"], inline, route, status
            )
            return handler

        return register
