"""The actions on functions and their versions."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from fanq.core.api.actions import STATUS, Shape, in_query
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import with_parameters
from fanq.core.runtime.log import log
from fanq.services.lambda_ import function_shapes as shapes
from fanq.services.lambda_.api import (
    FUNCTION_PATH,
    FUNCTIONS_PATH,
    LAMBDA,
    check,
    check_revision,
    conflict,
    invalid,
)
from fanq.services.lambda_.editing import FunctionEditor
from fanq.services.lambda_.event_queues import EventQueues
from fanq.services.lambda_.function import Code, FunctionVersion, LambdaFunction, Reference
from fanq.services.lambda_.resources import FunctionType
from fanq.services.lambda_.runnable import LATEST


class CodeLocation(Shape):
    repository_type: str
    image_uri: str | None = None


class GetFunctionResult(Shape):
    configuration: shapes.Configuration
    code: CodeLocation
    tags: dict[str, str] | None = None
    concurrency: shapes.Concurrency | None = None


class ListFunctionsRequest(shapes.LambdaPageRequest, kw_only=True):
    function_version: Annotated[Literal["ALL"] | None, in_query("FunctionVersion")] = None


class ListFunctionsResult(Shape):
    functions: list[shapes.Configuration]
    next_marker: str | None = None


class PublishVersionRequest(shapes.FunctionRequest):
    code_sha256: str | None = None
    description: Annotated[str, Meta(max_length=256)] | None = None
    revision_id: str | None = None


class ListVersionsByFunctionResult(Shape):
    versions: list[shapes.Configuration]
    next_marker: str | None = None


class CodeSigningResult(Shape):
    function_name: str


class DeleteFunctionResult(Shape):
    status_code: Annotated[int, STATUS]


class Deletion:
    """What DeleteFunction requires."""

    def __init__(self, editor: FunctionEditor, events: EventQueues) -> None:
        self.editor = editor
        self.events = events


@LAMBDA.action(route=f"POST {FUNCTIONS_PATH}", status=201)
async def create_function(
    editor: FunctionEditor, call: Call, request: shapes.CreateFunctionRequest
) -> shapes.Configuration:
    functions, reference = editor.functions, Reference.parse(call, request.function_name)
    arn = reference.function_arn
    signing = {"lambda:CodeSigningConfigArn": request.code_signing_config_arn}
    asking = with_parameters(request.with_condition_keys(call), signing)
    functions.authorise_create(asking, "CreateFunction", arn, request.tags)
    name = arn.removeprefix(functions.arn(call, ""))
    if name == arn or reference.given_qualifier:
        raise invalid("A new function is in the caller's account and region, and has no qualifier.")
    check.pattern("functionName", name, "[a-zA-Z0-9-_]+")
    if request.role is None:
        raise invalid("Role is required.")
    if (request.package_type == "Image") != (request.code.image_uri is not None):
        raise invalid("Please provide ImageUri when, and only when, PackageType is Image.")
    if request.package_type == "Zip" and not (request.runtime and request.handler):
        raise invalid(
            "Runtime and Handler are mandatory parameters for functions created with deployment "
            "packages."
        )
    tags = functions.tag_rules.merged({}, request.tags)
    await functions.store.refresh_catalog()
    version = editor.configured(
        call, arn, FunctionVersion(from_operator=call.peer.is_operator), request
    )
    async with (
        editor.adding_code(call, request.code) as code,
        functions.store.edit_catalog() as edit,
    ):
        function = functions.all.get(arn) or LambdaFunction(
            key=arn, versions={LATEST: FunctionVersion()}
        )
        if arn in functions.all and not function.from_config:
            raise conflict(f"Function already exist: {name}")
        function = replace(function, tags=tags, from_config=False)
        function = editor.with_latest(function, _with_code(version, code, request.architectures))
        function = editor.published(function) if request.publish else function
        edit.put(function)
    _warn_of_layers(arn, request)
    number = str(function.last_version) if request.publish else LATEST
    return functions.describe(call, function, number, arn)


@LAMBDA.action(route=f"GET {FUNCTION_PATH}")
async def get_function(
    functions: FunctionType, call: Call, request: shapes.QualifiedRequest
) -> GetFunctionResult:
    function, reference = await functions.read_qualified(call, request, "GetFunction")
    number = function.version_number(reference.qualifier)
    image = function.versions[number].code.image_uri
    result = GetFunctionResult(
        functions.describe(call, function, number, reference.given_arn),
        CodeLocation("ECR" if image else "S3", image),
    )
    if not reference.given_qualifier and function.reserved_concurrency is not None:
        result.concurrency = shapes.Concurrency(function.reserved_concurrency)
    if function.tags and functions.allows(call, "ListTags", function):
        result.tags = function.tags
    return result


@LAMBDA.action(route=f"GET {FUNCTION_PATH}/configuration")
async def get_function_configuration(
    functions: FunctionType, call: Call, request: shapes.QualifiedRequest
) -> shapes.Configuration:
    function, reference = await functions.read_qualified(call, request, "GetFunctionConfiguration")
    number = function.version_number(reference.qualifier)
    return functions.describe(call, function, number, reference.given_arn)


@LAMBDA.action(route="GET /2020-06-30/functions/{FunctionName}/code-signing-config")
async def get_function_code_signing_config(
    functions: FunctionType, call: Call, request: shapes.FunctionRequest
) -> CodeSigningResult:
    """No function has one, but Terraform asks at every read."""
    function = await functions.read(call, request.function_name, "GetFunctionCodeSigningConfig")
    return CodeSigningResult(function.name)


@LAMBDA.action(route=f"GET {FUNCTIONS_PATH}")
async def list_functions(
    functions: FunctionType, call: Call, request: ListFunctionsRequest
) -> ListFunctionsResult:
    own = await functions.list(call, "ListFunctions")
    arns = list(own)
    if request.function_version:
        arns = [f"{arn}:{number}" for arn, each in own.items() for number in each.versions]

    def order(arn: str) -> str:
        reference = Reference.of(arn)
        return f"{reference.function_arn} {shapes.version_order(reference.qualifier)}"

    arns, marker = request.page(arns, order)
    listed = [
        functions.describe(call, own[each.function_arn], each.qualifier, each.given_arn)
        for each in map(Reference.of, arns)
    ]
    return ListFunctionsResult(listed, marker)


@LAMBDA.action(route=f"PUT {FUNCTION_PATH}/configuration")
async def update_function_configuration(
    editor: FunctionEditor, call: Call, request: shapes.UpdateConfigurationRequest
) -> shapes.Configuration:
    asking, action = request.with_condition_keys(call), "UpdateFunctionConfiguration"
    async with editor.functions.editing(asking, request.function_name, action) as (old, edit):
        check_revision(request.revision_id, old.latest.revision)
        new = editor.with_latest(old, editor.configured(call, old.arn, old.latest, request))
        if new is not old:
            edit.put(new)
    _warn_of_layers(new.arn, request)
    return editor.functions.describe(call, new, LATEST, new.arn)


@LAMBDA.action(route=f"PUT {FUNCTION_PATH}/code")
async def update_function_code(
    editor: FunctionEditor, call: Call, request: shapes.UpdateCodeRequest
) -> shapes.Configuration:
    functions, asked = editor.functions, (call, request.function_name, "UpdateFunctionCode")
    await functions.read(*asked)  # before anything is stored
    async with editor.adding_code(call, request) as code, functions.editing(*asked) as (old, edit):
        check_revision(request.revision_id, old.latest.revision)
        if bool(code.image_uri) != bool(old.latest.code.image_uri):
            raise invalid("Please provide ImageUri when, and only when, PackageType is Image.")
        if replace(code, archive=old.latest.code.archive) == old.latest.code:
            code = old.latest.code
        new = editor.with_latest(old, _with_code(old.latest, code, request.architectures))
        new = editor.published(new) if request.publish else new
        if new is not old and not request.dry_run:
            edit.put(new)
    await editor.code.delete_unused(old.archives)
    if request.publish:
        return functions.describe(call, new, str(new.last_version))
    return functions.describe(call, new, LATEST, new.arn)


@LAMBDA.action(route=f"DELETE {FUNCTION_PATH}")
async def delete_function(
    deletion: Deletion, call: Call, request: shapes.QualifiedRequest
) -> DeleteFunctionResult:
    functions = deletion.editor.functions
    async with functions.editing_qualified(call, request, "DeleteFunction") as (old, named, edit):
        if named.given_qualifier:
            edit.put(_without_version(old, named.qualifier))
        elif old.arn not in functions.stored_ones:
            raise conflict(f"The broker's config declares {old.name}. Remove it there.")
        else:
            edit.delete(old)
    if not named.given_qualifier and old.arn not in functions.all:
        await deletion.events.delete(old.arn)
    await deletion.editor.code.delete_unused(old.archives)
    return DeleteFunctionResult(204)


@LAMBDA.action(route=f"POST {FUNCTION_PATH}/versions", status=201)
async def publish_version(
    editor: FunctionEditor, call: Call, request: PublishVersionRequest
) -> shapes.Configuration:
    functions = editor.functions
    async with functions.editing(call, request.function_name, "PublishVersion") as (old, edit):
        check_revision(request.revision_id, old.latest.revision)
        code = old.latest.code
        if code.archive and request.code_sha256 not in (None, code.sha256):
            raise invalid(
                f"CodeSHA256 ({request.code_sha256}) is different from current CodeSHA256 in "
                f"$LATEST ({code.sha256}). Please try again with the CodeSHA256 in $LATEST."
            )
        if (new := editor.published(old, request.description)) is not old:
            edit.put(new)
    return functions.describe(call, new, str(new.last_version))


@LAMBDA.action(route=f"GET {FUNCTION_PATH}/versions")
async def list_versions_by_function(
    functions: FunctionType, call: Call, request: shapes.FunctionPageRequest
) -> ListVersionsByFunctionResult:
    function = await functions.read(call, request.function_name, "ListVersionsByFunction")
    numbers, marker = request.page(function.versions, shapes.version_order)
    return ListVersionsByFunctionResult(
        [functions.describe(call, function, each) for each in numbers], marker
    )


def _with_code(
    version: FunctionVersion, code: Code, architectures: shapes.Architectures | None
) -> FunctionVersion:
    given = {"Architectures": architectures} if architectures else {}
    return replace(version, code=code, hosting=version.hosting | given)


def _without_version(function: LambdaFunction, number: str) -> LambdaFunction:
    if number == LATEST:
        raise invalid("$LATEST version cannot be deleted without deleting the function.")
    if number in function.aliases:
        raise invalid("Deletion of aliases is not currently supported.")
    if users := [name for name in function.aliases if number in function.versions_behind(name)]:
        raise conflict(
            f"Unable to delete version because the following aliases reference it: "
            f"[{', '.join(users)}]"
        )
    return function.without(number)


def _warn_of_layers(arn: str, options: shapes.HostingOptions) -> None:
    if options.layers:
        log.warning("layers are not loaded: install what they hold", function=arn)
