import hashlib
import json
import re
from urllib.parse import urlencode

import pytest
from botocore.config import Config

from tests.topics.support import Wiring, fetch, invalid, refusal, text

ATTRIBUTES = {
    "price": text("99.12", "Number"),
    "tags": text('["a", 1]', "String.Array"),
    "blob": {"DataType": "Binary.png", "BinaryValue": b"\0\xff"},
}


@pytest.fixture
def unchecked(broker):
    """A client that lets the server find the faults."""
    return broker.client("sns", config=Config(parameter_validation=False))


def test_an_envelope_has_the_fields_of_aws_in_their_order(broker, wiring, topic):
    queue = wiring.subscriber(topic, raw=False)

    message_id = wiring.publish(topic, 'a "b"\n', Subject="Hi", MessageAttributes=ATTRIBUTES)
    wiring.publish(topic)

    full, bare = queue.drain()
    envelope = json.loads(full["Body"])
    assert list(envelope) == [
        *("Type", "MessageId", "TopicArn", "Subject", "Message", "Timestamp", "SignatureVersion"),
        *("Signature", "SigningCertURL", "UnsubscribeURL", "MessageAttributes"),
    ]
    assert list(envelope.values())[:5] == ["Notification", message_id, topic, "Hi", 'a "b"\n']
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", envelope["Timestamp"])
    assert re.search(r"/SimpleNotificationService-[0-9a-f]{32}\.pem$", envelope["SigningCertURL"])
    unsubscribe = f"{broker.url}/?Action=Unsubscribe&SubscriptionArn={queue.subscription}"
    assert envelope["UnsubscribeURL"] == unsubscribe
    assert envelope["MessageAttributes"] == {
        "price": {"Type": "Number", "Value": "99.12"},
        "tags": {"Type": "String.Array", "Value": '["a", 1]'},
        "blob": {"Type": "Binary.png", "Value": "AP8="},
    }
    assert full["MessageId"] != message_id
    assert "MessageAttributes" not in full
    assert envelope.keys() - json.loads(bare["Body"]).keys() == {"Subject", "MessageAttributes"}


def test_each_copy_has_its_own_id_and_a_true_digest(wiring, topic):
    queues = [wiring.subscriber(topic, f"q{n}", raw=n < 2) for n in range(4)]

    wiring.publish(topic, "żółć 🎉", MessageAttributes=ATTRIBUTES)

    messages = [message for queue in queues for message in queue.drain()]
    assert len({message["MessageId"] for message in messages}) == 4
    for message in messages:
        assert message["MD5OfBody"] == hashlib.md5(message["Body"].encode()).hexdigest()
    assert messages[0]["MessageAttributes"] == ATTRIBUTES


def test_a_topic_can_be_named_as_the_target(wiring, topic, sns):
    queue = wiring.subscriber(topic)

    sns.publish(TargetArn=topic, Message="hello")

    assert queue.bodies() == ["hello"]
    device = "arn:aws:sns:us-east-1:000000000000:endpoint/APNS/app/1"
    assert refusal(sns.publish, TargetArn=device, Message="x") == invalid(
        "TargetArn Reason: No endpoint found for the target arn specified"
    )
    assert refusal(sns.publish, Message="x")[0] == "InvalidParameter"
    assert refusal(sns.publish, PhoneNumber="none", Message="x")[0] == "InvalidParameter"


def test_size_counts_bytes_of_message_and_attributes_and_the_limit_passes(wiring):
    for topic, limit in (
        (wiring.topic(), 262_144),
        (wiring.topic("s", MaximumMessageSize="1024"), 1024),
    ):
        attributes = {"k": text("é")}  # 1 + 6 + 2 bytes
        body = "é" + "x" * (limit - 11)

        wiring.publish(topic, body, MessageAttributes=attributes)

        assert refusal(
            wiring.publish, topic=topic, message=body + "x", MessageAttributes=attributes
        ) == (invalid("Message too long"))


def test_a_mebibyte_passes_once_the_topic_allows_it(wiring):
    topic = wiring.topic(MaximumMessageSize="1048576")
    queue = wiring.subscriber(topic)

    wiring.publish(topic, "x" * 2**20)

    assert queue.bodies() == ["x" * 2**20]


