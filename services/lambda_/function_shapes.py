"""The requests and results of functions and their versions."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from fanq.core.api.actions import Shape, in_query
from fanq.core.api.paging import page
from fanq.core.api.text import iso_time
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import with_keys, with_parameters
from fanq.delivery.consumers.api import Options
from fanq.services.lambda_.api import invalid
from fanq.services.lambda_.function import FunctionVersion, LambdaFunction

_PAGE = 50

Qualifier = Annotated[str | None, in_query("Qualifier")]
Architectures = list[Literal["x86_64", "arm64"]]


class FunctionRequest(Options):
    function_name: str


class QualifiedRequest(FunctionRequest):
    qualifier: Qualifier = None


class LambdaPageRequest(Options, kw_only=True):
    marker: Annotated[str | None, in_query("Marker")] = None
    max_items: Annotated[int, Meta(ge=1, le=10_000), in_query("MaxItems")] = _PAGE

    def page(
        self, keys: Iterable[str], order: Callable[[str], str] = str
    ) -> tuple[list[str], str | None]:
        by_order, size = {order(key): key for key in keys}, min(self.max_items, _PAGE)
        found, marker = page(by_order, self.marker, size, lambda: invalid("Invalid marker."))
        return [by_order[each] for each in found], marker


class FunctionPageRequest(LambdaPageRequest, kw_only=True):
    function_name: str


class Environment(Options):
    variables: dict[str, str] = {}


class DeadLetterConfig(Options):
    target_arn: str = ""


class EphemeralStorage(Options):
    size: Annotated[int, Meta(ge=512, le=10_240)]


class TracingConfig(Options):
    mode: Literal["Active", "PassThrough"] | None = None


class LoggingConfig(Options):
    log_format: Literal["JSON", "Text"] | None = None
    application_log_level: str | None = None
    system_log_level: str | None = None
    log_group: str | None = None


class SnapStart(Options):
    apply_on: Literal["PublishedVersions", "None"] | None = None


class VpcConfig(Options):
    subnet_ids: list[str] | None = None
    security_group_ids: list[str] | None = None
    ipv6_allowed_for_dual_stack: bool | None = None


class FileSystemConfig(Options):
    arn: str
    local_mount_path: str


class ImageConfig(Options):
    entry_point: list[str] | None = None
    command: list[str] | None = None
    working_directory: str | None = None


class HostingOptions(Options, kw_only=True):
    """How AWS would host the function. They are stored and reported, and have no effect here."""

    ephemeral_storage: EphemeralStorage | None = None
    file_system_configs: list[FileSystemConfig] | None = None
    image_config: ImageConfig | None = None
    kms_key_arn: str | None = field(default=None, name="KMSKeyArn")
    layers: list[str] | None = None
    logging_config: LoggingConfig | None = None
    snap_start: SnapStart | None = None
    tracing_config: TracingConfig | None = None
    vpc_config: VpcConfig | None = None

    def hosting(self) -> dict[str, Any]:
        """Those that are given, by AWS's names."""
        given = {name: getattr(self, name) for name in HostingOptions.__struct_fields__}
        return dict(msgspec.to_builtins(HostingOptions(**given)))

    def with_condition_keys(self, call: Call) -> Call:
        vpc = self.vpc_config or VpcConfig()
        parameters = {
            "lambda:Layer": self.layers,
            "lambda:SubnetIds": vpc.subnet_ids,
            "lambda:SecurityGroupIds": vpc.security_group_ids,
        }
        unknown = {"lambda:VpcIds": None} if vpc.subnet_ids else {}  # AWS looks it up in EC2
        return with_keys(with_parameters(call, parameters), unknown)


class ConfigurationOptions(HostingOptions, kw_only=True):
    """A member that is left out stays as it is."""

    function_name: str
    role: str | None = None
    runtime: str | None = None
    handler: str | None = None
    description: Annotated[str, Meta(max_length=256)] | None = None
    timeout: int | None = None
    memory_size: int | None = None
    environment: Environment | None = None
    dead_letter_config: DeadLetterConfig | None = None


class CodeSource(Options, kw_only=True):
    zip_file: bytes | None = None
    s3_bucket: str | None = None
    s3_key: str | None = None
    s3_object_version: str | None = None
    image_uri: str | None = None
    fanq_path: str | None = None
    """A local folder, which only the operator may name."""


