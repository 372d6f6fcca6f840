"""Change sets. One is complete, or has failed, by the time CreateChangeSet replies."""

from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from fanq.core.api.actions import EmptyResult, Shape, Timestamp
from fanq.core.api.arn import Arn
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import with_keys
from fanq.core.resources.tags import Tag
from fanq.core.runtime.ids import new_uuid
from fanq.services.cloudformation.api import CLOUDFORMATION, invalid
from fanq.services.cloudformation.changes import Proposal, ResourceChange
from fanq.services.cloudformation.journal import OperationJournal
from fanq.services.cloudformation.operations import Operations, check_name, check_updatable
from fanq.services.cloudformation.resources import Stacks
from fanq.services.cloudformation.shapes import (
    OnFailure,
    ParameterShape,
    RollbackConfiguration,
    TemplateRequest,
    shown_parameters,
    shown_tags,
)
from fanq.services.cloudformation.stack import IN_REVIEW, ChangeSet, Stack, StackDefinition
from fanq.services.cloudformation.template import TransformError

_NO_CHANGES = (
    "The submitted information didn't contain changes. Submit different information to create a "
    "change set."
)
_MAX_CHANGE_SETS = 100


class CreateChangeSetRequest(TemplateRequest, kw_only=True):
    change_set_name: str
    change_set_type: Literal["CREATE", "UPDATE", "IMPORT"] = "UPDATE"
    description: str | None = None
    use_previous_template: bool = False
    include_nested_stacks: bool = False
    on_stack_failure: OnFailure | None = None
    import_existing_resources: bool = False
    """`cdk bootstrap` always sends it. A name that is taken fails its resource all the same."""


class CreateChangeSetResult(Shape):
    id: str
    stack_id: str


class ChangeSetRequest(Shape):
    change_set_name: str
    stack_name: str | None = None


class DescribeChangeSetRequest(ChangeSetRequest):
    include_property_values: bool = False


class ExecuteChangeSetRequest(ChangeSetRequest):
    client_request_token: str | None = None
    disable_rollback: bool = False
    retain_except_on_create: bool = False


class Change(Shape):
    type: str
    resource_change: ResourceChange


class ChangeSetSummary(Shape, kw_only=True):
    change_set_id: str
    change_set_name: str
    stack_id: str
    stack_name: str
    creation_time: Timestamp
    status: str
    execution_status: str
    include_nested_stacks: bool
    status_reason: str | None = None
    description: str | None = None


class ChangeSetDescription(ChangeSetSummary, kw_only=True):
    changes: list[Change]
    capabilities: list[str]
    notification_arns: list[str] | None = field(default=None, name="NotificationARNs")
    rollback_configuration: RollbackConfiguration
    parameters: list[ParameterShape] | None = None
    tags: list[Tag] | None = None
    on_stack_failure: str | None = None


class ListChangeSetsRequest(Shape):
    stack_name: str


class ListChangeSetsResult(Shape):
    summaries: list[ChangeSetSummary]


