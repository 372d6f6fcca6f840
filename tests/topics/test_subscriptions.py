import json
import re

from tests.topics.support import Wiring, fetch, invalid, refusal, text

QUEUE = "arn:aws:sqs:us-east-1:000000000000:billing"
GONE = ("NotFound", "Subscription does not exist")


def listed(sns, topic):
    return sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]


def test_a_queue_of_the_same_account_is_confirmed_at_once_even_if_missing(wiring, topic):
    arn = wiring.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=QUEUE)["SubscriptionArn"]

    assert re.fullmatch(rf"{topic}:[0-9a-f-]{{36}}", arn)
    assert wiring.attributes(arn) == {
        "SubscriptionArn": arn,
        "TopicArn": topic,
        "Owner": "000000000000",
        "Protocol": "sqs",
        "Endpoint": QUEUE,
        "SubscriptionPrincipal": "arn:aws:iam::000000000000:root",
        "PendingConfirmation": "false",
        "ConfirmationWasAuthenticated": "true",
        "RawMessageDelivery": "false",
    }


def test_subscribing_again_gives_the_same_arn_unless_attributes_differ(wiring, topic):
    first = wiring.subscribe(
        topic, "sqs", QUEUE, RawMessageDelivery="True", FilterPolicy={"a": [1]}
    )

    for same in {}, {"RawMessageDelivery": "true"}, {"FilterPolicy": '{ "a": [1] }'}:
        assert wiring.subscribe(topic, "sqs", QUEUE, **same) == first
    for other in {"RawMessageDelivery": "false"}, {"FilterPolicyScope": "MessageBody"}:
        assert refusal(wiring.subscribe, topic=topic, protocol="sqs", endpoint=QUEUE, **other) == (
            invalid("Attributes Reason: Subscription already exists with different attributes")
        )
    assert wiring.attributes(first)["RawMessageDelivery"] == "true"


def test_bad_endpoints_get_the_texts_of_aws(wiring, topic):
    def refused(protocol, endpoint):
        return refusal(wiring.subscribe, topic=topic, protocol=protocol, endpoint=endpoint)

    assert refused("pigeon", "x") == invalid(
        "Amazon SNS does not support this protocol string: pigeon"
    )
    for endpoint in "http://localhost/000000000000/billing", "", f"{QUEUE}:x":
        assert refused("sqs", endpoint) == invalid("SQS endpoint ARN")
    assert refused("sqs", f"{QUEUE}.fifo") == invalid(
        "Invalid parameter: Endpoint Reason: FIFO SQS Queues can not be subscribed to standard "
        "SNS topics"
    )
    assert refused("https", "http://localhost") == invalid(
        "Endpoint must match the specified protocol"
    )
    for url in "http://", "http://[", "http://localhost:99999", "http://a b", "http://a\r\nb":
        assert refused("http", url)[0] == "InvalidParameter"
    assert refused("http", "http://ada:back\\slash@localhost")[0] == "InvalidParameter"
    for number in "NAA+15551234567", "+15--551234567", "/+15551234567", "+15551234567.":
        assert refused("sms", number) == ("InvalidParameter", f"Invalid SMS endpoint: {number}")
    assert refused("email", "nobody") == invalid("Email address")
    assert refused("lambda", QUEUE) == invalid("Lambda endpoint ARN")
    assert "not supported" in refused("firehose", "arn:aws:firehose:::x")[1]
    assert listed(wiring.sns, topic) == []


