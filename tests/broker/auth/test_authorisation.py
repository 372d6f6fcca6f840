import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.broker.auth.support import AWAY, HOME, client_of, policy, statement, users
from tests.support.refusals import refusal

ORDERS = f"arn:aws:sqs:us-east-1:{HOME}:orders"
SUBSCRIBES_TO_QUEUES = statement(
    "sns:Subscribe",
    Condition={"StringEquals": {"sns:Protocol": "sqs"}, "StringLike": {"sns:Endpoint": "*:orders"}},
)


@pytest.fixture
def broker(start_broker):
    return start_broker(
        **users(
            sender=[statement("sqs:SendMessage", ORDERS)],
            nobody=[],
            owner=[statement("sqs:*", "arn:aws:sqs:*:*:${aws:username}-*")],
            partner={"account": AWAY, "policies": {"all": policy(statement("*"))}},
            visitor={"account": AWAY},
        )
    )


@pytest.fixture
def orders(sqs):
    return {"QueueUrl": sqs.create_queue(QueueName="orders")["QueueUrl"]}


def test_a_user_does_what_its_policy_allows_batches_included(broker, sqs, orders):
    sender = client_of(broker, "sender", "sqs")
    sender.send_message_batch(**orders, Entries=[{"Id": "1", "MessageBody": "hello"}])
    error = refusal(sender.receive_message, **orders)
    assert error["Code"] == "AccessDenied"
    assert "no identity-based policy allows the sqs:ReceiveMessage action" in error["Message"]
    [message] = sqs.receive_message(**orders, AttributeNames=["SenderId"])["Messages"]
    user_id = client_of(broker, "sender", "sts").get_caller_identity()["UserId"]
    assert message["Attributes"]["SenderId"] == user_id


def test_a_variable_gives_each_user_its_own_queues(broker):
    owner = client_of(broker, "owner", "sqs")
    owner.create_queue(QueueName="owner-jobs")
    assert refusal(owner.create_queue, QueueName="sender-jobs")["Code"] == "AccessDenied"


def test_a_grant_to_another_account_needs_its_policy_too_and_ends_at_once(broker, sqs, orders):
    partner, visitor = (client_of(broker, name, "sqs") for name in ("partner", "visitor"))
    message = orders | {"MessageBody": "hello"}
    assert refusal(partner.send_message, **message)["Code"] == "AccessDenied"
    sqs.add_permission(**orders, Label="in", AWSAccountIds=[AWAY], Actions=["*"])
    partner.send_message(**message)
    assert refusal(visitor.send_message, **message)["Code"] == "AccessDenied"
    assert refusal(partner.delete_queue, **orders)["Code"] == "AccessDenied"
    sqs.remove_permission(**orders, Label="in")
    assert refusal(partner.send_message, **message)["Code"] == "AccessDenied"


def test_an_anonymous_caller_gets_what_is_opened_to_everyone(broker, sqs, orders):
    anonymous = client_of(broker, None, "sqs")
    local = {"IpAddress": {"aws:SourceIp": "127.0.0.0/8"}}
    opened = statement("sqs:SendMessage", ORDERS, Principal="*", Condition=local)
    sqs.set_queue_attributes(**orders, Attributes={"Policy": policy(opened)})
    anonymous.send_message(**orders, MessageBody="hello")
    assert refusal(anonymous.receive_message, **orders)["Code"] == "AccessDenied"


def test_a_deny_binds_the_administrator_who_can_still_remove_it(sqs, orders):
    plain = {"Bool": {"aws:SecureTransport": "false"}}
    denial = statement("sqs:*", ORDERS, "Deny", Principal="*", Condition=plain)
    sqs.set_queue_attributes(**orders, Attributes={"Policy": policy(denial)})
    error = refusal(sqs.send_message, **orders, MessageBody="hello")
    assert "explicit deny in a resource-based policy" in error["Message"]
    sqs.set_queue_attributes(**orders, Attributes={"Policy": ""})
    sqs.send_message(**orders, MessageBody="hello")