def test_bad_messages_get_the_texts_of_aws(sns, topic):
    def refused(message="x", **parameters):
        return refusal(sns.publish, TopicArn=topic, Message=message, **parameters)

    assert refused("") == invalid("Empty message")
    for subject in "", "two\nlines", "x" * 101:
        assert refused(Subject=subject) == invalid("Subject")
    for body in "{", "[]", '{"a":' * 5000:
        assert refused(body, MessageStructure="json") == invalid(
            "Message Structure - JSON message body failed to parse"
        )
    for body in '{"sqs": "x"}', '{"default": {}}':
        assert refused(body, MessageStructure="json") == invalid(
            "Message Structure - No default entry in JSON message body"
        )
    assert refused(MessageDeduplicationId="d") == invalid(
        "MessageDeduplicationId Reason: The request includes MessageDeduplicationId parameter that "
        "is not valid for this topic type"
    )
    assert (
        refused(MessageGroupId="a b")[0] == refused(MessageStructure="xml")[0] == "InvalidParameter"
    )


def test_bad_attributes_get_the_texts_of_aws(unchecked, topic):
    def refused(name, value):
        return refusal(
            unchecked.publish, TopicArn=topic, Message="x", MessageAttributes={name: value}
        )

    empty = "must contain non-empty message attribute value for message attribute type 'String'."
    bad_type = (
        "has an invalid message attribute type, the set of supported type prefixes is Binary, "
        "Number, and String."
    )
    for value, fault in [
        (text(""), empty),
        ({"DataType": "String"}, empty),
        (text("x", "Binary"), "with type 'Binary' must use field 'Binary'."),
        (
            {"DataType": "Number", "BinaryValue": b"1"},
            "with type 'Number' must use field 'String'.",
        ),
        *((text("x", data_type), bad_type) for data_type in ("Text", "String.", "Stringx")),
    ]:
        assert refused("a", value) == (
            "ParameterValueInvalid",
            f"The message attribute 'a' {fault}",
        )
    for name, message in {
        "a" * 257: "Length of message attribute name must be less than 256 bytes.",
        "a^": "Invalid non-alphanumeric character '#x5E' was found in the message attribute name. "
        "Can only include alphanumeric characters, hyphens, underscores, or dots.",
        ".a": "Invalid message attribute name starting with character '.' was found.",
        "a.": "Invalid message attribute name ending with character '.' was found.",
        "a..b": "Message attribute name can not have successive '.' character.",
    }.items():
        assert refused(name, text("x")) == ("ParameterValueInvalid", message)
    assert refused("a", text("many", "Number"))[0] == "ParameterValueInvalid"
    assert refused("a", {"StringValue": "x"}) == (
        "ValidationError",
        "1 validation error detected: Value null at 'messageAttributes.a.member.dataType' failed "
        "to satisfy constraint: Member must not be null",
    )


def test_a_json_structure_gives_each_protocol_its_text_and_no_attributes(wiring, topic, receiver):
    raw, enveloped = wiring.subscriber(topic), wiring.subscriber(topic, "enveloped", raw=False)
    wiring.webhook(topic, receiver)
    structure = '{"default": "x", "default": "all", "sqs": "queues", "http": 7, "other": "y"}'

    wiring.publish(topic, structure, MessageStructure="json", MessageAttributes=ATTRIBUTES)

    [message], [envelope] = raw.drain(), enveloped.envelopes()
    assert (message["Body"], envelope["Message"]) == ("queues", "queues")
    assert receiver.take().json["Message"] == "all"
    assert "MessageAttributes" not in message | envelope


def test_a_group_and_a_trace_header_reach_the_queue_but_not_the_envelope(broker, wiring, topic):
    queue = wiring.subscriber(topic, raw=False)
    form = {"Action": "Publish", "TopicArn": topic, "Message": "x", "MessageGroupId": "tenant-7"}
    trace = "Root=1-5759e988-bd862e3fe1be46a994272793"

    assert fetch(broker.url, urlencode(form).encode(), {"X-Amzn-Trace-Id": trace})[0] == 200

    [message] = queue.drain()
    assert message["Attributes"]["MessageGroupId"] == "tenant-7"
    assert message["Attributes"]["AWSTraceHeader"] == trace
    assert "tenant-7" not in message["Body"]


def test_a_queue_delays_what_a_topic_sends_it(wiring, topic, clock):
    queue = wiring.subscriber(topic)
    queue.set(DelaySeconds="60")

    wiring.publish(topic)

    assert queue.drain() == []
    clock.advance(seconds=60)
    assert queue.bodies() == ["hello"]