def test_bad_attributes_get_the_texts_of_aws_from_both_actions(wiring, topic):
    arn = wiring.subscribe(topic, "sqs", QUEUE)
    for name, value, opening in [
        (
            "RawMessageDelivery",
            "x",
            "RawMessageDelivery: Invalid value [x]. Must be true or false.",
        ),
        (
            "FilterPolicyScope",
            "x",
            "FilterPolicyScope: Invalid value [x]. Please use either MessageBody or "
            "MessageAttributes",
        ),
        ("FilterPolicy", "{", "FilterPolicy: failed to parse JSON."),
        ("FilterPolicy", {"a": []}, "FilterPolicy: Empty arrays are not allowed"),
        (
            "FilterPolicy",
            {"a": {"b": [1]}},
            "Filter policy scope MessageAttributes does not support nested filter policy",
        ),
        ("RedrivePolicy", "{", "RedrivePolicy: failed to parse JSON."),
        (
            "RedrivePolicy",
            {"deadLetterTargetArn": "x"},
            "RedrivePolicy: deadLetterTargetArn is an invalid arn",
        ),
        (
            "RedrivePolicy",
            {"deadLetterTargetArn": QUEUE.replace("us-east-1", "eu-west-1")},
            "RedrivePolicy: deadLetterTargetArn must be in the account and region",
        ),
        ("ReplayPolicy", {"PointType": "Timestamp"}, "ReplayPolicy: the topic has no Archive"),
        ("Colour", "red", "AttributeName"),
    ]:
        _, message = refusal(wiring.set, arn=arn, name=name, value=value)
        assert message.startswith(f"Invalid parameter: {opening}")
        new = {"topic": topic, "protocol": "sqs", "endpoint": f"{QUEUE}2", name: value}
        _, message = refusal(wiring.subscribe, **new)
        assert message.startswith(f"Invalid parameter: Attributes Reason: {opening}")


def test_the_filter_scope_is_remembered_but_listed_only_with_a_policy(wiring, topic):
    arn = wiring.subscribe(topic, "sqs", QUEUE, FilterPolicyScope="MessageBody")
    bare = wiring.attributes(arn)
    assert "FilterPolicyScope" not in bare

    for removal in "", "{}":
        wiring.set(arn, "FilterPolicy", '{ "a": {"b": [ "c d" ]} }')
        assert wiring.attributes(arn) == bare | {
            "FilterPolicy": '{"a":{"b":["c d"]}}',
            "FilterPolicyScope": "MessageBody",
        }
        narrowed = refusal(wiring.set, arn=arn, name="FilterPolicyScope", value="MessageAttributes")
        assert "does not support nested" in narrowed[1]
        wiring.set(arn, "FilterPolicy", removal)
        assert wiring.attributes(arn) == bare


def test_a_redrive_policy_reads_back_verbatim(wiring, topic):
    policy = f'{{ "deadLetterTargetArn" : "{QUEUE}-dead" }}'
    arn = wiring.subscribe(topic, "sqs", QUEUE, RedrivePolicy=policy)
    assert wiring.attributes(arn)["RedrivePolicy"] == policy

    wiring.set(arn, "RedrivePolicy", "")

    assert "RedrivePolicy" not in wiring.attributes(arn)


def test_a_change_takes_effect_on_the_very_next_publish(wiring, topic):
    wiring.publish(topic, "before")
    queue = wiring.subscriber(topic)
    wiring.publish(topic, "subscribed")
    wiring.set(queue.subscription, "FilterPolicy", {"kind": ["a"]})
    wiring.publish(topic, "filtered")
    wiring.publish(topic, "matching", MessageAttributes={"kind": text("a")})
    wiring.sns.unsubscribe(SubscriptionArn=queue.subscription)
    wiring.publish(topic, "after", MessageAttributes={"kind": text("a")})

    assert queue.bodies() == ["subscribed", "matching"]


def test_unsubscribing_can_be_repeated_and_checks_its_arn(broker, wiring, topic, sns):
    arn = wiring.subscribe(topic, "sqs", QUEUE)

    sns.unsubscribe(SubscriptionArn=arn)
    sns.unsubscribe(SubscriptionArn=arn)

    assert refusal(wiring.attributes, subscription=arn) == GONE
    assert refusal(sns.unsubscribe, SubscriptionArn=f"{topic}:x") == invalid("SubscriptionId")
    assert refusal(sns.unsubscribe, SubscriptionArn="a:b") == invalid(
        "SubscriptionArn Reason: An ARN must have at least 6 elements, not 2"
    )
    status, body = fetch(f"{broker.url}/?Action=Unsubscribe")
    assert status == 400
    assert "Invalid parameter: SubscriptionArn Reason: no value for required parameter" in body


def test_subscriptions_are_listed_in_pages_of_100(broker, wiring, topic, sns):
    arns = sorted(wiring.subscribe(topic, "sqs", f"{QUEUE}{n}") for n in range(101))

    for action, scope in (
        ("list_subscriptions", {}),
        ("list_subscriptions_by_topic", {"TopicArn": topic}),
    ):
        pages = [page["Subscriptions"] for page in sns.get_paginator(action).paginate(**scope)]
        assert [[each["SubscriptionArn"] for each in page] for page in pages] == [
            arns[:100],
            arns[100:],
        ]
    assert broker.client("sns", region="eu-west-1").list_subscriptions()["Subscriptions"] == []
    too_many = refusal(wiring.set, arn=topic, name="MaximumMessageSize", value="262145")
    assert "at most 100 subscriptions" in too_many[1]


