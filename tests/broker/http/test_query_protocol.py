from xml.etree import ElementTree

import pytest

from tests.broker.http.raw import claim, form, get

SQS_XMLNS = 'xmlns="http://queue.amazonaws.com/doc/2012-11-05/"'
SNS_XMLNS = 'xmlns="http://sns.amazonaws.com/doc/2010-03-31/"'
QUEUE = "/000000000000/q"
TOPIC = "arn:aws:sns:us-east-1:000000000000:t"
AS_JSON = {"Accept": "application/json"}


def found(reply, tag):
    return [
        element.text for element in ElementTree.fromstring(reply.body).iterfind(f".//{{*}}{tag}")
    ]


def without_id(reply):
    return reply.text.replace(reply.headers["x-amzn-requestid"], "ID")


async def test_sqs_replies_on_one_line_and_keeps_an_empty_result(served):
    reply = await served.ask(form({"Action": "ReceiveMessage", "QueueUrl": "q"}))
    assert without_id(reply) == (
        f'<?xml version="1.0"?><ReceiveMessageResponse {SQS_XMLNS}><ReceiveMessageResult/>'
        "<ResponseMetadata><RequestId>ID</RequestId></ResponseMetadata></ReceiveMessageResponse>"
    )
    assert reply.headers["content-type"] == "text/xml"


async def test_an_action_with_no_output_has_no_result_element(served):
    reply = await served.ask(form({"Action": "PurgeQueue"}, path=QUEUE))
    assert reply.status == 200
    assert "Result" not in reply.text


async def test_an_sqs_error_has_a_declaration_and_an_empty_detail(served):
    reply = await served.ask(form({"Action": "GetQueueUrl", "QueueName": "absent"}))
    assert reply.status == 400
    assert without_id(reply) == (
        f'<?xml version="1.0"?><ErrorResponse {SQS_XMLNS}><Error><Type>Sender</Type>'
        "<Code>AWS.SimpleQueueService.NonExistentQueue</Code>"
        "<Message>The specified queue does not exist for this wsdl version.</Message>"
        "<Detail/></Error><RequestId>ID</RequestId></ErrorResponse>"
    )


async def test_sns_replies_are_indented_with_no_declaration(served):
    reply = await served.ask(form({"Action": "CreateTopic", "Name": "t"}))
    assert without_id(reply) == (
        f"<CreateTopicResponse {SNS_XMLNS}>\n"
        "  <CreateTopicResult>\n"
        f"    <TopicArn>{TOPIC}</TopicArn>\n"
        "  </CreateTopicResult>\n"
        "  <ResponseMetadata>\n"
        "    <RequestId>ID</RequestId>\n"
        "  </ResponseMetadata>\n"
        "</CreateTopicResponse>\n"
    )


async def test_sns_names_an_unknown_action_in_the_fault_namespace(served):
    reply = await served.ask(form({"Action": "Fly", "Version": "2010-03-31"}))
    assert reply.status == 400
    assert found(reply, "Message") == ["Could not find operation Fly for version 2010-03-31"]
    assert 'xmlns="http://webservices.amazon.com/AWSFault/2005-15-09"' in reply.text


async def test_sns_reports_a_missing_member_as_a_validation_error(served):
    await served.ask(form({"Action": "CreateTopic", "Name": "t"}))
    entry = "PublishBatchRequestEntries.member.1"
    reply = await served.ask(
        form(
            {
                "Action": "PublishBatch",
                "TopicArn": TOPIC,
                f"{entry}.Id": "a",
                f"{entry}.Message": "hi",
                f"{entry}.MessageAttributes.entry.1.Name": "kind",
                f"{entry}.MessageAttributes.entry.1.Value.StringValue": "x",
            }
        )
    )
    assert found(reply, "Code") == ["ValidationError"]
    assert found(reply, "Message") == [
        "1 validation error detected: Value null at 'publishBatchRequestEntries.1.member."
        "messageAttributes.kind.member.dataType' failed to satisfy constraint: "
        "Member must not be null"
    ]


async def test_a_body_comes_back_unchanged(served):
    body = "a\r\nb\r &quot; <&> ]]> \t 100% + = é 🙂"
    await served.ask(form({"Action": "SendMessage", "MessageBody": body}, path=QUEUE))
    assert found(await served.ask(get(f"{QUEUE}?Action=ReceiveMessage")), "Body") == [body]


async def test_parameters_may_be_split_between_the_url_and_the_body(served):
    reply = await served.ask(form({"MessageBody": "a=b"}, path=f"{QUEUE}?Action=SendMessage"))
    assert reply.status == 200
    await served.ask(form(b"Action=SendMessage&&MessageBody=c=d\n", path=QUEUE))
    received = await served.ask(get(f"{QUEUE}?Action=ReceiveMessage&MaxNumberOfMessages=9"))
    assert found(received, "Body") == ["a=b", "c=d\n"]


