"""Each key that AWS supplies makes a Deny deny, and only where it should."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from botocore.config import Config
from msgspec.structs import replace

from fanq.core.api.errors import SetupError
from fanq.services.kms.key import Key
from tests.broker.auth.support import (
    HOME,
    client_of,
    denied,
    deny,
    policy,
    send,
    signed_headers,
    statement,
    users,
)
from tests.support.refusals import refusal

JOBS = f"arn:aws:sqs:us-east-1:{HOME}:jobs"
ROLE = f"arn:aws:iam::{HOME}:role/worker"
MESSAGE = {"QueueUrl": JOBS, "MessageBody": "hello"}
DAYS_UNUSED = {"NumericLessThan": {"kms:TrailingDaysWithoutKeyUsage": 30}}
IF_UNUSED = {"NumericGreaterThanIfExists": {"kms:TrailingDaysWithoutKeyUsage": 30}}


def role(*statements, **settings):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": HOME}}
    own = {"own": policy(statement("*"), *statements)}
    return {"worker": {"trust_policy": policy(trust), "policies": own} | settings}


def allow_list(addresses):
    """AWS's example, "Denies access to AWS based on the source IP"."""
    return deny({"NotIpAddress": {"aws:SourceIp": addresses}, "Bool": {"aws:ViaAWSService": False}})


def test_an_allow_list_of_addresses(ann):
    assert denied(ann(allow_list("192.0.2.0/24"))("sqs").send_message, **MESSAGE)
    ann(allow_list("127.0.0.0/8"))("sqs").send_message(**MESSAGE)


def test_request_tags_are_seen_by_every_action_that_takes_tags(ann):
    client = ann(
        deny({"StringEquals": {"aws:RequestTag/env": "prod"}}),
        deny({"ForAnyValue:StringEquals": {"aws:TagKeys": "owner"}}),
        functions={"f": {"url": "http://127.0.0.1:1/"}},
    )
    sqs, sns, kms, watch, triggers, pipes = map(
        client, ("sqs", "sns", "kms", "cloudwatch", "lambda", "pipes")
    )
    alarm = {
        "AlarmName": "a",
        "Namespace": "AWS/SQS",
        "MetricName": "NumberOfMessagesSent",
        "Dimensions": [{"Name": "QueueName", "Value": "jobs"}],
        "Statistic": "Sum",
        "Period": 60,
        "EvaluationPeriods": 1,
        "Threshold": 1,
        "ComparisonOperator": "GreaterThanThreshold",
    }
    trigger = {"EventSourceArn": JOBS, "FunctionName": "f"}
    pipe = {"Name": "p", "RoleArn": ROLE, "Source": JOBS, "Target": JOBS + "2"}

    def listed(tags, key="Key", value="Value"):
        return [{key: name, value: text} for name, text in tags.items()]

    def of_key(tags):
        return listed(tags, "TagKey", "TagValue")

    creations = [
        lambda tags: sqs.create_queue(QueueName="jobs2", tags=tags),
        lambda tags: sns.create_topic(Name="t", Tags=listed(tags)),
        lambda tags: kms.create_key(Tags=of_key(tags)),
        lambda tags: watch.put_metric_alarm(**alarm, Tags=listed(tags)),
        lambda tags: triggers.create_event_source_mapping(**trigger, Tags=tags),
        lambda tags: pipes.create_pipe(**pipe, Tags=tags),
    ]
    _, topic, key, _, mapping, made = (create({"env": "test"}) for create in creations)
    topic, key = {"ResourceArn": topic["TopicArn"]}, {"KeyId": key["KeyMetadata"]["KeyId"]}
    watched = {"ResourceARN": f"arn:aws:cloudwatch:us-east-1:{HOME}:alarm:a"}
    mapping, made = {"Resource": mapping["EventSourceMappingArn"]}, {"resourceArn": made["Arn"]}
    taggings = [
        lambda tags: sqs.tag_queue(QueueUrl=JOBS, Tags=tags),
        lambda tags: sns.tag_resource(**topic, Tags=listed(tags)),
        lambda tags: kms.tag_resource(**key, Tags=of_key(tags)),
        lambda tags: watch.tag_resource(**watched, Tags=listed(tags)),
        lambda tags: triggers.tag_resource(**mapping, Tags=tags),
        lambda tags: pipes.tag_resource(**made, tags=tags),
    ]
    for tag in taggings:
        tag({"env": "test"})
    for act in creations + taggings:
        for tags in {"env": "prod"}, {"env": "prod", "ENV": "test"}, {"owner": "me"}:
            assert denied(act, tags=tags)
    for untag in (
        lambda keys: sqs.untag_queue(QueueUrl=JOBS, TagKeys=keys),
        lambda keys: sns.untag_resource(**topic, TagKeys=keys),
        lambda keys: kms.untag_resource(**key, TagKeys=keys),
        lambda keys: watch.untag_resource(**watched, TagKeys=keys),
        lambda keys: triggers.untag_resource(**mapping, TagKeys=keys),
        lambda keys: pipes.untag_resource(**made, tagKeys=keys),
    ):
        untag(["env"])
        assert denied(untag, keys=["env", "owner"])


