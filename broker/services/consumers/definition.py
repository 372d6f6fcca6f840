"""The part of a definition, and of its API, that a trigger and a pipe share."""

from functools import cached_property
from typing import Annotated, Self, TypeAlias, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from fanq.core.access import Keys, refusal, tag_keys
from fanq.core.api import Shape
from fanq.core.call import Call
from fanq.core.caller import Caller
from fanq.core.catalog import ArnResource
from fanq.core.clock import Millis
from fanq.core.errors import ApiError
from fanq.core.patterns import Pattern, parse_event_pattern
from fanq.core.policy import Policy

MAX_TAGS = 50

BatchSize: TypeAlias = Annotated[int, Meta(ge=1, le=10_000)]
Window: TypeAlias = Annotated[int, Meta(ge=0, le=300)]
Tags: TypeAlias = Annotated[
    dict[Annotated[str, Meta(min_length=1, max_length=128)], Annotated[str, Meta(max_length=256)]],
    Meta(max_length=MAX_TAGS),
]


class Options(Shape, forbid_unknown_fields=True):
    """A shape that refuses the members it lacks, so that no option is ignored in silence."""


class Filter(Options):
    pattern: str


class FilterCriteria(Options):
    filters: Annotated[list[Filter], Meta(max_length=10)] = []


class Definition(ArnResource, frozen=True, kw_only=True):
    owner: str = ""
    """The user or role that it acts as, by their policies of today."""
    session_policy: str | None = None
    """What narrowed the owner's role, and so narrows this too."""
    source_arn: str
    enabled: bool = True
    batch_size: int | None = None
    window: int | None = None
    """In seconds."""
    filters: tuple[str, ...] = ()
    tags: dict[str, str] = {}
    modified_at: Millis

    @cached_property
    def name(self) -> str:
        """A pipe's name or a trigger's UUID, without the kind that its ARN puts first."""
        return self.key.rpartition(":")[2].rpartition("/")[2]

    @property
    def condition_keys(self) -> dict[str, str]:
        return tag_keys(self.tags)

    def owned_by(self, caller: Caller) -> Self:
        narrowing = caller.identity.session_policy if caller.identity else None
        return replace(self, owner=caller.arn, session_policy=narrowing.text if narrowing else None)

    def tags_without(self, keys: list[str]) -> dict[str, str]:
        return {key: value for key, value in self.tags.items() if key not in keys}

    @cached_property
    def patterns(self) -> list[Pattern]:
        return [parse_event_pattern(text) for text in self.filters]

    @property
    def filter_criteria(self) -> FilterCriteria | None:
        return FilterCriteria([Filter(text) for text in self.filters]) if self.filters else None


D = TypeVar("D", bound=Definition)


def filter_texts(criteria: FilterCriteria | None) -> tuple[str, ...]:
    return tuple(each.pattern for each in criteria.filters) if criteria else ()


def authorise(
    call: Call, action: str, arn: str = "*", policy: Policy | None = None, keys: Keys | None = None
) -> None:
    """`*` is the resource of an action for which AWS has no narrower permission."""
    owner = call.caller.account if arn == "*" else arn.split(":")[4]
    if reason := refusal(call, action, arn, owner, policy, keys):
        raise ApiError("AccessDeniedException", reason, 403)


def worded(decoding_error: str) -> str:
    """Most members that `Options` lacks are real on AWS, so "unknown" would mislead."""
    return decoding_error.replace("Object contains unknown field", "fanq does not support")