async def test_a_caller_who_accepts_json_gets_it(served):
    await served.sqs("SendMessage", QueueUrl="q", MessageBody="hi")
    reply = await served.ask(form({"Action": "ReceiveMessage"}, AS_JSON, path=QUEUE))
    response = reply.json["ReceiveMessageResponse"]
    assert response["ReceiveMessageResult"]["messages"][0]["Body"] == "hi"
    assert response["ResponseMetadata"] == {"RequestId": reply.headers["x-amzn-requestid"]}

    ask = {"Action": "GetQueueAttributes", "AttributeName.1": "DelaySeconds"}
    reply = await served.ask(form(ask, AS_JSON, path=QUEUE))
    assert reply.json["GetQueueAttributesResponse"]["GetQueueAttributesResult"] == {
        "Attributes": [{"Name": "DelaySeconds", "Value": "0"}]
    }


@pytest.mark.parametrize("action", ["CreateQueue", "ListQueues", "Fly"])
async def test_a_queues_url_refuses_actions_that_are_not_about_it(served, action):
    reply = await served.ask(form({"Action": action, "QueueName": "r"}, AS_JSON, path=QUEUE))
    assert reply.status == 400
    assert reply.json == {
        "Error": {
            "Code": "InvalidAction",
            "Message": f"The action {action} is not valid for this endpoint.",
            "Type": "Sender",
        },
        "RequestId": reply.headers["x-amzn-requestid"],
    }


async def test_no_action_is_an_unknown_operation_even_when_json_is_accepted(served):
    reply = await served.ask(get(QUEUE, AS_JSON))
    assert (reply.status, reply.body.strip()) == (404, b"<UnknownOperationException/>")


async def test_the_queue_url_parameter_overrides_the_path(served):
    await served.sqs("CreateQueue", QueueName="other")
    await served.ask(form(b"Action=SendMessage&QueueUrl=other&MessageBody=hi", path=QUEUE))
    assert await served.sqs("ReceiveMessage", QueueUrl="q") == {}
    assert await served.sqs("ReceiveMessage", QueueUrl="other") != {}
    reply = await served.ask(get(f"{QUEUE}?Action=GetQueueUrl&QueueName=other"))
    assert found(reply, "QueueUrl") == ["http://localhost/000000000000/other"]


@pytest.mark.parametrize(
    ("parameters", "scope", "namespace"),
    [
        ({"TopicArn": TOPIC}, None, SNS_XMLNS),
        ({"QueueUrl": "q"}, None, SQS_XMLNS),
        ({"Version": "2010-03-31"}, None, SNS_XMLNS),
        ({"Version": "2012-11-05"}, None, SQS_XMLNS),
        ({}, "sns", SNS_XMLNS),
        ({}, "sqs", SQS_XMLNS),
    ],
)
async def test_an_action_of_two_apis_goes_to_the_one_meant(served, parameters, scope, namespace):
    headers = {"Authorization": scope and claim(scope)}
    reply = await served.ask(form({"Action": "RemovePermission", **parameters}, headers))
    assert namespace in reply.text


async def test_indexes_give_only_the_order_however_large(served):
    entry = "SendMessageBatchRequestEntry"
    parameters = {"Action": "SendMessageBatch"}
    for number in (999_999_999, 10, 9):
        parameters |= {f"{entry}.{number}.Id": number, f"{entry}.{number}.MessageBody": "hi"}
    assert found(await served.ask(form(parameters, path=QUEUE)), "Id") == ["9", "10", "999999999"]


async def test_a_lone_item_needs_no_index(served):
    reply = await served.ask(get(f"{QUEUE}?Action=GetQueueAttributes&AttributeName=DelaySeconds"))
    assert found(reply, "Name") == ["DelaySeconds"]


@pytest.mark.parametrize(
    ("parameter", "code"),
    [
        (b"MaxNumberOfMessages=ten", "InvalidParameterValue"),
        (b"MaxNumberOfMessages=%01%0B", "InvalidParameterValue"),
        (b"MaxNumberOfMessages=" + b"9" * 5000, "InvalidParameterValue"),
        (b"MaxNumberOfMessages.a=1", "InvalidParameterValue"),
        (b"AttributeName." + b"9" * 5000 + b"=All", "InvalidParameterValue"),
        (b"AttributeName.-1=All", "InvalidParameterValue"),
        (b"AttributeName" + b".1" * 5000 + b"=All", "MalformedQueryString"),
        (b"AttributeName.1=%FF", "MalformedQueryString"),
        (b"AttributeName.1=100%", "MalformedQueryString"),
    ],
    ids=lambda value: repr(value[:30]),
)
async def test_a_bad_parameter_is_refused_in_well_formed_xml(served, parameter, code):
    reply = await served.ask(form(b"Action=ReceiveMessage&" + parameter, path=QUEUE))
    assert (reply.status, found(reply, "Code")) == (400, [code])
    assert len(reply.body) < 1000


async def test_the_largest_message_is_accepted_with_every_byte_escaped(served):
    reply = await served.ask(form(b"Action=SendMessage&MessageBody=" + b"%3C" * 2**20, path=QUEUE))
    assert reply.status == 200


async def test_an_error_repeats_little_of_what_was_sent_and_stays_well_formed(served):
    ask = b"Action=GetQueueAttributes&AttributeName.1=" + b"%01%3C" * 100_000
    reply = await served.ask(form(ask, path=QUEUE))
    assert found(reply, "Message")[0].startswith("Unknown Attribute \ufffd<\ufffd<")
    assert len(reply.body) < 20_000
