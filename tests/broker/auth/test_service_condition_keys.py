"""The keys of CloudFormation, Lambda, EventBridge and Parameter Store make a Deny deny."""

import json

import pytest

from tests.broker.auth.support import HOME, denied, deny, policy

ROLE = f"arn:aws:iam::{HOME}:role/worker"
TEMPLATE = json.dumps({"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}})
TEMPLATE_URL = "https://files.s3.amazonaws.com/template.json"
LAYER = f"arn:aws:lambda:us-east-1:{HOME}:layer:tools:1"
SIGNING = f"arn:aws:lambda:us-east-1:{HOME}:code-signing-config:csc-0123456789abcdef0"
VPC = {"VpcConfig": {"SubnetIds": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}}


def having(key, value):
    return deny({"ForAnyValue:StringEquals": {key: value}})


@pytest.mark.parametrize(
    ("key", "value", "parameters"),
    [
        ("cloudformation:TemplateUrl", TEMPLATE_URL, {"TemplateURL": TEMPLATE_URL}),
        ("cloudformation:RoleArn", ROLE, {"RoleARN": ROLE}),
        ("cloudformation:ResourceTypes", "AWS::SQS::*", {"ResourceTypes": ["AWS::SQS::*"]}),
        ("aws:RequestTag/env", "prod", {"Tags": [{"Key": "env", "Value": "prod"}]}),
        ("aws:TagKeys", "env", {"Tags": [{"Key": "env", "Value": "prod"}]}),
    ],
)
def test_the_parameters_of_a_deployment(ann, key, value, parameters):
    stacks = ann(having(key, value))("cloudformation")
    stacks.create_stack(StackName="old", TemplateBody=TEMPLATE)

    assert denied(stacks.create_stack, StackName="new", **parameters)
    assert denied(stacks.update_stack, StackName="old", **parameters)
    assert denied(stacks.create_change_set, StackName="old", ChangeSetName="c", **parameters)
    if "RoleARN" in parameters:
        for action in stacks.delete_stack, stacks.rollback_stack, stacks.continue_update_rollback:
            assert denied(action, StackName="old", **parameters)
    if "TemplateURL" in parameters:
        assert denied(stacks.validate_template, **parameters)
        assert denied(stacks.get_template_summary, **parameters)


def test_a_change_set_has_its_name_however_it_is_addressed(ann):
    client = ann(having("cloudformation:ChangeSetName", "release"))
    stacks = client("cloudformation")
    new = {"StackName": "shop", "ChangeSetType": "CREATE", "TemplateBody": TEMPLATE}
    stacks.create_change_set(**new, ChangeSetName="draft")
    assert denied(stacks.create_change_set, **new, ChangeSetName="release")
    arn = client.broker.client("cloudformation").create_change_set(**new, ChangeSetName="release")

    for action in stacks.describe_change_set, stacks.execute_change_set, stacks.delete_change_set:
        assert denied(action, ChangeSetName="release", StackName="shop")
        assert denied(action, ChangeSetName=arn["Id"])
    stacks.execute_change_set(ChangeSetName="draft", StackName="shop")


def creation(client, name):
    """CreateFunction's parameters, with a role that is made for it."""
    trust = {
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"Service": "lambda.amazonaws.com"},
    }
    client("iam").create_role(RoleName="worker", AssumeRolePolicyDocument=policy(trust))
    code = {"PackageType": "Image", "Code": {"ImageUri": "image"}}
    return {"FunctionName": name, "Role": ROLE, **code}


@pytest.mark.parametrize(
    ("key", "value", "parameters"),
    [
        ("lambda:Layer", LAYER, {"Layers": [LAYER]}),
        ("lambda:SubnetIds", "subnet-1", VPC),
        ("lambda:SecurityGroupIds", "sg-1", VPC),
        ("lambda:VpcIds", "unknown, so any value denies", VPC),
        ("lambda:CodeSigningConfigArn", SIGNING, {"CodeSigningConfigArn": SIGNING}),
    ],
)
def test_the_parameters_of_a_function(ann, key, value, parameters):
    client = ann(having(key, value))
    functions, old = client("lambda"), creation(client, "old")
    functions.create_function(**old)

    assert denied(functions.create_function, **old | {"FunctionName": "new"}, **parameters)
    if "CodeSigningConfigArn" not in parameters:
        assert denied(functions.update_function_configuration, FunctionName="old", **parameters)


@pytest.mark.parametrize(
    ("key", "value", "parameters"),
    [
        ("lambda:Principal", "s3.amazonaws.com", {"Principal": "s3.amazonaws.com"}),
        ("lambda:Principal", "111111111111", {"Principal": "111111111111"}),
        ("lambda:FunctionUrlAuthType", "NONE", {"Principal": "*", "FunctionUrlAuthType": "NONE"}),
    ],
)
def test_adding_and_removing_a_permission(ann, key, value, parameters):
    client = ann(having(key, value))
    functions = client("lambda")
    functions.create_function(**creation(client, "f"))
    named, action = {"FunctionName": "f", "StatementId": "s"}, {"Action": "lambda:InvokeFunction"}
    functions.add_permission(**named, **action, Principal="sns.amazonaws.com")
    functions.remove_permission(**named)

    assert denied(functions.add_permission, **named, **action, **parameters)
    client.broker.client("lambda").add_permission(**named, **action, **parameters)
    assert denied(functions.remove_permission, **named)


@pytest.mark.parametrize(
    "path",
    [
        "source",
        "detail-type",
        "detail.service",
        "detail.eventTypeCode",
        "detail.userIdentity.principalId",
    ],
)
def test_the_fields_of_a_rules_pattern(ann, path):
    def pattern(*values):
        for name in reversed(path.split(".")):
            values = {name: values}
        return json.dumps(values)

    events = ann(having(f"events:{path}", "secret"))("events")
    events.put_rule(Name="r", EventPattern=pattern("open"))
    assert denied(events.put_rule, Name="r", EventPattern=pattern("open", "secret"))


@pytest.mark.parametrize("key", ["aws:ResourceTag/env", "ssm:resourceTag/env"])
def test_a_parameters_tags(ann, key):
    client = ann(having(key, "prod"))
    ssm = client("ssm")
    for name in "prod", "test":
        tags = [{"Key": "env", "Value": name}]
        client.broker.client("ssm").put_parameter(Name=name, Value="v", Type="String", Tags=tags)

    ssm.get_parameter(Name="test")
    for action in ssm.get_parameter, ssm.get_parameter_history, ssm.delete_parameter:
        assert denied(action, Name="prod")
    for action in ssm.get_parameters, ssm.delete_parameters:
        assert denied(action, Names=["test", "prod"])
    assert denied(ssm.put_parameter, Name="prod", Value="w", Overwrite=True)
