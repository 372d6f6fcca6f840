"""The actions that create, update and delete a stack. Each replies once a quick one has ended."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from fanq.core.api.actions import EmptyResult, Shape
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import creating, with_parameters
from fanq.services.cloudformation.api import CLOUDFORMATION, invalid
from fanq.services.cloudformation.operations import NO_UPDATES, Operations, check_updatable
from fanq.services.cloudformation.shapes import ROLE_KEY, OnFailure, TemplateRequest
from fanq.services.cloudformation.stack import IN_REVIEW, Stack


class ChangeStackRequest(TemplateRequest, kw_only=True):
    disable_rollback: bool | None = None
    client_request_token: str | None = None
    retain_except_on_create: bool = False
    stack_policy_body: str | None = None
    stack_policy_url: str | None = field(default=None, name="StackPolicyURL")

    def options(self, on_failure: str | None = None) -> dict[str, object]:
        if self.stack_policy_body or self.stack_policy_url:
            raise invalid("fanq does not support stack policies.")
        return {
            "on_failure": on_failure or ("DO_NOTHING" if self.disable_rollback else "ROLLBACK"),
            "token": self.client_request_token,
            "retain_except_on_create": self.retain_except_on_create,
        }

    def repeats(self, stack: Stack) -> bool:
        """Whether this is a retry of the call that started the stack's operation."""
        token = self.client_request_token
        return bool(token and stack.operation and stack.operation.token == token)


class CreateStackRequest(ChangeStackRequest, kw_only=True):
    on_failure: OnFailure | None = None
    enable_termination_protection: bool = False


class UpdateStackRequest(ChangeStackRequest, kw_only=True):
    use_previous_template: bool = False


class StackResult(Shape):
    stack_id: str
    operation_id: str | None = None


class DeleteStackRequest(Shape):
    stack_name: str
    retain_resources: list[str] = []
    role_arn: str | None = field(default=None, name="RoleARN")
    client_request_token: str | None = None
    deletion_mode: Literal["STANDARD", "FORCE_DELETE_STACK"] = "STANDARD"


class RollbackRequest(Shape):
    stack_name: str
    role_arn: str | None = field(default=None, name="RoleARN")
    """Only policies read it. The rollback runs as the stack's own role."""
    client_request_token: str | None = None


class ProtectionRequest(Shape):
    stack_name: str
    enable_termination_protection: bool


class ProtectionResult(Shape):
    stack_id: str


@CLOUDFORMATION.action()
async def create_stack(
    operations: Operations, call: Call, request: CreateStackRequest
) -> StackResult:
    name, options = request.stack_name, request.options(request.on_failure)
    asking = creating(request.with_condition_keys(call), request.tag_values)
    stack = await operations.stacks.lookup(asking, name, "CreateStack")
    if stack and request.repeats(stack):
        return await _result(operations, stack)
    if stack and stack.status != IN_REVIEW:
        raise ApiError("AlreadyExistsException", f"Stack [{name}] already exists")
    if request.on_failure and request.disable_rollback is not None:
        raise invalid("You cannot specify both DisableRollback and OnFailure.")
    stack = stack or operations.new_stack(call, name)
    asked = await request.submission(operations, call)
    asked.needs_auto_expand = True
    prepared = await operations.prepare(call, stack, asked)
    stack = await operations.start(call, stack, prepared, **options)
    if request.enable_termination_protection:
        await operations.change(stack, lambda now: replace(now, protected=True))
    return await _result(operations, stack)


@CLOUDFORMATION.action()
async def update_stack(
    operations: Operations, call: Call, request: UpdateStackRequest
) -> StackResult:
    asking = request.with_condition_keys(call)
    stack = await operations.stacks.get(asking, request.stack_name, "UpdateStack")
    if request.repeats(stack):
        return await _result(operations, stack)
    check_updatable(stack)
    options = request.options()
    asked = await request.submission(operations, call, request.use_previous_template)
    asked.needs_auto_expand = True
    prepared = await operations.prepare(call, stack, asked)
    if not prepared.text.processed and await operations.forecast(call, stack, prepared) is None:
        raise invalid(NO_UPDATES)
    return await _result(operations, await operations.start(call, stack, prepared, **options))


@CLOUDFORMATION.action()
async def delete_stack(operations: Operations, call: Call, request: DeleteStackRequest) -> None:
    asking = with_parameters(call, {ROLE_KEY: request.role_arn})
    stack = await operations.stacks.lookup(asking, request.stack_name, "DeleteStack")
    if stack is None or stack.status == "DELETE_COMPLETE":
        return
    force = request.deletion_mode == "FORCE_DELETE_STACK"
    if (request.retain_resources or force) and stack.status != "DELETE_FAILED":
        raise invalid(
            f"Invalid operation on stack [{stack.arn}]. When you delete a stack, specify which "
            "resources to retain only when the stack is in the DELETE_FAILED state."
        )
    await operations.start_deletion(
        *(call, stack, request.role_arn),
        retained=request.retain_resources,
        force=force,
        token=request.client_request_token,
    )
    await operations.settled(stack)


@CLOUDFORMATION.action()
async def rollback_stack(
    operations: Operations, call: Call, request: RollbackRequest
) -> StackResult:
    statuses = {"CREATE_FAILED": "ROLLBACK", "UPDATE_FAILED": "UPDATE_ROLLBACK"}
    return await _roll_back(operations, call, request, "RollbackStack", statuses)


class ContinueRollbackRequest(RollbackRequest):
    resources_to_skip: list[str] = []


@CLOUDFORMATION.action()
async def continue_update_rollback(
    operations: Operations, call: Call, request: ContinueRollbackRequest
) -> EmptyResult:
    statuses = {"UPDATE_ROLLBACK_FAILED": "UPDATE_ROLLBACK"}
    skipped = request.resources_to_skip
    await _roll_back(operations, call, request, "ContinueUpdateRollback", statuses, skipped)
    return EmptyResult()


@CLOUDFORMATION.action()
async def update_termination_protection(
    operations: Operations, call: Call, request: ProtectionRequest
) -> ProtectionResult:
    stack = await operations.stacks.get(call, request.stack_name, "UpdateTerminationProtection")
    if stack.parent_id:
        raise invalid("Termination protection can be changed only on the root stack.")
    protected = request.enable_termination_protection
    await operations.change(stack, lambda now: replace(now, protected=protected))
    return ProtectionResult(stack.arn)


async def _roll_back(
    operations: Operations,
    call: Call,
    request: RollbackRequest,
    action: str,
    statuses: dict[str, str],
    skipped: list[str] | None = None,
) -> StackResult:
    def begin(now: Stack) -> Stack:
        if now.status not in statuses or now.operation is None:
            raise invalid(f"{action} cannot be called from current stack status {now.status}")
        operation = operations.operation(
            call,
            now,
            now.operation.type,
            token=request.client_request_token,
            retained=skipped or [],
        )
        status = f"{statuses[now.status]}_IN_PROGRESS"
        return replace(now, status=status, reason="User Initiated", operation=operation)

    asking = with_parameters(call, {ROLE_KEY: request.role_arn})
    stack = await operations.stacks.get(asking, request.stack_name, action)
    return await _result(operations, await operations.change(stack, begin))


async def _result(operations: Operations, stack: Stack) -> StackResult:
    await operations.settled(stack)
    return StackResult(stack.arn, stack.operation.id if stack.operation else None)
