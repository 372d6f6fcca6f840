"""The actions that read a template: a stack's, a change set's or the caller's own."""

import asyncio
from typing import Any, Literal

from msgspec import field

from fanq.core.api.actions import Shape
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import with_parameters
from fanq.services.cloudformation.actions.change_sets import ChangeSetRequest, find_change_set
from fanq.services.cloudformation.api import CLOUDFORMATION, invalid
from fanq.services.cloudformation.operations import Operations
from fanq.services.cloudformation.resources import NO_STACK_WITH_ID
from fanq.services.cloudformation.shapes import TEMPLATE_URL_KEY
from fanq.services.cloudformation.sources import parsed
from fanq.services.cloudformation.stack import IN_REVIEW
from fanq.services.cloudformation.template import Template, to_json, validate
from fanq.services.cloudformation.template.binding import iam_capability


class GetTemplateRequest(Shape):
    stack_name: str | None = None
    change_set_name: str | None = None
    template_stage: Literal["Original", "Processed"] = "Processed"


class GetTemplateResult(Shape):
    template_body: str
    stages_available: list[str]


class ValidateRequest(Shape):
    template_body: str | None = None
    template_url: str | None = field(default=None, name="TemplateURL")


class SummaryRequest(ValidateRequest):
    stack_name: str | None = None


class TemplateParameter(Shape):
    parameter_key: str
    no_echo: bool
    default_value: str | None = None
    description: str | None = None


class ParameterConstraints(Shape):
    allowed_values: list[str] | None = None


class ParameterDeclaration(TemplateParameter):
    parameter_type: str | None = None
    parameter_constraints: ParameterConstraints | None = None


class TemplateFacts(Shape, kw_only=True):
    description: str | None = None
    capabilities: list[str] | None = None
    capabilities_reason: str | None = None
    declared_transforms: list[str] | None = None


class ValidateResult(TemplateFacts, kw_only=True):
    parameters: list[TemplateParameter]


class SummaryResult(TemplateFacts, kw_only=True):
    parameters: list[ParameterDeclaration]
    resource_types: list[str]
    version: str
    metadata: str | None = None


@CLOUDFORMATION.action()
async def get_template(
    operations: Operations, call: Call, request: GetTemplateRequest
) -> GetTemplateResult:
    stacks, name = operations.stacks, request.stack_name
    if change_set_name := request.change_set_name:
        if not name and not change_set_name.startswith("arn:"):
            raise invalid("StackName is a required parameter.")
        asked = ChangeSetRequest(change_set_name, name)
        stack, change_set, _ = await find_change_set(stacks, call, asked, "GetTemplate")
        template_id = change_set.template_id
    elif name:
        stack = await stacks.get(call, name, "GetTemplate", NO_STACK_WITH_ID)
        template_id = stack.definition.template_id
    else:
        raise invalid("StackName is required if ChangeSetName is not specified.")
    if not template_id:
        return GetTemplateResult("", [])
    text = await operations.sources.stored(stack, template_id)
    body = text.processed if request.template_stage == "Processed" else None
    return GetTemplateResult(body or text.original, ["Original", "Processed"])


@CLOUDFORMATION.action()
async def validate_template(
    operations: Operations, call: Call, request: ValidateRequest
) -> ValidateResult:
    template = await _given(operations, call, request, "ValidateTemplate")
    parameters = [
        TemplateParameter(p.name, p.no_echo, p.default, p.description)
        for p in template.parameters.values()
    ]
    return ValidateResult(**_facts(template), parameters=parameters)


@CLOUDFORMATION.action()
async def get_template_summary(
    operations: Operations, call: Call, request: SummaryRequest
) -> SummaryResult:
    if name := request.stack_name:
        stack = await operations.stacks.get(call, name, "GetTemplateSummary", NO_STACK_WITH_ID)
        if stack.status == IN_REVIEW:
            raise invalid("GetTemplateSummary cannot be called on REVIEW_IN_PROGRESS stacks.")
        text = await operations.sources.stored(stack, stack.definition.template_id)
        template = await parsed(text.original)
    else:
        template = await _given(operations, call, request, "GetTemplateSummary")
    data = template.data
    return SummaryResult(
        **_facts(template),
        parameters=[
            ParameterDeclaration(
                p.name,
                p.no_echo,
                p.default,
                p.description,
                p.type,
                ParameterConstraints(p.allowed_values),
            )
            for p in template.parameters.values()
        ],
        resource_types=sorted({each["Type"] for each in _resources(template)}),
        version=str(data.get("AWSTemplateFormatVersion", "2010-09-09")),
        metadata=to_json(data["Metadata"]) if "Metadata" in data else None,
    )


async def _given(
    operations: Operations, call: Call, request: ValidateRequest, action: str
) -> Template:
    asking = with_parameters(call, {TEMPLATE_URL_KEY: request.template_url})
    operations.stacks.authorise(asking, action)
    body = await operations.sources.body(call, request.template_body, request.template_url)
    template = await parsed(body)
    await asyncio.to_thread(validate, template)
    return template


def _resources(template: Template) -> list[dict[str, Any]]:
    """Before its transforms have run, a template may hold anything there."""
    section = template.data.get("Resources")
    members = section.values() if isinstance(section, dict) else ()
    return [
        each for each in members if isinstance(each, dict) and isinstance(each.get("Type"), str)
    ]


def _facts(template: Template) -> dict[str, Any]:
    resources = _resources(template)
    capability = "CAPABILITY_AUTO_EXPAND" if template.transforms else iam_capability(resources)
    types = ", ".join(sorted({each["Type"] for each in resources if iam_capability([each])}))
    return {
        "description": str(template.data.get("Description", "")) or None,
        "capabilities": [capability] if capability else None,
        "capabilities_reason": (
            f"The following resource(s) require capabilities: [{types}]" if types else None
        ),
        "declared_transforms": template.transforms or None,
    }
