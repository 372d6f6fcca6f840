import hashlib
import uuid

import pytest

from tests.support.sqs import INVALID, bodies, refused

MIB = 2**20
ATTRIBUTE = "Message (user) attribute"
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1"


def text(value, kind="String"):
    return {"DataType": kind, "StringValue": value}


@pytest.mark.every_store
def test_a_body_comes_back_unchanged(queue):
    body = ' a\r\nb\t&quot; <x> ]]> "é" \ufffd \U0001f600 + %41 '
    sent = queue.send(body)
    [message] = queue.receive()
    assert uuid.UUID(sent["MessageId"]).version == 4
    assert (message["Body"], message["MessageId"]) == (body, sent["MessageId"])
    assert (
        message["MD5OfBody"] == sent["MD5OfMessageBody"] == hashlib.md5(body.encode()).hexdigest()
    )
    assert sent.keys() == {"MessageId", "MD5OfMessageBody", "ResponseMetadata"}


def test_empty_bodies_and_forbidden_characters_are_refused(queue):
    with refused("MissingParameter", "The request must contain the parameter MessageBody."):
        queue.send("")
    for character in "\0\x08\x1f\ufffe\uffff":
        with refused("InvalidMessageContents"):
            queue.send(f"a{character}")
    assert queue.counts() == (0, 0, 0)


