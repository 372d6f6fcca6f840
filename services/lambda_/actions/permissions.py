"""The actions on the resource policy of a function, a version or an alias."""

import hashlib
import re
import uuid
from collections import defaultdict
from typing import Annotated, Any, Literal

from msgspec import field, json

from fanq.core.api.actions import Shape, in_query
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.iam.caller import root_arn
from fanq.core.iam.policy import PolicyError
from fanq.core.iam.request_context import with_parameters
from fanq.services.lambda_.api import (
    FUNCTION_PATH,
    LAMBDA,
    check,
    check_revision,
    conflict,
    invalid,
    not_found,
)
from fanq.services.lambda_.function import LambdaFunction, Reference, parse_statements, policy_text
from fanq.services.lambda_.function_shapes import QualifiedRequest
from fanq.services.lambda_.resources import FunctionType
from fanq.services.lambda_.runnable import LATEST

_POLICY = f"{FUNCTION_PATH}/policy"
_POLICY_BYTES = 20_480
_SOURCE_ARN = r"arn:(aws[a-zA-Z0-9-]*):([a-zA-Z0-9\-])+:([a-z0-9*-]*):(\d{12}|\*)?:(.*)"


class AddPermissionRequest(QualifiedRequest, kw_only=True):
    statement_id: str
    action: str
    principal: str
    source_arn: str | None = None
    source_account: str | None = None
    event_source_token: str | None = None
    principal_org_id: str | None = field(default=None, name="PrincipalOrgID")
    function_url_auth_type: Literal["NONE", "AWS_IAM"] | None = None
    invoked_via_function_url: bool | None = None
    revision_id: str | None = None


class AddPermissionResult(Shape):
    statement: str


class RemovePermissionRequest(QualifiedRequest, kw_only=True):
    statement_id: str
    revision_id: Annotated[str | None, in_query("RevisionId")] = None


class GetPolicyResult(Shape):
    policy: str
    revision_id: str


@LAMBDA.action(route=f"POST {_POLICY}", status=201)
async def add_permission(
    functions: FunctionType, call: Call, request: AddPermissionRequest
) -> AddPermissionResult:
    call = _granting(call, request.principal, request.function_url_auth_type)
    async with functions.editing_qualified(call, request, "AddPermission") as (old, named, edit):
        if named.given_qualifier == LATEST:
            raise invalid("We currently do not support adding policies for $LATEST.")
        _check_revision(request.revision_id, old, named)
        statement, earlier = _statement(request, named.arn), _statements(old, named)
        if any(each["Sid"] == request.statement_id for each in earlier):
            raise conflict(
                f"The statement id ({request.statement_id}) provided already exists. Please "
                "provide a new statement id, or remove the existing statement."
            )
        statements = [*earlier, statement]
        if (size := len(policy_text(statements))) > _POLICY_BYTES:
            message = f"The final policy size ({size}) is bigger than the limit ({_POLICY_BYTES})."
            raise ApiError("PolicyLengthExceededException", message)
        try:
            parse_statements(statements)
        except PolicyError as error:
            raise invalid(str(error)) from None
        edit.put(old.with_entry("permissions", named.qualifier, statements))
    return AddPermissionResult(json.encode(statement).decode())


@LAMBDA.action(route=f"DELETE {_POLICY}/{{StatementId}}", status=204)
async def remove_permission(
    functions: FunctionType, call: Call, request: RemovePermissionRequest
) -> None:
    await functions.store.refresh_catalog()
    call = _revoking(functions, call, request)
    async with functions.editing_qualified(call, request, "RemovePermission") as (old, named, edit):
        if not (statements := _statements(old, named)):
            raise not_found("No policy is associated with the given resource.")
        kept = [each for each in statements if each["Sid"] != request.statement_id]
        if kept == statements:
            raise not_found(f"Statement {request.statement_id} is not found in resource policy.")
        _check_revision(request.revision_id, old, named)
        edit.put(old.with_entry("permissions", named.qualifier, kept))