def test_headers_are_read_anew_for_each_request(ann):
    client = ann(
        deny({"StringLike": {"aws:UserAgent": "*old-tool*"}}),
        deny({"StringLike": {"aws:Referer": "https://example.org/*"}}),
    )
    client("sqs").send_message(**MESSAGE)
    old_tool = client("sqs", config=Config(user_agent_extra="old-tool"))
    assert denied(old_tool.send_message, **MESSAGE)
    url = f"{client.broker.url}/?Action=ListQueues&Version=2012-11-05"
    headers = signed_headers("ann", "sqs", "GET", url)
    assert send("GET", url, headers)[0] == 200
    assert send("GET", url, headers | {"Referer": "https://example.org/page"})[0] == 403


def test_a_queues_tags_count_when_a_topic_delivers(broker, sqs, sns):
    sns_sends = statement("sqs:SendMessage", Principal={"Service": "sns.amazonaws.com"})
    frozen = deny({"StringEquals": {"aws:ResourceTag/frozen": "yes"}}, Principal="*")
    sqs.create_queue(QueueName="jobs", Attributes={"Policy": policy(sns_sends, frozen)})
    topic = sns.create_topic(Name="t")["TopicArn"]
    raw = {"RawMessageDelivery": "true"}
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=JOBS, Attributes=raw)
    sns.publish(TopicArn=topic, Message="before")
    sqs.tag_queue(QueueUrl=JOBS, Tags={"frozen": "yes"})
    sns.publish(TopicArn=topic, Message="after")
    sqs.set_queue_attributes(QueueUrl=JOBS, Attributes={"Policy": ""})
    messages = sqs.receive_message(QueueUrl=JOBS, MaxNumberOfMessages=10)["Messages"]
    assert [message["Body"] for message in messages] == ["before"]


def test_the_map_hides_a_trigger_that_a_deny_on_its_tags_hides(ann):
    secret = deny({"StringEquals": {"aws:ResourceTag/secret": "yes"}}, "lambda:Get*")
    client = ann(secret, functions={"f": {"url": "http://127.0.0.1:1/"}})
    trigger = client("lambda").create_event_source_mapping(EventSourceArn=JOBS, FunctionName="f")
    url = f"{client.broker.url}/_fanq/map"

    def is_shown():
        status, text = send("GET", url, signed_headers("ann", "sqs", "GET", url))
        assert status == 200
        return trigger["UUID"] in text

    assert is_shown()
    client("lambda").tag_resource(Resource=trigger["EventSourceMappingArn"], Tags={"secret": "yes"})
    assert not is_shown()


def test_a_redrive_is_called_via_sqs(ann):
    direct = deny({"StringNotEquals": {"aws:CalledViaLast": "sqs.amazonaws.com"}}, "sqs:Send*")
    sqs = ann(direct)("sqs")
    redrive = f'{{"deadLetterTargetArn": "{JOBS}", "maxReceiveCount": 1}}'
    url = sqs.create_queue(QueueName="source", Attributes={"RedrivePolicy": redrive})["QueueUrl"]
    assert denied(sqs.send_message, QueueUrl=url, MessageBody="hello")
    sqs.start_message_move_task(SourceArn=JOBS)