def test_filters_of_both_scopes_pick_their_messages(wiring, topic):
    large = wiring.subscriber(topic, "large", FilterPolicy={"price": [{"numeric": [">", 50]}]})
    unpriced = wiring.subscriber(topic, "unpriced", FilterPolicy={"price": [{"exists": False}]})
    polish = wiring.subscriber(
        topic, "polish", FilterPolicy={"to": {"country": ["PL"]}}, FilterPolicyScope="MessageBody"
    )
    to_poland = '{"to": [{"country": "PL"}]}'

    wiring.publish(topic, to_poland, MessageAttributes={"price": text("7", "Number")})
    wiring.publish(topic, "priced", MessageAttributes=ATTRIBUTES)
    wiring.publish(topic, "other", MessageAttributes={"kind": text("a")})
    wiring.publish(topic, "bare")

    assert (large.bodies(), unpriced.bodies(), polish.bodies()) == (
        ["priced"],
        ["other"],
        [to_poland],
    )


def test_a_batch_is_delivered_whole(wiring, topic, sns):
    queue = wiring.subscriber(topic, raw=False)
    entries = [{"Id": f"e-{n}", "Message": str(n), "Subject": "s"} for n in range(10)]

    reply = sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)

    assert reply["Failed"] == []
    assert reply["Successful"] == [
        {"Id": f"e-{each['Message']}", "MessageId": each["MessageId"]} for each in queue.envelopes()
    ]
    assert len(reply["Successful"]) == 10


def test_any_fault_refuses_a_whole_batch(wiring, topic, unchecked):
    queue = wiring.subscriber(topic)

    def refused(*entries):
        entries = [{"Id": str(n), "Message": "x"} | entry for n, entry in enumerate(entries)]
        return refusal(unchecked.publish_batch, TopicArn=topic, PublishBatchRequestEntries=entries)

    bad_id = "The Id of a batch entry in the batch request"
    assert refused()[0] == "EmptyBatchRequest"
    assert refused(*[{}] * 11) == (
        "TooManyEntriesInBatchRequest",
        "The batch request contains more entries than permissible.",
    )
    assert refused({}, {"Id": "0"}) == (
        "BatchEntryIdsNotDistinct",
        "Two or more batch entries in the request have the same Id.",
    )
    assert refused({"Id": "a.b"}) == (
        "InvalidBatchEntryId",
        f"{bad_id} contains an impermissible character: a.b",
    )
    assert refused({"Id": "a" * 81}) == ("InvalidBatchEntryId", f"{bad_id} is too long: {'a' * 81}")
    assert refused({}, {"Message": "x" * 262_144}) == (
        "BatchRequestTooLong",
        "The length of all the messages put together is more than the limit.",
    )
    assert refused({}, {"Message": "{}", "MessageStructure": "json"})[0] == "InvalidParameter"
    _, untyped = refused({}, {"MessageAttributes": {"a": {"StringValue": "x"}}})
    assert "'publishBatchRequestEntries.2.member.messageAttributes.a.member.dataType'" in untyped
    assert queue.drain() == []


def test_envelopes_for_queues_go_unsigned_when_the_setting_says_so(start_broker, receiver):
    wiring = Wiring(start_broker(sign_queue_envelopes=False))
    topic = wiring.topic()
    queue = wiring.subscriber(topic, raw=False)
    wiring.webhook(topic, receiver)

    wiring.publish(topic)

    signed, [unsigned] = receiver.take().json, queue.envelopes()
    assert signed.keys() - unsigned.keys() == {"SignatureVersion", "Signature", "SigningCertURL"}


def test_a_remembered_selection_is_the_one_that_the_filters_would_make(wiring, topic):
    filters = {"number": {"a": [1]}, "text": {"a": ["1"]}, "dotted": {"a.b": ["1"]}}
    queues = {name: wiring.subscriber(topic, name, FilterPolicy=f) for name, f in filters.items()}
    samples = {
        "number": {"a": text("1", "Number")},
        "text": {"a": text("1"), "unread": text("x")},
        "dotted": {"a.b": text("1")},
        "none": {"a.b": text("2")},
    }

    for body, attributes in [*samples.items()] * 2:
        wiring.publish(topic, body, MessageAttributes=attributes)

    assert {name: queue.bodies() for name, queue in queues.items()} == {n: [n, n] for n in filters}