@LAMBDA.action(route=f"GET {_POLICY}")
async def get_policy(
    functions: FunctionType, call: Call, request: QualifiedRequest
) -> GetPolicyResult:
    function, named = await functions.read_qualified(call, request, "GetPolicy")
    if not (statements := _statements(function, named)):
        raise not_found("The resource you requested does not exist.")
    return GetPolicyResult(policy_text(statements), _revision(statements))


def _granting(call: Call, principal: str, auth_type: str | None) -> Call:
    keys = {"lambda:Principal": principal, "lambda:FunctionUrlAuthType": auth_type}
    return with_parameters(call, keys)


def _revoking(functions: FunctionType, call: Call, request: RemovePermissionRequest) -> Call:
    """The call, with the condition keys that adding the statement would have had."""
    named = Reference.parse(call, request.function_name, request.qualifier)
    function = functions.all.get(named.function_arn)
    for each in _statements(function, named) if function else ():
        if each["Sid"] == request.statement_id:
            [principal] = ["*"] if each["Principal"] == "*" else each["Principal"].values()
            account = re.fullmatch(r"arn:aws:iam::([0-9]{12}):root", principal)
            equals = each.get("Condition", {}).get("StringEquals", {})
            auth_type = equals.get("lambda:FunctionUrlAuthType")
            return _granting(call, account[1] if account else principal, auth_type)
    return call


def _statements(function: LambdaFunction, named: Reference) -> list[dict[str, Any]]:
    return function.permissions.get(named.qualifier, [])


def _revision(statements: list[dict[str, Any]]) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(policy_text(statements).encode()).digest()[:16]))


def _check_revision(expected: str | None, function: LambdaFunction, named: Reference) -> None:
    """On AWS a policy shares the revision of its version or alias, so that is accepted too."""
    owner = function.aliases.get(named.qualifier) or function.versions[named.qualifier]
    check_revision(expected, _revision(_statements(function, named)), owner.revision)


def _statement(request: AddPermissionRequest, arn: str) -> dict[str, Any]:
    check.pattern("statementId", request.statement_id, "([a-zA-Z0-9-_.]{1,100})")
    check.pattern("action", request.action, "(lambda:[*]|lambda:[a-zA-Z]+|[*])")
    check.pattern("sourceArn", request.source_arn, _SOURCE_ARN)
    check.pattern("sourceAccount", request.source_account, r"\d{12}")
    via_url = request.invoked_via_function_url
    conditions = defaultdict[str, dict[str, str]](dict)
    for operator, key, value in (
        ("StringEquals", "AWS:SourceAccount", request.source_account),
        ("StringEquals", "lambda:EventSourceToken", request.event_source_token),
        ("StringEquals", "aws:PrincipalOrgID", request.principal_org_id),
        ("StringEquals", "lambda:FunctionUrlAuthType", request.function_url_auth_type),
        ("Bool", "lambda:InvokedViaFunctionUrl", None if via_url is None else str(via_url).lower()),
        ("ArnLike", "AWS:SourceArn", request.source_arn),
    ):
        if value is not None:
            conditions[operator][key] = value
    return {
        "Sid": request.statement_id,
        "Effect": "Allow",
        "Principal": _principal(request.principal),
        "Action": request.action,
        "Resource": arn,
        **({"Condition": dict(conditions)} if conditions else {}),
    }


def _principal(text: str) -> str | dict[str, str]:
    if text == "*":
        return text
    if re.fullmatch(r"[0-9]{12}", text):
        return {"AWS": root_arn(text)}
    if re.fullmatch(r"arn:aws[a-z-]*:(iam|sts)::[0-9]{12}:\S+", text):
        return {"AWS": text}
    if re.fullmatch(r"[a-z0-9.-]+\.amazon(aws)?\.com(\.cn)?", text):
        return {"Service": text}
    raise invalid("The provided principal was invalid. Please check the principal and try again.")