def test_an_unknown_operator_is_refused_when_the_policy_is_set(sqs, sns, orders):
    text = policy(statement("*", Principal="*", Condition={"StringEqual": {"a": "b"}}))
    error = refusal(sqs.set_queue_attributes, **orders, Attributes={"Policy": text})
    assert error["Code"] == "InvalidAttributeValue"
    error = refusal(sns.create_topic, Name="events", Attributes={"Policy": text})
    assert error["Code"] == "InvalidParameter"


def test_the_default_topic_policy_admits_its_own_account_alone(broker, sns):
    message = {"TopicArn": sns.create_topic(Name="events")["TopicArn"], "Message": "hello"}
    client_of(broker, "nobody", "sns").publish(**message)
    for name in "partner", None:
        error = refusal(client_of(broker, name, "sns").publish, **message)
        assert error["Code"] == "AuthorizationError"


def test_a_topic_policy_confines_protocol_and_endpoint(broker, sns):
    text = policy(SUBSCRIBES_TO_QUEUES | {"Principal": {"AWS": AWAY}})
    topic = {"TopicArn": sns.create_topic(Name="events", Attributes={"Policy": text})["TopicArn"]}
    subscribe = client_of(broker, "partner", "sns").subscribe
    queue = f"arn:aws:sqs:us-east-1:{AWAY}:orders"
    subscribe(**topic, Protocol="sqs", Endpoint=queue)
    for protocol, endpoint in ("sqs", queue + "2"), ("email", "ann@example.com"):
        error = refusal(subscribe, **topic, Protocol=protocol, Endpoint=endpoint)
        assert error["Code"] == "AuthorizationError"


def test_a_forged_handle_or_one_from_another_queue_deletes_nothing(start_broker):
    sqs = start_broker().client("sqs")
    queues = [{"QueueUrl": sqs.create_queue(QueueName=name)["QueueUrl"]} for name in "ab"]
    for queue in queues:
        sqs.send_message(**queue, MessageBody="hello")
    own, other = (sqs.receive_message(**queue)["Messages"][0]["ReceiptHandle"] for queue in queues)

    def damaged(at, cut, put):
        return own[:at] + put + own[at + cut :]

    alphabet = st.sampled_from("AQaz09+/=-_ \n") | st.characters(codec="utf-8")
    forgeries = st.builds(
        damaged, st.integers(0, len(own)), st.integers(0, 4), st.text(alphabet, max_size=4)
    )

    def differs(handle):  # in more than the spelling of its hex digits
        return "".join(handle.lower().split()) != own

    @given(st.lists(forgeries.filter(differs), min_size=1, max_size=9))
    def deletes_nothing(handles):
        entries = [{"Id": f"{at}", "ReceiptHandle": h} for at, h in enumerate([other, *handles])]
        assert not sqs.delete_message_batch(**queues[0], Entries=entries).get("Successful")

    deletes_nothing()
    for queue in queues:
        counts = sqs.get_queue_attributes(**queue, AttributeNames=["All"])["Attributes"]
        assert counts["ApproximateNumberOfMessagesNotVisible"] == "1"


def test_a_denied_region_is_not_reached_by_naming_its_resource_from_another(start_broker):
    abroad = {"StringNotEquals": {"aws:RequestedRegion": "us-east-1"}}
    broker = start_broker(
        **users(ann=[statement("*"), statement("*", effect="Deny", Condition=abroad)]),
        functions={"far": {"handler": "builtins:max", "region": "eu-west-1"}},
    )
    broker.client("sqs", region="eu-west-1").create_queue(QueueName="far")
    sqs, functions = (client_of(broker, "ann", service) for service in ("sqs", "lambda"))
    sqs.send_message(QueueUrl=sqs.create_queue(QueueName="near")["QueueUrl"], MessageBody="m")
    for url in f"arn:aws:sqs:eu-west-1:{HOME}:far", f"{broker.url}/queue/eu-west-1/{HOME}/far":
        assert refusal(sqs.receive_message, QueueUrl=url)["Code"] == "AccessDenied"
    function = f"arn:aws:lambda:eu-west-1:{HOME}:function:far"
    assert refusal(functions.invoke, FunctionName=function)["Code"] == "AccessDeniedException"