@CLOUDFORMATION.action()
async def create_change_set(
    operations: Operations, call: Call, request: CreateChangeSetRequest
) -> CreateChangeSetResult:
    name, creating = request.change_set_name, request.change_set_type == "CREATE"
    asking = _naming(request.with_condition_keys(call), name)
    found = await operations.stacks.lookup(asking, request.stack_name, "CreateChangeSet")
    check_name("changeSetName", name)
    if request.change_set_type == "IMPORT":
        raise invalid("fanq does not support importing resources.")
    if not creating and (found is None or found.status == IN_REVIEW):
        raise invalid(f"Stack [{request.stack_name}] does not exist")
    if request.on_stack_failure == "DELETE" and not creating:
        raise invalid("OnStackFailure can be DELETE only if ChangeSetType is CREATE.")
    stack = found or operations.new_stack(call, request.stack_name)

    def check_state(now: Stack) -> None:
        if not creating:
            check_updatable(now)
        elif now.status != IN_REVIEW:
            raise invalid(
                f"Stack [{now.name}] already exists and cannot be created again with the "
                f"changeSet [{name}]."
            )

    check_state(stack)
    asked = await request.submission(operations, call, request.use_previous_template)
    prepared, failure, proposal = None, None, Proposal(StackDefinition(), [])
    try:
        prepared = await operations.prepare(call, stack, asked)
        changes = await operations.forecast(call, stack, prepared)
        failure = _NO_CHANGES if changes is None else None
        proposal = Proposal(prepared.definition, changes or [])
    except TransformError as error:
        failure = error.message
    change_set = ChangeSet(
        arn=str(
            Arn("cloudformation", call.region, stack.account, f"changeSet/{name}/{new_uuid()}")
        ),
        name=name,
        created_at=operations.clock.now(),
        template_id=proposal.definition.template_id,
        description=request.description,
        failure=failure,
        execution_status="UNAVAILABLE" if failure else "AVAILABLE",
        include_nested_stacks=request.include_nested_stacks,
        on_failure=request.on_stack_failure,
    )

    def add(now: Stack) -> Stack:
        check_state(now)
        if any(each.name == name and not _was_executed(each) for each in now.change_sets):
            raise ApiError("AlreadyExistsException", f"ChangeSet [{name}] already exists")
        kept = [each for each in now.change_sets if each.name != name]
        if len(kept) >= _MAX_CHANGE_SETS:  # each deploy that changes nothing leaves a failed one
            if (
                useless := next((c for c in kept if c.execution_status != "AVAILABLE"), None)
            ) is None:
                raise ApiError("LimitExceededException", "ChangeSet limit exceeded for stack")
            kept.remove(useless)
        is_current = failure or now.operation == stack.operation
        added = change_set if is_current else replace(change_set, execution_status="OBSOLETE")
        return replace(now, change_sets=[*kept, added])

    async with operations.storing(stack, {change_set.arn: proposal}, prepared):
        await operations.change(stack, add, may_be_new=found is None)
    if found is None:
        journal = OperationJournal(operations.records, operations.clock, stack)
        journal.stack_event(stack.status, stack.reason)
        await journal.save()
    return CreateChangeSetResult(change_set.arn, stack.arn)


@CLOUDFORMATION.action()
async def describe_change_set(
    stacks: Stacks, call: Call, request: DescribeChangeSetRequest
) -> ChangeSetDescription:
    stack, change_set, proposal = await find_change_set(stacks, call, request, "DescribeChangeSet")
    definition, with_values = proposal.definition, request.include_property_values
    return ChangeSetDescription(
        **_summary(stack, change_set),
        changes=[
            Change("Resource", each if with_values else each.without_values())
            for each in proposal.changes
        ],
        capabilities=definition.capabilities,
        notification_arns=definition.notification_arns,
        rollback_configuration=RollbackConfiguration(),
        parameters=shown_parameters(definition),
        tags=shown_tags(definition) or None,
        on_stack_failure=change_set.on_failure,
    )


@CLOUDFORMATION.action()
async def execute_change_set(
    operations: Operations, call: Call, request: ExecuteChangeSetRequest
) -> EmptyResult:
    stacks, token = operations.stacks, request.client_request_token
    stack, change_set, proposal = await find_change_set(stacks, call, request, "ExecuteChangeSet")
    default = "DO_NOTHING" if request.disable_rollback else "ROLLBACK"

    def begin(now: Stack) -> Stack:
        current = next((each for each in now.change_sets if each.arn == change_set.arn), None)
        if current is None:
            raise _not_found(request)
        if _was_executed(current) and token and now.operation and now.operation.token == token:
            return now  # a retry
        if current.execution_status != "AVAILABLE":
            state = f"execution status of [{current.execution_status}]"
            raise ApiError(
                "InvalidChangeSetStatus",
                f"ChangeSet [{current.arn}] cannot be executed in its current "
                f"{'status of [FAILED]' if current.failure else state}",
            )
        started = operations.started(
            *(call, now, proposal.definition),
            token=token,
            on_failure=current.on_failure or default,
            retain_except_on_create=request.retain_except_on_create,
        )
        return replace(
            started,
            change_sets=[replace(current, execution_status="EXECUTE_IN_PROGRESS")],
            change_set_arn=current.arn,
            updated_at=operations.clock.now(),
        )

    await operations.settled(await operations.change(stack, begin))
    return EmptyResult()