def session_client(client):
    keys = client("sts").assume_role(RoleArn=ROLE, RoleSessionName="one")["Credentials"]
    return client.broker.client(
        "sqs",
        aws_access_key_id=keys["AccessKeyId"],
        aws_secret_access_key=keys["SecretAccessKey"],
        aws_session_token=keys["SessionToken"],
    )


def test_older_sessions_can_be_revoked(ann):
    cutoff = datetime.fromtimestamp(datetime.now(UTC).timestamp() + 600, UTC).isoformat()
    client = ann(roles=role(deny({"DateLessThan": {"aws:TokenIssueTime": cutoff}})))
    older = session_client(client)
    client.broker.clock.advance(seconds=1200)
    assert denied(older.list_queues)
    session_client(client).list_queues()


def test_a_session_has_no_second_factor_and_a_role_has_tags(ann):
    without_mfa = deny({"Bool": {"aws:MultiFactorAuthPresent": False}}, "sqs:*")
    client = ann(without_mfa, roles=role(without_mfa))
    client("sqs").list_queues()
    assert denied(session_client(client).list_queues)
    tagged = deny({"StringEquals": {"iam:ResourceTag/tier": "top"}})
    client = ann(tagged, roles=role(tags={"tier": "top"}))
    assert refusal(session_client, client)["Code"] == "AccessDenied"


@pytest.mark.parametrize(
    "condition",
    [
        {"Bool": {"aws:ViaAWSService": True}},
        {"ForAnyValue:StringEquals": {"aws:CalledVia": "sqs.amazonaws.com"}},
        {"StringEquals": {"kms:KeySpec": "SYMMETRIC_DEFAULT", "kms:KeyOrigin": "AWS_KMS"}},
        {"StringEquals": {"kms:EncryptionAlgorithm": "SYMMETRIC_DEFAULT"}},
        {"StringEquals": {"kms:RequestAlias": "alias/jobs"}},
        {"ForAnyValue:StringEquals": {"kms:ResourceAliases": "alias/second"}},
        {"ForAnyValue:StringEquals": {"kms:EncryptionContextKeys": "aws:sqs:arn"}},
    ],
    ids=lambda condition: str(*condition.values()),
)
def test_the_use_of_a_key(ann, condition):
    client = ann(deny(condition, "kms:GenerateDataKey"))
    kms, sqs = client("kms"), client("sqs")
    key = kms.create_key()["KeyMetadata"]["KeyId"]
    for alias in "alias/jobs", "alias/second":
        kms.create_alias(AliasName=alias, TargetKeyId=key)
    sqs.set_queue_attributes(QueueUrl=JOBS, Attributes={"KmsMasterKeyId": "alias/jobs"})
    assert denied(sqs.send_message, **MESSAGE)


def test_the_parameters_of_key_management(ann):
    kms = ann(
        deny({"Bool": {"kms:BypassPolicyLockoutSafetyCheck": True}}),
        deny({"NumericLessThan": {"kms:ScheduleKeyDeletionPendingWindowInDays": 21}}),
        deny({"NumericGreaterThan": {"kms:RotationPeriodInDays": 180}}),
    )("kms")
    assert denied(kms.create_key, BypassPolicyLockoutSafetyCheck=True)
    key = {"KeyId": kms.create_key()["KeyMetadata"]["KeyId"]}
    same = {"Policy": kms.get_key_policy(**key)["Policy"]}
    kms.put_key_policy(**key, **same)
    assert denied(kms.put_key_policy, **key, **same, BypassPolicyLockoutSafetyCheck=True)
    assert denied(kms.enable_key_rotation, **key)
    kms.enable_key_rotation(**key, RotationPeriodInDays=90)
    assert denied(kms.schedule_key_deletion, **key, PendingWindowInDays=7)
    kms.schedule_key_deletion(**key)


