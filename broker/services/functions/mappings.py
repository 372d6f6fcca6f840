"""The actions on event source mappings, and their tags."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from fanq.broker.services.consumers.definition import (
    BatchSize,
    FilterCriteria,
    Options,
    Tags,
    Window,
    authorise,
    filter_texts,
)
from fanq.broker.services.consumers.rules import Rules, save_change
from fanq.broker.services.consumers.supervisor import Supervisor
from fanq.broker.services.functions.api import LAMBDA, invalid, not_found
from fanq.broker.services.functions.function import function_arn
from fanq.broker.services.functions.service import Functions
from fanq.broker.services.functions.trigger import Trigger, TriggerConsumer
from fanq.core.api import Shape, Timestamp, in_query
from fanq.core.arn import Arn
from fanq.core.call import Call
from fanq.core.clock import SECOND
from fanq.core.errors import ApiError
from fanq.core.ids import new_uuid
from fanq.core.paging import page
from fanq.queues import limits

_MAPPINGS = "/2015-03-31/event-source-mappings"
_TAGS = "/2017-03-31/tags/{Resource}"
_PAGE = 100
_RULES = Rules(invalid)


class ScalingConfig(Options):
    maximum_concurrency: Annotated[int, Meta(ge=2, le=1000)] | None = None


class MappingOptions(Options, kw_only=True):
    """A member that is left out stays as it is."""

    enabled: bool | None = None
    batch_size: BatchSize | None = None
    maximum_batching_window_in_seconds: Window | None = None
    filter_criteria: FilterCriteria | None = None
    scaling_config: ScalingConfig | None = None
    function_response_types: list[Literal["ReportBatchItemFailures"]] | None = None


class CreateRequest(MappingOptions, kw_only=True):
    function_name: str
    event_source_arn: str
    tags: Tags = {}


class UpdateRequest(MappingOptions, kw_only=True):
    uuid: str = field(name="UUID")
    function_name: str | None = None


class MappingRequest(Shape):
    uuid: str = field(name="UUID")


class Mapping(Shape, kw_only=True):
    uuid: str = field(name="UUID")
    event_source_mapping_arn: str
    event_source_arn: str
    function_arn: str
    batch_size: int
    maximum_batching_window_in_seconds: int
    function_response_types: list[str]
    filter_criteria: FilterCriteria | None = None
    scaling_config: ScalingConfig | None = None
    last_modified: Timestamp
    last_processing_result: str | None = None
    state: str
    state_transition_reason: str


@LAMBDA.action(route=f"POST {_MAPPINGS}", status=202)
async def create_event_source_mapping(
    functions: Functions, call: Call, request: CreateRequest
) -> Mapping:
    node = functions.node
    arn = _mapping_arn(call, new_uuid())
    authorise(call, "lambda:CreateEventSourceMapping", arn)
    if request.tags:
        authorise(call, "lambda:TagResource", arn)
    async with node.store.edit_catalog() as edit:
        blank = Trigger(
            key=arn,
            owner=call.caller.arn,
            source_arn=request.event_source_arn,
            function_arn=function_arn(call, request.function_name),
            tags=request.tags,
            modified_at=node.clock.now(),
        )
        trigger = _with_options(blank, request)
        _check(functions, call, trigger)
        edit.put(trigger)
    return _describe(functions, trigger, "Creating")


@LAMBDA.action(route=f"GET {_MAPPINGS}/{{UUID}}")
async def get_event_source_mapping(
    functions: Functions, call: Call, request: MappingRequest
) -> Mapping:
    await functions.node.store.refresh_catalog()
    arn = _mapping_arn(call, request.uuid)
    return _describe(functions, _find(functions, call, arn, "GetEventSourceMapping"))


@LAMBDA.action(route=f"PUT {_MAPPINGS}/{{UUID}}", status=202)
async def update_event_source_mapping(
    functions: Functions, call: Call, request: UpdateRequest
) -> Mapping:
    node = functions.node
    async with node.store.edit_catalog() as edit:
        old = _find(functions, call, _mapping_arn(call, request.uuid), "UpdateEventSourceMapping")
        new = _with_options(old, request)
        if request.function_name:
            new = replace(new, function_arn=function_arn(call, request.function_name))
        # Switching it off reaches nothing, and must work when its queue or function is gone.
        if new.enabled or new != replace(old, enabled=False):
            new = replace(new, owner=call.caller.arn)
            _check(functions, call, new)
        new = save_change(node, edit, old, new)
    if new.enabled == old.enabled:
        return _describe(functions, new, "Updating")
    return _describe(functions, new, "Enabling" if new.enabled else "Disabling")


@LAMBDA.action(route=f"DELETE {_MAPPINGS}/{{UUID}}", status=202)
async def delete_event_source_mapping(
    functions: Functions, call: Call, request: MappingRequest
) -> Mapping:
    arn = _mapping_arn(call, request.uuid)
    async with functions.node.store.edit_catalog() as edit:
        trigger = _find(functions, call, arn, "DeleteEventSourceMapping")
        edit.delete(trigger)
    return _describe(functions, trigger, "Deleting")


class ListRequest(Options):
    event_source_arn: Annotated[str | None, in_query("EventSourceArn")] = None
    function_name: Annotated[str | None, in_query("FunctionName")] = None
    marker: Annotated[str | None, in_query("Marker")] = None
    max_items: Annotated[int, Meta(ge=1, le=10_000), in_query("MaxItems")] = _PAGE


class ListResult(Shape):
    event_source_mappings: list[Mapping]
    next_marker: str | None = None


@LAMBDA.action(route=f"GET {_MAPPINGS}")
async def list_event_source_mappings(
    functions: Functions, call: Call, request: ListRequest
) -> ListResult:
    prefix = _mapping_arn(call, "")
    authorise(call, "lambda:ListEventSourceMappings", f"{prefix}*")
    await functions.node.store.refresh_catalog()
    triggers = functions.node.catalog.all(Trigger)
    function = request.function_name and function_arn(call, request.function_name)
    wanted = (
        arn
        for arn, trigger in triggers.items()
        if arn.startswith(prefix)
        and request.event_source_arn in (None, trigger.source_arn)
        and function in (None, trigger.function_arn)
    )
    size = min(request.max_items, _PAGE)
    arns, marker = page(wanted, request.marker, size, lambda: invalid("The marker is not valid."))
    return ListResult([_describe(functions, triggers[arn]) for arn in arns], marker)


class TagRequest(Options):
    resource: str
    tags: Tags


class UntagRequest(Shape):
    resource: str
    tag_keys: Annotated[list[str], in_query("tagKeys")]


class ListTagsRequest(Shape):
    resource: str


class ListTagsResult(Shape):
    tags: dict[str, str]


@LAMBDA.action(route=f"POST {_TAGS}", status=204)
async def tag_resource(functions: Functions, call: Call, request: TagRequest) -> None:
    async with functions.node.store.edit_catalog() as edit:
        trigger = _find(functions, call, request.resource, "TagResource")
        edit.put(replace(trigger, tags=_RULES.merged_tags(trigger, request.tags)))


@LAMBDA.action(route=f"DELETE {_TAGS}", status=204)
async def untag_resource(functions: Functions, call: Call, request: UntagRequest) -> None:
    async with functions.node.store.edit_catalog() as edit:
        trigger = _find(functions, call, request.resource, "UntagResource")
        edit.put(replace(trigger, tags=trigger.tags_without(request.tag_keys)))


@LAMBDA.action(route=f"GET {_TAGS}")
async def list_tags(functions: Functions, call: Call, request: ListTagsRequest) -> ListTagsResult:
    await functions.node.store.refresh_catalog()
    return ListTagsResult(_find(functions, call, request.resource, "ListTags").tags)


def _with_options(trigger: Trigger, options: MappingOptions) -> Trigger:
    given = {
        "enabled": options.enabled,
        "batch_size": options.batch_size,
        "window": options.maximum_batching_window_in_seconds,
    }
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if options.filter_criteria:
        changes["filters"] = filter_texts(options.filter_criteria)
    if options.scaling_config:
        changes["maximum_concurrency"] = options.scaling_config.maximum_concurrency
    if options.function_response_types is not None:
        changes["reports_failures"] = bool(options.function_response_types)
    return replace(trigger, **changes)


def _check(functions: Functions, call: Call, trigger: Trigger) -> None:
    if (arn := Arn.parse(trigger.source_arn)) is None or arn.service != "sqs":
        raise invalid("The event source must be the ARN of an SQS queue.")
    source = _RULES.check(TriggerConsumer(functions.node, trigger), call)
    timeout = functions.get(trigger.function_arn).settings.timeout
    if timeout and source.visibility_timeout < timeout:
        raise invalid(
            f"Queue visibility timeout: {source.visibility_timeout} seconds is less than "
            f"Function timeout: {timeout:g} seconds"
        )
    ends = trigger.source_arn, trigger.function_arn
    for other in functions.node.catalog.all(Trigger).values():
        if (other.source_arn, other.function_arn) == ends and other.key != trigger.key:
            raise ApiError(
                "ResourceConflictException",
                f'An event source mapping with SQS arn (" {ends[0]} ") and function '
                f'(" {ends[1]} ") already exists. Please update or delete the existing mapping '
                f"with UUID {other.name}",
                409,
            )


def _mapping_arn(call: Call, uuid: str) -> str:
    return str(Arn("lambda", call.region, call.caller.account, f"event-source-mapping:{uuid}"))


def _find(functions: Functions, call: Call, arn: str, action: str) -> Trigger:
    if arn.startswith(_mapping_arn(call, "")):
        authorise(call, f"lambda:{action}", arn)
        if trigger := functions.node.catalog.get(Trigger, arn):
            return trigger
    raise not_found("The resource you requested does not exist.")


def _describe(functions: Functions, trigger: Trigger, state: str | None = None) -> Mapping:
    activity = functions.node.service(Supervisor).activity(trigger)
    concurrency = trigger.maximum_concurrency
    return Mapping(
        uuid=trigger.name,
        event_source_mapping_arn=trigger.key,
        event_source_arn=trigger.source_arn,
        function_arn=trigger.function_arn,
        batch_size=trigger.batch_size or limits.BATCH_ENTRIES,
        maximum_batching_window_in_seconds=trigger.window or 0,
        function_response_types=["ReportBatchItemFailures"] if trigger.reports_failures else [],
        filter_criteria=trigger.filter_criteria,
        scaling_config=ScalingConfig(concurrency) if concurrency else None,
        last_modified=trigger.modified_at / SECOND,
        last_processing_result=f"PROBLEM: {activity.last_error}" if activity.paused else None,
        state=state or ("Enabled" if trigger.enabled else "Disabled"),
        state_transition_reason="USER_INITIATED",
    )