@CLOUDFORMATION.action()
async def delete_change_set(
    operations: Operations, call: Call, request: ChangeSetRequest
) -> EmptyResult:
    def without_it(now: Stack) -> Stack:
        if (found := _named(now, request)) and found.execution_status == "EXECUTE_IN_PROGRESS":
            message = f"ChangeSet [{found.arn}] cannot be deleted while it is being executed"
            raise ApiError("InvalidChangeSetStatus", message)
        return replace(now, change_sets=[each for each in now.change_sets if each is not found])

    stack = await _stack_of(operations.stacks, call, request, "DeleteChangeSet")
    if stack and stack.status != "DELETE_COMPLETE":
        await operations.change(stack, without_it)
    return EmptyResult()


@CLOUDFORMATION.action()
async def list_change_sets(
    stacks: Stacks, call: Call, request: ListChangeSetsRequest
) -> ListChangeSetsResult:
    stack = await stacks.get(call, request.stack_name, "ListChangeSets")
    listed = [each for each in stack.change_sets if not _was_executed(each)]
    return ListChangeSetsResult([ChangeSetSummary(**_summary(stack, each)) for each in listed])


async def find_change_set(
    stacks: Stacks, call: Call, request: ChangeSetRequest, action: str
) -> tuple[Stack, ChangeSet, Proposal]:
    stack = await _stack_of(stacks, call, request, action)
    found = _named(stack, request) if stack else None
    if stack and found and (proposal := await stacks.records.document(stack, found.arn, Proposal)):
        return stack, found, proposal
    raise _not_found(request)


async def _stack_of(
    stacks: Stacks, call: Call, request: ChangeSetRequest, action: str
) -> Stack | None:
    call = _naming(call, request.change_set_name)
    if request.stack_name:
        return await stacks.get(call, request.stack_name, action)
    if not request.change_set_name.startswith("arn:"):
        raise invalid("StackName must be specified if ChangeSetName is not specified as an ARN.")
    await stacks.store.refresh_catalog()
    stack = next((each for each in stacks.owned(call).values() if _named(each, request)), None)
    stacks.authorise(call, action, stack or request.change_set_name)
    return stack


def _naming(call: Call, reference: str) -> Call:
    """The key has the name even if the caller gives the ARN, which would otherwise evade a Deny."""
    name = reference.rpartition(":changeSet/")[2].partition("/")[0]
    return with_keys(call, {"cloudformation:ChangeSetName": name})


def _named(stack: Stack, request: ChangeSetRequest) -> ChangeSet | None:
    return next((c for c in stack.change_sets if request.change_set_name in (c.arn, c.name)), None)


def _not_found(request: ChangeSetRequest) -> ApiError:
    return ApiError(
        "ChangeSetNotFound", f"ChangeSet [{request.change_set_name}] does not exist", 404
    )


def _was_executed(change_set: ChangeSet) -> bool:
    return change_set.execution_status.startswith("EXECUTE_")


def _summary(stack: Stack, change_set: ChangeSet) -> dict[str, Any]:
    return {
        "change_set_id": change_set.arn,
        "change_set_name": change_set.name,
        "stack_id": stack.arn,
        "stack_name": stack.name,
        "creation_time": change_set.created_at / 1000,
        "status": "FAILED" if change_set.failure else "CREATE_COMPLETE",
        "status_reason": change_set.failure,
        "execution_status": change_set.execution_status,
        "include_nested_stacks": change_set.include_nested_stacks,
        "description": change_set.description,
    }
