"""The shapes that several actions share."""

from typing import Literal, TypeAlias

from msgspec import field

from fanq.core.api.actions import Shape
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import tagging, with_parameters
from fanq.core.resources.tags import Tag, tag_list
from fanq.core.runtime.clock import Millis
from fanq.services.cloudformation.api import invalid
from fanq.services.cloudformation.operations import Operations, Submission
from fanq.services.cloudformation.stack import StackDefinition

OnFailure: TypeAlias = Literal["DO_NOTHING", "ROLLBACK", "DELETE"]
Capability: TypeAlias = Literal["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
PAGE_SIZE = 1000
TEMPLATE_URL_KEY = "cloudformation:TemplateUrl"
ROLE_KEY = "cloudformation:RoleArn"


class ParameterShape(Shape):
    parameter_key: str
    parameter_value: str | None = None
    use_previous_value: bool = False
    resolved_value: str | None = None


class RollbackTrigger(Shape):
    arn: str
    type: str


class RollbackConfiguration(Shape):
    rollback_triggers: list[RollbackTrigger] | None = None
    monitoring_time_in_minutes: int | None = None


class TemplateRequest(Shape, kw_only=True):
    stack_name: str
    template_body: str | None = None
    template_url: str | None = field(default=None, name="TemplateURL")
    parameters: list[ParameterShape] = []
    tags: list[Tag] | None = None
    capabilities: list[Capability] | None = None
    notification_arns: list[str] | None = field(default=None, name="NotificationARNs")
    role_arn: str | None = field(default=None, name="RoleARN")
    resource_types: list[str] | None = None
    rollback_configuration: RollbackConfiguration | None = None

    @property
    def tag_values(self) -> dict[str, str]:
        return {tag.key: tag.value for tag in self.tags or ()}

    def with_condition_keys(self, call: Call) -> Call:
        parameters = {
            TEMPLATE_URL_KEY: self.template_url,
            ROLE_KEY: self.role_arn,
            "cloudformation:ResourceTypes": self.resource_types,
        }
        return tagging(with_parameters(call, parameters), self.tag_values)

    async def submission(
        self, operations: Operations, call: Call, use_previous_template: bool = False
    ) -> Submission:
        if self.rollback_configuration and self.rollback_configuration.rollback_triggers:
            raise invalid("fanq does not support rollback triggers.")
        body = None
        if not use_previous_template:
            body = await operations.sources.body(call, self.template_body, self.template_url)
        elif self.template_body or self.template_url:
            raise invalid(
                "You cannot specify both usePreviousTemplate and Template Body/Template URL"
            )
        for each in self.parameters:
            if each.use_previous_value and each.parameter_value:
                raise invalid(
                    f"Invalid input for parameter key {each.parameter_key}. Cannot specify "
                    "usePreviousValue as true and non empty value for a parameter"
                )
        return Submission(
            body=body,
            parameters={
                each.parameter_key: None if each.use_previous_value else each.parameter_value or ""
                for each in self.parameters
                if each.use_previous_value or each.parameter_value is not None
            },
            tags=None if self.tags is None else operations.stacks.tag_rules.by_key(self.tags),
            capabilities=None if self.capabilities is None else [*self.capabilities],
            notification_arns=self.notification_arns,
            role_arn=self.role_arn,
            resource_types=self.resource_types,
        )


def shown_parameters(definition: StackDefinition) -> list[ParameterShape] | None:
    return [
        ParameterShape(key, "****")
        if each.no_echo
        else ParameterShape(key, each.given, False, each.resolved)
        for key, each in definition.parameters.items()
    ] or None


def shown_tags(definition: StackDefinition) -> list[Tag]:
    return tag_list(definition.tags)


def seconds(time: Millis | None) -> float | None:
    return None if time is None else time / 1000


def bad_token() -> ApiError:
    return invalid("Invalid NextToken")