def test_large_messages_and_webhooks_exclude_each_other(wiring, topic):
    large = wiring.topic("large", MaximumMessageSize="262145")
    wiring.subscribe(topic, "sms", "+15551234567")

    refusals = [
        refusal(wiring.subscribe, topic=large, protocol="email", endpoint="a@example.com"),
        refusal(wiring.set, arn=topic, name="MaximumMessageSize", value="262145"),
    ]

    assert all("all of them SQS or Lambda" in message for _, message in refusals)


def test_a_queue_of_another_account_must_confirm(broker, wiring, topic):
    partner = Wiring(broker, account="111111111111")
    queue = partner.queue("theirs", topic)

    reply = wiring.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue.arn)
    wiring.publish(topic, "too early")

    assert reply["SubscriptionArn"] == "pending confirmation"
    assert listed(wiring.sns, topic)[0]["SubscriptionArn"] == "PendingConfirmation"
    [request] = queue.envelopes()
    assert request["Type"] == "SubscriptionConfirmation"
    arn = partner.sns.confirm_subscription(TopicArn=topic, Token=request["Token"])[
        "SubscriptionArn"
    ]
    wiring.publish(topic, "agreed")
    assert [each["Message"] for each in queue.envelopes()] == ["agreed"]
    partner.sns.unsubscribe(SubscriptionArn=arn)
    assert listed(wiring.sns, topic) == []


def test_a_topic_policy_can_admit_one_protocol_of_another_account(broker, wiring, topic):
    statement = {
        "Effect": "Allow",
        "Principal": {"AWS": "111111111111"},
        "Action": "sns:Subscribe",
        "Resource": topic,
        "Condition": {"StringEquals": {"sns:Protocol": "sqs"}},
    }
    wiring.set(topic, "Policy", json.dumps({"Statement": [statement]}))
    partner = Wiring(broker, account="111111111111")

    queue = partner.subscriber(topic)
    wiring.publish(topic)

    assert queue.bodies() == ["hello"]
    assert partner.sns.list_subscriptions()["Subscriptions"][0]["Owner"] == "111111111111"
    assert wiring.sns.list_subscriptions()["Subscriptions"] == []
    texting = refusal(partner.subscribe, topic=topic, protocol="sms", endpoint="+15551234567")
    meddling = refusal(wiring.set, arn=queue.subscription, name="FilterPolicy", value="{}")
    assert texting[0] == meddling[0] == "AuthorizationError"


def test_a_queue_of_another_region_gets_its_messages(broker, wiring, topic):
    queue = Wiring(broker, region="eu-west-1").queue("far", topic)
    wiring.subscribe(topic, "sqs", queue.arn, RawMessageDelivery=True)

    wiring.publish(topic)

    assert queue.bodies() == ["hello"]


def test_the_quotas_of_filters_and_fifo_subscriptions_hold(start_broker):
    wiring = Wiring(
        start_broker(
            max_filter_policies=1, max_filter_policies_per_account=2, max_fifo_subscriptions=1
        )
    )
    a, b, c, fifo = (wiring.topic(name) for name in ("a", "b", "c", "d.fifo"))
    filtered = {"protocol": "sqs", "FilterPolicy": {"k": [1]}}
    first = wiring.subscribe(a, endpoint=QUEUE, **filtered)
    wiring.subscribe(b, endpoint=QUEUE, **filtered)
    wiring.subscribe(fifo, "sqs", QUEUE)

    for topic, owner in (a, "topic"), (c, "account"):
        code, message = refusal(wiring.subscribe, topic=topic, endpoint=f"{QUEUE}2", **filtered)
        assert (code, message.split()[1]) == ("FilterPolicyLimitExceeded", owner)
    second = refusal(wiring.subscribe, topic=fifo, protocol="sqs", endpoint=f"{QUEUE}2")
    assert second[0] == "SubscriptionLimitExceeded"
    wiring.set(first, "FilterPolicy", {"k": [2]})
    wiring.set(first, "FilterPolicy", "")
    wiring.subscribe(c, endpoint=QUEUE, **filtered)