@pytest.mark.every_store
def test_size_counts_the_bytes_of_the_body_and_the_attributes(queue):
    sent = queue.send("é" * (MIB // 2))
    assert sent["MD5OfMessageBody"] == hashlib.md5("é".encode() * (MIB // 2)).hexdigest()
    assert bodies(queue.receive()) == ["é" * (MIB // 2)]
    reason = "One or more parameters are invalid. Reason: Message must be shorter than {} bytes."
    with refused(INVALID, reason.format(MIB)):
        queue.send("x" * (MIB + 1))
    queue.set(MaximumMessageSize=1024)
    extras = {
        "MessageAttributes": {"k": text("v")},
        "MessageSystemAttributes": {"AWSTraceHeader": text(TRACE)},
    }
    queue.send("x" * 1016, **extras)
    with refused(INVALID, reason.format(1024)):
        queue.send("x" * 1017, **extras)


def test_attribute_digests_are_those_that_aws_gave(queue):
    binary = b"traceparent\x1e00-774062d6c37081a5a0b9b5b88e30627c-2d2482211f6489da-01"
    for attributes, digest in [
        ({"timestamp": text("1493147359900", "Number")}, "235c5c510d26fb653d073faed50ae77c"),
        ({"Hello": text("There")}, "a311262e065454b75da111d535b8dacd"),
        (
            {"Hello": text("There"), "General": text("Kenobi"), "Help.Me": text("Me")},
            "4c360f3fdafd970e05fae2f149d997f5",
        ),
        (
            {"attr1": {"DataType": "Binary", "BinaryValue": binary}},
            "8cbe4db156db8a94db8b801b7addb984",
        ),
    ]:
        assert queue.send("x", MessageAttributes=attributes)["MD5OfMessageAttributes"] == digest
        [message] = queue.receive()
        assert message["MessageAttributes"] == attributes
        assert message["MD5OfMessageAttributes"] == digest


def test_the_trace_header_comes_from_a_system_attribute_or_the_request(sqs, queue):
    sent = queue.send("x", MessageSystemAttributes={"AWSTraceHeader": text(TRACE)})
    assert sent["MD5OfMessageSystemAttributes"] == "5ae4d5d7636402d80f4eb6d213245a88"
    for names in (["SenderId"], ["AWSTraceHeader", "SenderId"]):
        with refused(INVALID):
            queue.send("x", MessageSystemAttributes=dict.fromkeys(names, text("me")))
    sqs.meta.events.register(
        "before-sign", lambda request, **_: request.headers.add_header("X-Amzn-Trace-Id", "Root=2")
    )
    queue.send("y")
    assert [m["Attributes"]["AWSTraceHeader"] for m in queue.receive()] == [TRACE, "Root=2"]


def test_attribute_names_types_and_values_are_checked(queue):
    names = ("", ".a", "a.", "a..b", "AWS.x", "amazon.x", "a!", 'a"', "a§", "a(", "a?", "a b")
    values = (
        text("v", "string"),
        text("v", "Strings"),
        text("v", "String."),
        text("\0"),
        text("v", "Binary"),
        text("v") | {"BinaryValue": b"v"},
        *(
            text(n, "Number")
            for n in ("x", "1e127", "1e-129", "1" * 39, "NaN", "1_0", "1e" + "9" * 30)
        ),
    )
    for attributes in [{name: text("v")} for name in names] + [{"a": value} for value in values]:
        with refused(INVALID):
            queue.send("x", MessageAttributes=attributes)
    for attributes, message in [
        ({"a": text("")}, f"{ATTRIBUTE} 'a' must contain a non-empty value of type 'String'."),
        ({"a" * 257: text("v")}, "Message (user) attribute name must be shorter than 256 bytes."),
        (
            {"a": text("v", "String." + "t" * 250)},
            "Message (user) attribute type must be shorter than 256 bytes.",
        ),
        (
            {f"a{n}": text("v") for n in range(11)},
            "Number of message attributes [11] exceeds the allowed maximum [10].",
        ),
    ]:
        with refused(INVALID, message):
            queue.send("x", MessageAttributes=attributes)
    good = {"attr.1øßä": text("v"), "a" * 256: text("7", "Number.java.lang.Long")}
    queue.send("x", MessageAttributes=good)
    assert queue.receive()[0]["MessageAttributes"] == good


def test_numbers_lose_their_leading_and_trailing_zeros(queue):
    numbers = {
        "007": "7",
        "1.50": "1.5",
        "100": "100",
        "-0.0100": "-0.01",
        "2.0e3": "2e3",
        "0": "0",
    }
    queue.send("x", MessageAttributes={f"n{i}": text(n, "Number") for i, n in enumerate(numbers)})
    received = queue.receive()[0]["MessageAttributes"]
    assert [value["StringValue"] for value in received.values()] == list(numbers.values())


def test_a_receive_selects_attributes_and_digests_only_those(queue):
    queue.send(
        "x", MessageAttributes={"Hello": text("There"), "General": text("K"), "Help.Me": text("Me")}
    )

    def selected(*names):
        [message] = queue.receive(VisibilityTimeout=0, MessageAttributeNames=list(names))
        return sorted(message.get("MessageAttributes", ())), message.get("MD5OfMessageAttributes")

    assert {len(selected(name)[0]) for name in ("All", "*", ".*")} == {3}
    assert selected("Hel.*")[0] == ["Hello", "Help.Me"]
    assert selected("Hello", "Hel") == (["Hello"], "a311262e065454b75da111d535b8dacd")
    assert selected() == selected("AWS.", "..foo", "hello") == ([], None)


def test_system_attributes_come_only_when_asked_for(queue, clock, protocol):
    queue.send("x")
    sent_at = round(clock.now().timestamp() * 1000)
    clock.advance(seconds=2)
    assert "Attributes" not in queue.receive_message(VisibilityTimeout=0)["Messages"][0]
    clock.advance(seconds=2)
    assert queue.receive(VisibilityTimeout=0)[0]["Attributes"] == {
        "SenderId": "000000000000",
        "SentTimestamp": str(sent_at),
        "ApproximateReceiveCount": "2",
        "ApproximateFirstReceiveTimestamp": str(sent_at + 2000),
    }
    [some] = queue.receive(VisibilityTimeout=0, AttributeNames=["SenderId", "SequenceNumber"])
    assert some["Attributes"].keys() == {"SenderId"}
    [both] = queue.receive(AttributeNames=["SenderId"], MessageSystemAttributeNames=["All"])
    assert len(both["Attributes"]) == (1 if protocol == "query" else 4)


def test_ordering_parameters_of_a_standard_queue(queue):
    assert "SequenceNumber" not in queue.send("x", "tenant-1")
    assert queue.receive()[0]["Attributes"]["MessageGroupId"] == "tenant-1"
    with refused(INVALID):
        queue.send("x", MessageDeduplicationId="1")
    for group in ("", "a b", "g" * 129):
        reason = "MessageGroupId can only include alphanumeric and punctuation characters."
        expected = f"Value {group} for parameter MessageGroupId is invalid. Reason: {reason}"
        with refused(INVALID, f"{expected} 1 to 128 in length."):
            queue.send("x", MessageGroupId=group)
    for delay in (-1, 901):
        reason = "DelaySeconds must be >= 0 and <= 900."
        with refused(
            INVALID, f"Value {delay} for parameter DelaySeconds is invalid. Reason: {reason}"
        ):
            queue.send("x", DelaySeconds=delay)


def entries(*texts):
    return [{"Id": str(n), "MessageBody": body} for n, body in enumerate(texts)]


@pytest.mark.every_store
def test_one_bad_entry_fails_alone(make):
    queue = make(MaximumMessageSize=1024)
    reply = queue.send_message_batch(Entries=entries("a", "\0", "x" * 1025, "b"))
    assert [entry["Id"] for entry in reply["Successful"]] == ["0", "3"]
    assert [(entry["Id"], entry["Code"], entry["SenderFault"]) for entry in reply["Failed"]] == [
        ("1", "InvalidMessageContents", True),
        ("2", INVALID, True),
    ]
    assert reply["Failed"][1]["Message"] == (
        "One or more parameters cannot be validated. "
        "Reason: Message must be shorter than 1024 bytes."
    )
    assert bodies(queue.receive()) == ["a", "b"]
    assert "Successful" not in queue.send_message_batch(Entries=entries("\0"))


def test_some_faults_fail_the_whole_batch(queue):
    bad_id = (
        "A batch entry id can only contain alphanumeric characters, hyphens and underscores. "
        "It can be at most 80 letters long."
    )
    for batch, code, message in [
        ([], "EmptyBatchRequest", None),
        (
            entries(*"x" * 11),
            "TooManyEntriesInBatchRequest",
            "Maximum number of entries per request are 10. You have sent 11.",
        ),
        (entries("x") * 2, "BatchEntryIdsNotDistinct", "Id 0 repeated."),
        *(
            ([{"Id": id, "MessageBody": "x"}], "InvalidBatchEntryId", bad_id)
            for id in ("", "a.b", "i" * 81)
        ),
        (
            entries("x" * MIB, "y"),
            "BatchRequestTooLong",
            f"Batch requests cannot be longer than {MIB} bytes. You have sent {MIB + 1} bytes.",
        ),
    ]:
        with refused(f"AWS.SimpleQueueService.{code}", message):
            queue.send_message_batch(Entries=batch)
    assert queue.counts() == (0, 0, 0)


@pytest.mark.parametrize("lists", [{"StringListValues": ["a"]}, {"BinaryListValues": [b"a"]}])
def test_an_attribute_with_list_values_is_refused(queue, lists):
    code = "AWS.SimpleQueueService.UnsupportedOperation"
    message = "Message attribute list values in SendMessage operation are not supported."
    with refused(code, message):
        queue.send("a", MessageAttributes={"a": text("a") | lists})
    with refused(code, message):
        queue.send("a", MessageSystemAttributes={"AWSTraceHeader": text(TRACE) | lists})
    entry = {"Id": "1", "MessageBody": "a", "MessageAttributes": {"a": text("a") | lists}}
    [failed] = queue.send_message_batch(Entries=[entry])["Failed"]
    assert (failed["Code"], failed["Message"]) == (code, message)
    assert queue.receive() == []


@pytest.mark.every_store
def test_empty_list_values_are_taken_and_not_returned(queue):
    empty = {"StringListValues": [], "BinaryListValues": []}
    queue.send("a", MessageAttributes={"a": text("a") | empty})
    [message] = queue.receive(MessageAttributeNames=["All"])
    assert message["MessageAttributes"] == {"a": text("a")}