def test_the_keys_of_s3(ann):
    s3 = ann(
        deny({"StringEquals": {"s3:authType": "REST-QUERY-STRING"}}),
        deny({"StringEquals": {"s3:LocationConstraint": "eu-west-1"}}),
        deny({"Null": {"s3:x-amz-server-side-encryption": True}}, "s3:PutObject"),
    )("s3", config=Config(signature_version="s3v4", s3={"addressing_style": "path"}))
    abroad = {"LocationConstraint": "eu-west-1"}
    assert denied(s3.create_bucket, Bucket="files", CreateBucketConfiguration=abroad)
    s3.create_bucket(Bucket="files")
    place = {"Bucket": "files", "Key": "a"}
    assert denied(s3.put_object, **place, Body=b"1")
    s3.put_object(**place, Body=b"1", ServerSideEncryption="AES256")
    s3.get_object(**place)
    assert send("GET", s3.generate_presigned_url("get_object", place))[0] == 403


def test_the_version_of_tls(ann):
    def lists_buckets(least):
        client = ann(deny({"NumericLessThan": {"s3:TlsVersion": least}}), tls_self_signed=True)
        return client("s3").list_buckets

    lists_buckets(1.2)()
    assert denied(lists_buckets(1.4))


def test_what_a_request_does_not_reveal_denies_and_does_not_grant(start_broker):
    other_vpc = {"StringEquals": {"aws:SourceVpc": "vpc-1"}}
    blocked = {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}
    broker = start_broker(
        listen=("http://127.0.0.1:0?vpce=vpce-1",),
        trusted_proxy=("127.0.0.1",),
        **users(
            ann=[statement("*"), deny(other_vpc), deny(blocked)],
            bob=[statement("*", Condition={"StringNotEquals": other_vpc["StringEquals"]})],
        ),
    )
    for name in "ann", "bob":
        client_of(broker, name, "sqs").list_queues()
        private = client_of(broker, name, "sqs", endpoint_url=broker.server.listeners[1].url)
        assert "aws:sourcevpc, which fanq cannot know" in refusal(private.list_queues)["Message"]
    url = f"http://{urlsplit(broker.url).netloc}/?Action=ListQueues&Version=2012-11-05"
    headers = signed_headers("ann", "sqs", "GET", url)
    for address, status in ("198.51.100.1", 200), ("192.0.2.1", 403), ("unknown", 403):
        assert send("GET", url, headers | {"X-Forwarded-For": address})[0] == status


def test_a_policy_that_cannot_be_enforced_is_refused(ann):
    reason = "does not record when a key was last used"
    with pytest.raises(SetupError, match=reason):
        ann(deny(DAYS_UNUSED))
    client = ann(roles=role())
    text = policy(statement("kms:*", Principal="*"), deny(DAYS_UNUSED, Principal="*"))
    assert reason in refusal(client("kms").create_key, Policy=text)["Message"]
    session = {"RoleArn": ROLE, "RoleSessionName": "one", "Policy": policy(deny(DAYS_UNUSED))}
    assert reason in refusal(client("sts").assume_role, **session)["Message"]


@pytest.mark.parametrize(
    "statements",
    [
        [statement("kms:*", Principal="*"), deny(DAYS_UNUSED, Principal="*")],
        [
            statement("kms:DescribeKey", Principal="*"),
            statement("kms:*", Principal="*", Condition=IF_UNUSED),
        ],
    ],
    ids=["deny", "allow"],
)
def test_such_a_policy_that_is_stored_already_refuses(ann, statements):
    client = ann()
    kms, node = client("kms"), client.broker.node
    arn = kms.create_key()["KeyMetadata"]["Arn"]

    async def store():
        async with node.store.edit_catalog() as edit:
            edit.put(replace(node.catalog.get(Key, arn), policy=policy(*statements)))

    client.broker.run(store())
    kms.describe_key(KeyId=arn)
    assert "fanq cannot know" in refusal(kms.schedule_key_deletion, KeyId=arn)["Message"]