class CreateFunctionRequest(ConfigurationOptions, kw_only=True):
    code: CodeSource
    package_type: Literal["Zip", "Image"] = "Zip"
    architectures: Architectures | None = None
    publish: bool = False
    tags: dict[str, str] = {}
    code_signing_config_arn: str | None = None
    """Only policies read it."""


class UpdateConfigurationRequest(ConfigurationOptions, kw_only=True):
    revision_id: str | None = None


class UpdateCodeRequest(CodeSource, kw_only=True):
    function_name: str
    architectures: Architectures | None = None
    publish: bool = False
    dry_run: bool = False
    revision_id: str | None = None


class Layer(Shape):
    arn: str


class SnapStartStatus(Shape):
    apply_on: str
    optimization_status: str


class ImageConfigResponse(Shape):
    image_config: ImageConfig | None


class Configuration(Shape, kw_only=True):
    function_name: str
    function_arn: str
    version: str
    runtime: str | None = None
    handler: str | None = None
    role: str | None = None
    description: str
    timeout: int
    memory_size: int
    code_size: int
    code_sha256: str
    last_modified: str
    revision_id: str
    state: str
    state_reason: str | None = None
    last_update_status: str
    package_type: str
    architectures: list[str]
    environment: Environment | None = None
    dead_letter_config: DeadLetterConfig | None = None
    ephemeral_storage: EphemeralStorage
    file_system_configs: list[FileSystemConfig] | None = None
    image_config_response: ImageConfigResponse | None = None
    kms_key_arn: str | None = field(default=None, name="KMSKeyArn")
    layers: list[Layer] | None = None
    logging_config: LoggingConfig
    snap_start: SnapStartStatus
    tracing_config: TracingConfig
    vpc_config: VpcConfig | None = None


class Concurrency(Shape):
    reserved_concurrent_executions: int | None = None


def version_order(number: str) -> str:
    """`$LATEST` first, and then by number."""
    return number.zfill(10) if number.isdigit() else number


def configuration_of(
    function: LambdaFunction, number: str, arn: str, why: str | None
) -> Configuration:
    """`why` says why the version cannot run. It is Active all the same, or no tool would finish."""
    version: FunctionVersion = function.versions[number]
    given = dict(version.hosting)
    architectures = given.pop("Architectures", ["x86_64"])
    hosting = msgspec.convert(given, HostingOptions)
    logging = hosting.logging_config or LoggingConfig()
    dead_letters, vpc = version.dead_letter_arn, hosting.vpc_config
    return Configuration(
        function_name=function.name,
        function_arn=arn,
        version=number,
        runtime=version.runtime,
        handler=version.handler,
        role=version.role,
        description=version.description,
        timeout=version.timeout,
        memory_size=version.memory_size,
        code_size=version.code.size,
        code_sha256=version.code.sha256,
        last_modified=iso_time(version.modified_at).replace("Z", "+0000"),
        revision_id=version.revision,
        state="Active",
        state_reason=why,
        last_update_status="Successful",
        package_type="Image" if version.code.image_uri else "Zip",
        architectures=architectures,
        environment=Environment(version.environment) if version.environment else None,
        dead_letter_config=DeadLetterConfig(dead_letters) if dead_letters else None,
        ephemeral_storage=hosting.ephemeral_storage or EphemeralStorage(512),
        file_system_configs=hosting.file_system_configs or None,
        image_config_response=(
            ImageConfigResponse(hosting.image_config) if given.get("ImageConfig") else None
        ),
        kms_key_arn=hosting.kms_key_arn or None,
        layers=[Layer(each) for each in hosting.layers or ()] or None,
        logging_config=msgspec.structs.replace(
            logging,
            log_format=logging.log_format or "Text",
            log_group=logging.log_group or f"/aws/lambda/{function.name}",
        ),
        snap_start=SnapStartStatus((hosting.snap_start or SnapStart()).apply_on or "None", "Off"),
        tracing_config=TracingConfig(
            (hosting.tracing_config or TracingConfig()).mode or "PassThrough"
        ),
        vpc_config=vpc if vpc and vpc.subnet_ids else None,
    )
