from urllib.parse import urlencode
from xml.etree import ElementTree

from tests.topics.support import fetch

ODD = [
    *("", " ", "\0", "\uffff", "é" * 3000, "-1", "1e999", "null", "[]", "{}", "[" * 3000, "<&"),
    *("arn:::::", "arn:aws:sns:us-east-1::", "arn:aws:sqs:\0:000000000000:q", "http://[::"),
    '{"a": "\\ud800"}',
    '{"PointType": "Timestamp", "StartingPoint": "0001-01-01T00:00:00+23:00"}',
    '{"PointType": "Timestamp", "StartingPoint": "9999-12-31T23:59:59-23:00"}',
    '{"MessageRetentionPeriod": 1e400}',
]
TOPIC_ATTRIBUTES = (
    *("Policy", "DeliveryPolicy", "DisplayName", "KmsMasterKeyId", "ArchivePolicy"),
    *("MaximumMessageSize", "SQSFailureFeedbackRoleArn"),
)
SUBSCRIPTION_ATTRIBUTES = (
    *("FilterPolicy", "RedrivePolicy", "DeliveryPolicy", "ReplayPolicy", "SubscriptionRoleArn"),
)


def test_an_odd_value_in_any_parameter_gets_well_formed_xml_and_no_500(broker, wiring, topic):
    fifo = wiring.topic("a.fifo", ArchivePolicy={"MessageRetentionPeriod": 1})
    subscription = {"SubscriptionArn": wiring.subscriber(fifo).subscription}
    on_topic, attribute = {"TopicArn": topic}, "MessageAttributes.entry.1"
    wiring.subscriber(topic, "raw", FilterPolicy={"a": [{"numeric": [">", 0]}]})
    requests = [
        ("CreateTopic", {"Name": "n", "Tags.member.1.Key": "k", "Tags.member.1.Value": "v"}),
        ("Publish", {"PhoneNumber": "+15551234567", "Message": "m"}),
        ("Publish", {"TargetArn": topic, "Message": "m", "Subject": "s", "MessageGroupId": "g"}),
        ("Publish", on_topic | {"Message": '{"default": "m"}', "MessageStructure": "json"}),
        (
            "Publish",
            on_topic
            | {"Message": "m", f"{attribute}.Name": "a", f"{attribute}.Value.DataType": "Number"}
            | {f"{attribute}.Value.StringValue": "1"},
        ),
        *(
            ("Subscribe", {"TopicArn": wiring.topic("b"), "Protocol": protocol, "Endpoint": "x"})
            for protocol in ("sqs", "lambda", "sms", "email")
        ),
        ("ConfirmSubscription", on_topic | {"Token": "ab" * 96}),
        ("ListSubscriptionsByTopic", on_topic | {"NextToken": ""}),
        (
            "AddPermission",
            on_topic
            | {"Label": "l", "AWSAccountId.member.1": "1" * 12}
            | {"ActionName.member.1": "Publish"},
        ),
        ("RemovePermission", on_topic | {"Label": "l"}),
        ("PutDataProtectionPolicy", {"ResourceArn": topic, "DataProtectionPolicy": ""}),
        ("Unsubscribe", {"SubscriptionArn": topic}),
    ]
    forms = [
        {"Action": action, **parameters, name: value}
        for action, parameters in requests
        for name in parameters
        for value in ODD
    ]
    for action, target, names in (
        ("SetSubscriptionAttributes", subscription, SUBSCRIPTION_ATTRIBUTES),
        ("SetTopicAttributes", {"TopicArn": fifo}, TOPIC_ATTRIBUTES),
    ):
        for name, value in [(name, value) for name in names for value in ODD]:
            forms.append(
                {"Action": action, **target, "AttributeName": name, "AttributeValue": value}
            )
            forms.append({"Action": action.replace("Set", "Get"), **target})

    for form in forms:
        status, body = fetch(broker.url, urlencode(form | {"Version": "2010-03-31"}).encode())
        assert status in (200, 400, 403, 404), form
        ElementTree.fromstring(body)
