import json
import uuid

import pytest

from tests.broker.http.raw import JSON, http, sqs_json

SERIALIZATION = "com.amazon.coral.service#SerializationException"


async def test_an_action_with_no_output_answers_with_an_empty_json_body(served):
    reply = await served.ask(sqs_json("PurgeQueue", {"QueueUrl": "q"}))
    assert (reply.status, reply.body, reply.headers["content-length"]) == (200, b"", "0")
    assert reply.headers["content-type"] == "application/x-amz-json-1.0"
    assert uuid.UUID(reply.headers["x-amzn-requestid"]).version == 4


async def test_empty_results_leave_their_key_out(served):
    assert await served.sqs("ReceiveMessage", QueueUrl="q") == {}
    assert await served.sqs("ListQueueTags", QueueUrl="q") == {}
    assert await served.sqs("ListQueues", QueueNamePrefix="none") == {}


async def test_an_error_names_its_shape_and_repeats_the_query_code(served):
    reply = await served.ask(sqs_json("GetQueueUrl", {"QueueName": "absent"}))
    assert reply.status == 400
    assert reply.body == (
        b'{"__type":"com.amazonaws.sqs#QueueDoesNotExist",'
        b'"message":"The specified queue does not exist."}'
    )
    assert reply.headers["x-amzn-query-error"] == "AWS.SimpleQueueService.NonExistentQueue;Sender"
    assert reply.headers["date"].endswith(" GMT")


async def test_a_missing_member_is_a_generic_error(served):
    reply = await served.ask(sqs_json("GetQueueUrl", {"QueueName": None}))
    assert reply.json["__type"] == "com.amazon.coral.service#MissingRequiredParameterException"
    assert reply.headers["x-amzn-query-error"] == "MissingParameter;Sender"


async def test_unknown_members_nulls_and_whole_floats_are_accepted(served):
    for body in "ab":
        await served.sqs("SendMessage", QueueUrl="q", MessageBody=body, DelaySeconds=None, Odd=[1])
    received = await served.sqs(
        "ReceiveMessage", QueueUrl="q", MaxNumberOfMessages=5.0, AttributeNames=None
    )
    assert [message["Body"] for message in received["Messages"]] == ["a", "b"]


async def test_a_string_for_an_integer_is_a_serialization_error(served):
    reply = await served.ask(sqs_json("ReceiveMessage", {"MaxNumberOfMessages": "5"}))
    assert reply.status == 400
    assert reply.json == {
        "__type": SERIALIZATION,
        "Message": "STRING_VALUE cannot be converted to Integer",
    }
    assert reply.headers["x-amzn-query-error"] == "MalformedInput;Sender"


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b'{"MessageBody": 5}',
        b'{"MessageBody": "\xff"}',
        b'{"DelaySeconds": 1.5}',
        b'{"DelaySeconds": true}',
        b'{"DelaySeconds": 1e999}',
        b'{"DelaySeconds": ' + b"9" * 5000 + b"}",
        b'{"MessageAttributes": {"a": {"BinaryValue": "*"}}}',
        b'{"MessageBody": ' + b"[" * 9000 + b"]" * 9000 + b"}",
    ],
    ids=lambda body: repr(body[:40]),
)
async def test_a_malformed_body_is_a_serialization_error(served, body):
    reply = await served.ask(sqs_json("SendMessage", body))
    assert (reply.status, reply.json["__type"]) == (400, SERIALIZATION)


@pytest.mark.parametrize("target", ["AmazonSQS.Fly", "Nothing.Fly", "AmazonSQS.\xff"])
async def test_an_unknown_operation_is_an_invalid_action(served, target):
    reply = await served.ask(http(b"{}", {**JSON, "X-Amz-Target": target}))
    assert (reply.status, reply.headers["x-amzn-query-error"]) == (400, "InvalidAction;Sender")


@pytest.mark.parametrize("content_type", [None, "application/x-amz-json-1.1"])
async def test_the_wrong_content_type_is_an_unknown_operation(served, content_type):
    reply = await served.ask(sqs_json("ListQueues", headers={"Content-Type": content_type}))
    assert (reply.status, reply.body.strip()) == (404, b"<UnknownOperationException/>")


async def test_header_names_may_have_any_case_and_the_content_type_a_charset(served):
    headers = {
        "content-TYPE": "application/x-amz-json-1.0; charset=utf-8",
        "x-amz-target": "AmazonSQS.ListQueues",
    }
    assert len((await served.ask(http(b"{}", headers))).json["QueueUrls"]) == 1


async def test_a_request_may_go_to_the_queues_url(served):
    await served.ask(sqs_json("SendMessage", {"MessageBody": "hi"}, path="/000000000000/q"))
    assert (await served.sqs("ReceiveMessage", QueueUrl="q"))["Messages"][0]["Body"] == "hi"


async def test_the_trace_header_reaches_the_message(served):
    trace = "Root=1-5759e988-bd862e3fe1be46a994272793"
    send = {"QueueUrl": "q", "MessageBody": "hi"}
    await served.ask(sqs_json("SendMessage", send, {"X-Amzn-Trace-Id": trace}))
    received = await served.sqs("ReceiveMessage", QueueUrl="q", AttributeNames=["All"])
    assert received["Messages"][0]["Attributes"]["AWSTraceHeader"] == trace


async def test_the_largest_message_is_accepted_with_every_character_escaped(served):
    body = b'{"QueueUrl": "q", "MessageBody": "' + b"\\u003c" * 2**20 + b'"}'
    assert (await served.ask(sqs_json("SendMessage", body))).status == 200


async def test_commas_within_a_message_do_not_count_as_values(served):
    body = json.dumps([{"a\\": 'b"'}] * 30_000)
    await served.sqs("SendMessage", QueueUrl="q", MessageBody=body)
    assert (await served.sqs("ReceiveMessage", QueueUrl="q"))["Messages"][0]["Body"] == body


async def test_a_fault_in_an_action_is_a_500_that_reveals_nothing(served):
    async def fail(api, action, call, request, proceed):
        raise RuntimeError("a secret")

    served.server.dispatcher.interceptors.append(fail)
    reply = await served.ask(sqs_json("ListQueues"))
    assert (reply.status, reply.headers["x-amzn-query-error"]) == (500, "InternalFailure;Receiver")
    assert b"secret" not in reply.body


async def test_interceptors_stand_around_an_action_in_order(served):
    seen = []

    def interceptor(name):
        async def intercept(api, action, call, request, proceed):
            seen.append((name, api.name, action.name, request.message_body))
            return await proceed()

        return intercept

    served.server.dispatcher.interceptors += [interceptor("outer"), interceptor("inner")]
    assert "MessageId" in await served.sqs("SendMessage", QueueUrl="q", MessageBody="hi")
    assert seen == [("outer", "sqs", "SendMessage", "hi"), ("inner", "sqs", "SendMessage", "hi")]


async def test_half_a_surrogate_pair_fails_only_its_own_entry(served):
    good = ["😀", "\\ud83d", "\\\\ude00😀"]
    bad = ["cut \ud83d", "\ude00", "\ud83d😀", "😀\ude00", "\\\ud83d", "\\ud83d\ude00"]
    entries = [{"Id": str(n), "MessageBody": body} for n, body in enumerate(good + bad)]
    sent = await served.sqs("SendMessageBatch", QueueUrl="q", Entries=entries)
    assert [entry["Code"] for entry in sent["Failed"]] == ["InvalidMessageContents"] * len(bad)
    received = await served.sqs("ReceiveMessage", QueueUrl="q", MaxNumberOfMessages=10)
    assert [message["Body"] for message in received["Messages"]] == good
