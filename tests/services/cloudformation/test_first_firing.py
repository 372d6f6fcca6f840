"""A rate first fires at once, and a stack may create the policy that admits it only later."""

import asyncio
import threading

import pytest

from fanq.services.scheduler.records import ScheduleRecords
from tests.support.sqs import until

QUEUE = {"Fn::GetAtt": ["Queue", "Arn"]}
ROLE = "arn:aws:iam::000000000000:role/scheduler"
RATE = {"ScheduleExpression": "rate(1 day)"}


def allowing(action, service=None, **more):
    principal = {"Principal": {"Service": f"{service}.amazonaws.com"}} if service else {}
    statement = {"Effect": "Allow", "Action": action, **principal, **more}
    return {"Version": "2012-10-17", "Statement": [statement]}


def resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


RULE = {
    "Source": resource("Events::Rule", **RATE, Targets=[{"Id": "queue", "Arn": QUEUE}]),
    "Policy": resource(
        "SQS::QueuePolicy",
        Queues=[{"Ref": "Queue"}],
        PolicyDocument=allowing("sqs:SendMessage", "events", Resource=QUEUE),
    ),
}
SCHEDULE = {
    "Role": resource("IAM::Role", AssumeRolePolicyDocument=allowing("sts:AssumeRole", "scheduler")),
    "Source": resource(
        "Scheduler::Schedule",
        **RATE,
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"Arn": QUEUE, "RoleArn": {"Fn::GetAtt": ["Role", "Arn"]}, "Input": "{}"},
    ),
    "Policy": resource(
        "IAM::Policy",
        PolicyName="send",
        Roles=[{"Ref": "Role"}],
        PolicyDocument=allowing("sqs:SendMessage", Resource=QUEUE),
    ),
}


def deploy_and_receive(stacks, sqs, resources):
    between = {f"Other{n}": resource("SQS::Queue") | {"DependsOn": "Source"} for n in range(30)}
    policy = resources["Policy"] | {"DependsOn": list(between)}

    stacks.deploy({"Queue": resource("SQS::Queue"), **resources, **between, "Policy": policy})

    url = stacks.ids()["Queue"]
    return until(lambda: sqs.receive_message(QueueUrl=url).get("Messages"))


@pytest.mark.every_store
@pytest.mark.parametrize("resources", [RULE, SCHEDULE], ids=["rule", "schedule"])
def test_the_first_firing_waits_for_the_rest_of_its_stack(stacks, sqs, resources):
    assert len(deploy_and_receive(stacks, sqs, resources)) == 1


def test_so_does_a_schedule_that_is_created_while_its_group_is_being_read(
    broker, stacks, sqs, monkeypatch
):
    earliest, is_reading = ScheduleRecords.earliest, threading.Event()

    async def earliest_once_there_are_two(records, group, count):
        is_reading.set()
        while len(found := await earliest(records, group, count)) < 2:
            await asyncio.sleep(0)
        monkeypatch.setattr(ScheduleRecords, "earliest", earliest)
        return found

    monkeypatch.setattr(ScheduleRecords, "earliest", earliest_once_there_are_two)
    target = {"Arn": "arn:aws:sqs:us-east-1:000000000000:other", "RoleArn": ROLE}
    broker.client("scheduler").create_schedule(
        Name="later",
        ScheduleExpression="at(2099-01-01T00:00:00)",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target=target,
    )
    assert is_reading.wait(30)

    assert len(deploy_and_receive(stacks, sqs, SCHEDULE)) == 1
