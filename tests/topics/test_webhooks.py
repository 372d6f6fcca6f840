import base64
import hashlib
import json
import re
import socket
import threading
from itertools import pairwise

import pytest
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509 import load_pem_x509_certificate
from sns_message_validator import SignatureVerificationFailureException, SNSMessageValidator

from harness.ports import free_port
from tests.topics.support import HANG, Wiring, fetch, invalid, refusal, text

NO_RETRIES = {"healthyRetryPolicy": {"numRetries": 0, "minDelayTarget": 20, "maxDelayTarget": 20}}


def verify(message):
    SNSMessageValidator(r"^http://127\.0\.0\.1:\d+/").validate_message(message)


def test_the_handshake_has_the_texts_and_headers_of_aws(broker, wiring, topic, receiver):
    reply = wiring.sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=receiver.url)
    wiring.publish(topic, "before confirmation")

    request = receiver.take()
    message = request.json
    assert reply["SubscriptionArn"] == "pending confirmation"
    assert message["Message"] == (
        f"You have chosen to subscribe to the topic {topic}.\n"
        "To confirm the subscription, visit the SubscribeURL included in this message."
    )
    assert message["SubscribeURL"] == (
        f"{broker.url}/?Action=ConfirmSubscription&TopicArn={topic}&Token={message['Token']}"
    )
    expected = {
        "x-amz-sns-message-type": "SubscriptionConfirmation",
        "x-amz-sns-message-id": message["MessageId"],
        "x-amz-sns-topic-arn": topic,
        "Content-Type": "text/plain; charset=UTF-8",
        "User-Agent": "Amazon Simple Notification Service Agent",
        "Accept-Encoding": "gzip,deflate",
    }
    framing = {"Host", "Content-Length"}
    assert {k: v for k, v in request.headers.items() if k not in framing} == expected
    verify(message)

    [arn] = {
        re.search("<SubscriptionArn>(.*?)<", fetch(message["SubscribeURL"])[1])[1] for _ in "12"
    }
    message_id = wiring.publish(topic, "after")

    notification = receiver.take()
    assert notification.json["Message"] == "after"
    assert {k: v for k, v in notification.headers.items() if k not in framing} == expected | {
        "x-amz-sns-message-type": "Notification",
        "x-amz-sns-message-id": message_id,
        "x-amz-sns-subscription-arn": arn,
    }
    attributes = wiring.attributes(arn)
    assert (
        attributes["PendingConfirmation"] == attributes["ConfirmationWasAuthenticated"] == "false"
    )


def test_an_endpoint_may_confirm_before_it_answers(broker, wiring, topic, receiver, clock):
    receiver.script.append(lambda post: fetch(post.json["SubscribeURL"])[0])

    arn = wiring.subscribe(topic, "http", receiver.url)
    broker.wait_until_idle()
    clock.advance(minutes=5)

    assert wiring.attributes(arn)["PendingConfirmation"] == "false"
    assert len(receiver.take_all()) == 1


def test_the_token_decides_a_confirmation(wiring, topic, receiver, sns):
    wiring.subscribe(topic, "http", receiver.url)
    message = receiver.take().json
    url, confirm = message["SubscribeURL"], sns.confirm_subscription

    assert refusal(confirm, TopicArn=topic, Token="nonsense") == (
        "InvalidParameter",
        "Invalid token",
    )
    assert refusal(confirm, TopicArn=topic, Token="ab" * 96) == invalid("Token")
    for broken in url.replace("us-east-1", "eu-west-1"), url.replace(topic, "orders"):
        status, body = fetch(broken)
        assert (status, "Invalid parameter: Topic<" in body) == (400, True)
    assert fetch(url.replace(":orders", ":other"))[0] == 200


def test_a_token_expires_and_a_pending_subscription_lapses(wiring, topic, receiver, clock, sns):
    arn = wiring.subscribe(topic, "http", receiver.url)
    token = receiver.take().json["Token"]
    assert "pending confirmation" in refusal(sns.unsubscribe, SubscriptionArn=arn)[1]
    assert sns.get_topic_attributes(TopicArn=topic)["Attributes"]["SubscriptionsPending"] == "1"

    clock.advance(days=1)
    assert wiring.subscribe(topic, "http", receiver.url) == arn
    assert receiver.take().json["Type"] == "SubscriptionConfirmation"

    clock.advance(hours=47)
    assert wiring.attributes(arn)["PendingConfirmation"] == "true"
    clock.advance(hours=1)
    assert refusal(sns.confirm_subscription, TopicArn=topic, Token=token) == invalid("Token")
    assert refusal(wiring.attributes, subscription=arn)[0] == "NotFound"


def test_the_unsubscribe_link_ends_a_subscription_and_offers_a_way_back(wiring, topic, receiver):
    arn = wiring.webhook(topic, receiver)
    wiring.publish(topic)

    assert fetch(receiver.take().json["UnsubscribeURL"])[0] == 200
    wiring.publish(topic, "unheard")

    farewell = receiver.take()
    assert farewell.json["Message"] == (
        f"You have chosen to deactivate subscription {arn}.\nTo cancel this operation and restore "
        "the subscription, visit the SubscribeURL included in this message."
    )
    assert farewell.headers["x-amz-sns-message-type"] == "UnsubscribeConfirmation"
    assert farewell.headers["x-amz-sns-subscription-arn"] == arn
    verify(farewell.json)
    assert wiring.sns.list_subscriptions()["Subscriptions"] == []
    fetch(farewell.json["SubscribeURL"])
    wiring.publish(topic, "restored")
    assert receiver.take().json["Message"] == "restored"


def test_authenticate_on_unsubscribe_disarms_the_link(wiring, topic, receiver, sns):
    arn = wiring.subscribe(topic, "http", receiver.url)
    token = receiver.take().json["Token"]
    sns.confirm_subscription(TopicArn=topic, Token=token, AuthenticateOnUnsubscribe="true")
    wiring.publish(topic)

    assert fetch(receiver.take().json["UnsubscribeURL"])[0] == 403

    assert wiring.attributes(arn)["ConfirmationWasAuthenticated"] == "true"
    sns.unsubscribe(SubscriptionArn=arn)
    assert sns.list_subscriptions()["Subscriptions"] == []


def test_the_three_links_work_unsigned_when_the_broker_has_keys(start_broker, receiver):
    keys = {"access_key_id": "AKIDEXAMPLE", "secret_access_key": "a-secret-for-this-test"}
    wiring = Wiring(start_broker(**keys, allow_outbound=["127.0.0.1/32"]))
    topic = wiring.topic()
    wiring.webhook(topic, receiver)
    message_id = wiring.publish(topic)

    message = receiver.take().json

    verify(message)
    assert fetch(message["UnsubscribeURL"])[0] == 200
    wiring.api(f"messages/{message_id}", status=403)


def test_a_published_validator_accepts_the_signature(wiring, topic, receiver):
    queue = wiring.subscriber(topic, raw=False)
    wiring.webhook(topic, receiver)

    for subject in {}, {"Subject": "Zażółć"}:
        wiring.publish(topic, 'a "quoted"\nline ✓', **subject)
        posted, [queued] = receiver.take().json, queue.envelopes()
        verify(posted)
        assert posted["Signature"] == queued["Signature"]
    with pytest.raises(SignatureVerificationFailureException):
        verify(posted | {"Message": "forged"})
    assert fetch(re.sub(r"-\w+\.pem", "-00.pem", posted["SigningCertURL"]))[0] == 404


def test_version_2_signs_the_same_text_with_sha256(wiring):
    topic = wiring.topic(SignatureVersion="2")
    queue = wiring.subscriber(topic, raw=False)

    message_id = wiring.publish(topic, Subject="Hi")

    [envelope] = queue.envelopes()
    signed = (
        f"Message\nhello\nMessageId\n{message_id}\nSubject\nHi\n"
        f"Timestamp\n{envelope['Timestamp']}\nTopicArn\n{topic}\nType\nNotification\n"
    )
    key = load_pem_x509_certificate(fetch(envelope["SigningCertURL"])[1].encode()).public_key()
    key.verify(base64.b64decode(envelope["Signature"]), signed.encode(), PKCS1v15(), SHA256())
    assert envelope["SignatureVersion"] == "2"


def test_the_callback_url_is_the_base_of_every_link(start_broker, receiver):
    wiring = Wiring(start_broker(callback_url="https://sns.example.test/"))

    wiring.subscribe(wiring.topic(), "http", receiver.url)

    message = receiver.take().json
    assert message["SubscribeURL"].startswith("https://sns.example.test/?Action=")
    assert message["SigningCertURL"].startswith("https://sns.example.test/_fanq/")


@pytest.mark.parametrize("declared_in", ["config", "template"])
def test_the_links_of_a_declared_webhook_follow_the_broker_to_another_port(
    start_broker, tmp_path, receiver, declared_in
):
    template = tmp_path / "shop.json"
    properties = {
        "TopicName": "orders",
        "Subscription": [{"Protocol": "http", "Endpoint": receiver.url}],
    }
    template.write_text(
        json.dumps({"Resources": {"Orders": {"Type": "AWS::SNS::Topic", "Properties": properties}}})
    )
    config = {
        "config": {
            "topics": {"orders": {}},
            "subscriptions": [{"topic": "orders", "url": receiver.url}],
        },
        "template": {"templates": [{"path": str(template)}]},
    }[declared_in]
    first = start_broker(config, data_dir=tmp_path / "data")
    confirmation = receiver.take().json
    assert fetch(confirmation["SubscribeURL"])[0] == 200
    port = free_port()
    first.stop()

    broker = start_broker(config, data_dir=tmp_path / "data", port=port)
    Wiring(broker).publish(confirmation["TopicArn"])

    message = receiver.take().json
    assert message["UnsubscribeURL"].startswith(broker.url)
    verify(message)


def test_raw_delivery_sends_the_bare_message_with_the_chosen_type(wiring, topic, receiver):
    csv = {"requestPolicy": {"headerContentType": "text/csv"}}
    arn = wiring.subscribe(topic, "http", receiver.url, RawMessageDelivery=True, DeliveryPolicy=csv)
    confirmation = receiver.take()
    fetch(confirmation.json["SubscribeURL"])

    wiring.publish(topic, "a,b", MessageAttributes={"k": text("v")})

    post = receiver.take()
    assert (post.body, post.headers["x-amz-sns-rawdelivery"]) == ("a,b", "true")
    assert post.headers["Content-Type"] == "text/csv"
    assert confirmation.headers["Content-Type"] == "text/plain; charset=UTF-8"
    assert "text/csv" in refusal(wiring.set, arn=arn, name="RawMessageDelivery", value="false")[1]


def test_a_password_in_the_url_is_sent_and_never_shown(wiring, topic, receiver):
    arn = wiring.webhook(topic, receiver, receiver.url.replace("//", "//ada:s%40cret@"))
    receiver.script.append((401, {"WWW-Authenticate": 'Basic realm="hooks"'}, b""))

    message_id = wiring.publish(topic)

    credentials = base64.b64encode(b"ada:s@cret").decode()
    assert "Authorization" not in receiver.take().headers  # there is no TLS
    assert receiver.take().headers["Authorization"] == f"Basic {credentials}"
    assert {
        wiring.attributes(arn)["Endpoint"],
        wiring.sns.list_subscriptions()["Subscriptions"][0]["Endpoint"],
        wiring.fate(message_id, arn)["endpoint"],
    } == {receiver.url.replace("//", "//ada:****@")}


@pytest.mark.parametrize(
    ("written", "sent"),
    [("%D0%BA%D0%BB%D1%8E%D1%87", "ключ".encode()), ("clé", "clé".encode()), ("cl%E9", b"cl\xe9")],
)
def test_a_password_is_sent_as_the_bytes_of_the_url(wiring, topic, receiver, written, sent):
    wiring.webhook(topic, receiver, receiver.url.replace("//", f"//ada:{written}@"))
    receiver.script.append((401, {}, b""))

    wiring.publish(topic)

    receiver.take()
    assert base64.b64decode(receiver.take().headers["Authorization"].split()[1]) == b"ada:" + sent


@pytest.mark.parametrize("user", ["ada", ""])
def test_a_digest_challenge_is_answered(broker, wiring, topic, receiver, user):
    arn = wiring.webhook(topic, receiver, receiver.url.replace("//", f"//{user}:secret@"))
    challenge = 401, {"WWW-Authenticate": 'Digest realm="hooks", nonce="n0"'}, b""
    receiver.default = lambda post: (
        200 if "Digest" in post.headers.get("Authorization", "") else challenge
    )

    message_id = wiring.publish(topic)
    broker.wait_until_idle()

    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    answer = md5(f"{md5(f'{user}:hooks:secret')}:n0:{md5('POST:/hook')}")
    *unanswered, answered = receiver.take_all()
    assert f'response="{answer}"' in answered.headers["Authorization"]
    assert not any("Authorization" in each.headers for each in unanswered)
    assert wiring.fate(message_id, arn)["outcome"] == "delivered"


def test_retries_go_through_the_four_phases_and_then_the_message_is_kept(
    broker, wiring, topic, receiver, clock
):
    clock.freeze()
    schedule = {
        "minDelayTarget": 10,
        "maxDelayTarget": 90,
        "backoffFunction": "geometric",
        "numRetries": 6,
        "numNoDelayRetries": 1,
        "numMinDelayRetries": 1,
        "numMaxDelayRetries": 1,
    }
    arn = wiring.webhook(topic, receiver, DeliveryPolicy={"healthyRetryPolicy": schedule})
    receiver.default = 500

    message_id = wiring.publish(topic)
    broker.wait_until_idle()
    assert wiring.fate(message_id, arn)["outcome"] == "retrying"
    assert wiring.api(f"subscriptions/{arn}") == {
        "problem": {"kind": "failed", "reason": "The endpoint answered with status 500."},
        "waiting": 1,
        "kept": 0,
    }
    clock.advance(hours=1)

    fate = wiring.fate(message_id, arn)
    attempts = [step for step in fate["steps"] if step["outcome"] == "failed"]
    assert [(step["attempt"], step["status"]) for step in attempts] == [
        (n, 500) for n in range(1, 8)
    ]
    for (earlier, later), delay in zip(pairwise(attempts), [0, 10, 10, 30, 90, 90], strict=True):
        assert later["at"] == earlier["next_retry_at"]
        assert 900 * delay - 1 <= later["at"] - earlier["at"] <= 1000 * delay
    assert (fate["outcome"], len(receiver.take_all())) == ("kept", 7)

    receiver.default = 204
    assert wiring.redeliver(arn) == 1
    broker.wait_until_idle()
    assert receiver.take().json["MessageId"] == message_id
    assert wiring.api(f"subscriptions/{arn}") == {"problem": None, "waiting": 0, "kept": 0}


def test_only_server_errors_and_429_are_retried_and_no_redirect_is_followed(
    broker, wiring, topic, receiver
):
    arn = wiring.webhook(topic, receiver)
    outcomes = {}
    for status in 201, 307, 400, 404, 429, 500:
        receiver.default = status, {"Location": f"{receiver.url}/elsewhere"}, b""
        message_id = wiring.publish(topic)
        broker.wait_until_idle()
        outcomes[status] = wiring.fate(message_id, arn)["outcome"]

    assert list(outcomes.values()) == ["delivered", "kept", "kept", "kept", "retrying", "retrying"]
    assert [post.path for post in receiver.take_all()] == ["/hook"] * 6


def test_a_confirmation_is_retried_too(wiring, topic, receiver, clock):
    receiver.script.append(503)
    arn = wiring.subscribe(topic, "http", receiver.url)
    first = receiver.take()

    clock.advance(seconds=20)

    assert receiver.take().body == first.body
    assert wiring.api(f"subscriptions/{arn}")["problem"]["kind"] == "unconfirmed"


def test_a_timeout_and_a_closed_port_count_as_failures(start_broker, start_receiver):
    broker = start_broker(webhook_timeout=1)
    wiring, slow, closed = Wiring(broker), start_receiver(), start_receiver()
    topic = wiring.topic()
    arns = [wiring.webhook(topic, receiver) for receiver in (slow, closed)]
    broker.wait_until_idle()
    slow.default = HANG
    closed.close()

    message_id = wiring.publish(topic)
    broker.wait_until_idle()

    timed_out, refused = (wiring.fate(message_id, arn) for arn in arns)
    assert timed_out["outcome"] == refused["outcome"] == "retrying"
    assert "no answer within 1 s" in timed_out["reason"]
    assert "cannot connect" in refused["reason"]


def test_a_hanging_endpoint_holds_up_no_other(wiring, topic, start_receiver):
    hanging, healthy = start_receiver(), start_receiver()
    for receiver in hanging, healthy:
        wiring.webhook(topic, receiver)
    hanging.default = HANG

    sent = {wiring.publish(topic) for _ in range(70)}

    assert {healthy.take().json["MessageId"] for _ in sent} == sent
    assert 0 < len(hanging.posts) <= 50
    hanging.released.set()
    assert {hanging.take().json["MessageId"] for _ in sent} == sent


def test_the_throttle_of_the_topic_spaces_deliveries(broker, wiring, topic, receiver, clock):
    clock.freeze()
    wiring.webhook(topic, receiver)
    throttle = {"http": {"defaultThrottlePolicy": {"maxReceivesPerSecond": 2}}}
    wiring.set(topic, "DeliveryPolicy", throttle)

    for _ in range(8):
        wiring.publish(topic)
    broker.wait_until_idle()

    assert len(receiver.take_all()) == 1
    clock.advance(seconds=2)
    assert len(receiver.take_all()) == 4


def test_delivery_policies_read_back_as_on_aws(wiring, topic, receiver, sns):
    arn = wiring.webhook(
        topic, receiver, DeliveryPolicy={"throttlePolicy": {"maxReceivesPerSecond": 5}}
    )
    retries = {
        "minDelayTarget": 1,
        "maxDelayTarget": 2,
        "numRetries": 4,
        "numMaxDelayRetries": 0,
        "numNoDelayRetries": 0,
        "numMinDelayRetries": 0,
        "backoffFunction": "linear",
    }
    wiring.set(topic, "DeliveryPolicy", {"http": {"defaultHealthyRetryPolicy": retries}})

    own = {
        "healthyRetryPolicy": None,
        "sicklyRetryPolicy": None,
        "throttlePolicy": {"maxReceivesPerSecond": 5},
        "requestPolicy": None,
        "guaranteed": False,
    }
    assert json.loads(wiring.attributes(arn)["DeliveryPolicy"]) == own
    assert json.loads(wiring.attributes(arn)["EffectiveDeliveryPolicy"]) == own | {
        "healthyRetryPolicy": retries,
        "requestPolicy": {"headerContentType": "text/plain; charset=UTF-8"},
    }
    assert json.loads(sns.get_topic_attributes(TopicArn=topic)["Attributes"]["DeliveryPolicy"]) == {
        "http": {"defaultHealthyRetryPolicy": retries, "disableSubscriptionOverrides": False}
    }
    wiring.set(topic, "DeliveryPolicy", {"http": {"disableSubscriptionOverrides": True}})
    assert json.loads(wiring.attributes(arn)["EffectiveDeliveryPolicy"])["throttlePolicy"] is None


def test_a_dead_letter_is_what_the_endpoint_would_have_got(broker, wiring, topic, receiver):
    dead = wiring.queue("dead", topic)
    redrive = {"deadLetterTargetArn": dead.arn}
    arn = wiring.webhook(
        topic, receiver, RawMessageDelivery=True, DeliveryPolicy=NO_RETRIES, RedrivePolicy=redrive
    )
    receiver.default = 500, {}, b"no database" + b"!" * 1000

    message_id = wiring.publish(topic, MessageAttributes={"k": text("v")})
    broker.wait_until_idle()

    [message] = dead.drain()
    assert (message["Body"], message["MessageAttributes"]) == ("hello", {"k": text("v")})
    fate = wiring.fate(message_id, arn)
    assert fate["steps"][1]["reply"] == "no database".ljust(200, "!")
    assert (fate["outcome"], fate["reason"]) == (
        "dead-lettered",
        "The endpoint answered with status 500.",
    )


def test_an_https_endpoint_needs_a_certificate_that_is_trusted(serve, tmp_path, start_receiver):
    trusted, unknown = start_receiver(), start_receiver()
    bundle = trusted.secure(tmp_path / "trusted")
    unknown.secure(tmp_path / "unknown")
    wiring = Wiring(serve("--memory", env={"SSL_CERT_FILE": str(bundle)}))
    topic = wiring.topic()

    _, arn = (wiring.subscribe(topic, "https", each.url) for each in (trusted, unknown))

    assert trusted.take().json["Type"] == "SubscriptionConfirmation"
    while "visited" in (reason := wiring.api(f"subscriptions/{arn}")["problem"]["reason"]):
        pass
    assert "certificate verify failed" in reason
    assert unknown.take_all() == []


def test_retries_and_the_signing_key_survive_kill_9(serve, tmp_path, receiver):
    arguments = "--data-dir", str(tmp_path), "--webhook-timeout", "1"
    first = serve(*arguments)
    wiring = Wiring(first)
    topic = wiring.topic()
    every_second = {"minDelayTarget": 1, "maxDelayTarget": 1, "numRetries": 100}
    arn = wiring.webhook(topic, receiver, DeliveryPolicy={"healthyRetryPolicy": every_second})
    receiver.default = 503
    message_id = wiring.publish(topic)
    while wiring.fate(message_id, arn)["outcome"] != "retrying":
        pass
    first.kill()
    before = receiver.take_all()[0].json
    receiver.default = 200

    second = serve(*arguments)

    assert receiver.take().json == before
    verify(before | {"SigningCertURL": before["SigningCertURL"].replace(first.url, second.url)})
    Wiring(second).publish(topic)
    assert receiver.take().json["SigningCertURL"] == before["SigningCertURL"]


def test_a_function_gets_the_event_of_lambda(start_broker, receiver):
    broker = start_broker(functions={"audit": {"url": receiver.url}})
    broker.clock.freeze()
    wiring = Wiring(broker)
    topic = wiring.topic()
    arn = wiring.subscribe(topic, "lambda", "arn:aws:lambda:us-east-1:000000000000:function:audit")
    receiver.script.extend([503] * 5)

    message_id = wiring.publish(topic, MessageAttributes={"n": text("7", "Number")})
    broker.wait_until_idle()
    assert len(receiver.take_all()) == 1
    broker.clock.advance(seconds=1 + 2 + 4 + 8 + 16)

    [record] = receiver.take_all()[-1].json["Records"]
    event = record.pop("Sns")
    assert record == {"EventSource": "aws:sns", "EventVersion": "1.0", "EventSubscriptionArn": arn}
    assert (event["MessageId"], event["Message"], event["Subject"]) == (message_id, "hello", None)
    assert event["MessageAttributes"] == {"n": {"Type": "String", "Value": "7"}}
    assert {"SigningCertUrl", "UnsubscribeUrl"} <= event.keys()
    assert wiring.fate(message_id, arn)["outcome"] == "delivered"


def test_what_no_function_takes_is_dead_lettered_as_an_envelope(broker, wiring, topic):
    dead, missing = wiring.queue("dead", topic), "arn:aws:lambda:us-east-1:000000000000:function:x"
    wiring.subscribe(topic, "lambda", missing, RedrivePolicy={"deadLetterTargetArn": dead.arn})

    wiring.publish(topic)
    broker.wait_until_idle()

    [envelope] = dead.envelopes()
    verify(envelope)
    foreign = missing.replace("000000000000", "111111111111")
    assert (
        refusal(wiring.subscribe, topic=topic, protocol="lambda", endpoint=foreign)[0]
        == "AuthorizationError"
    )


def test_two_nodes_deliver_once_and_serve_each_others_certificate(
    start_broker, postgres_url, tmp_path, receiver
):
    first, second = (start_broker(store=postgres_url, key_file=tmp_path / "key") for _ in "12")
    wirings = Wiring(first), Wiring(second)
    topic = wirings[0].topic()
    wirings[0].webhook(topic, receiver)

    sent = {wiring.publish(topic) for wiring in wirings * 5}

    messages = [receiver.take().json for _ in sent]
    assert {message["MessageId"] for message in messages} == sent
    first.wait_until_idle()
    first.stop()
    for message in messages:
        verify(
            message | {"SigningCertURL": message["SigningCertURL"].replace(first.url, second.url)}
        )
    after = wirings[1].publish(topic)
    assert receiver.take().json["MessageId"] == after


def test_a_delivery_policy_may_have_capitals_and_nulls_but_no_huge_rate(wiring, topic, receiver):
    retries = {"backoffFunction": "EXPONENTIAL", "numNoDelayRetries": None}
    retries |= NO_RETRIES["healthyRetryPolicy"]
    arn = wiring.subscribe(
        topic, "http", receiver.url, DeliveryPolicy={"healthyRetryPolicy": retries}
    )

    stored = json.loads(wiring.attributes(arn)["DeliveryPolicy"])["healthyRetryPolicy"]
    assert (stored["backoffFunction"], stored["numNoDelayRetries"]) == ("exponential", 0)
    huge = {"maxReceivesPerSecond": 10**30}
    for target, policy in (
        (arn, {"throttlePolicy": huge}),
        (topic, {"http": {"defaultThrottlePolicy": huge}}),
        (arn, '{"a":' * 900 + "1" + "}" * 900),
        (arn, "[" * 5000),
    ):
        code, _ = refusal(wiring.set, arn=target, name="DeliveryPolicy", value=policy)
        assert code == "InvalidParameter"


def test_dead_name_servers_hold_up_no_other_endpoint(wiring, topic, receiver, monkeypatch):
    look_up, asked = socket.getaddrinfo, threading.Semaphore(0)

    def fake(host, *arguments, **options):
        if host.startswith("dead-"):
            asked.release()
            receiver.released.wait()
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return look_up("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", fake)
    for number in range(12):
        wiring.subscribe(topic, "http", f"http://dead-{number}.localhost:{receiver.server_port}/")
        assert asked.acquire(timeout=30)

    wiring.subscribe(topic, "http", receiver.url.replace("127.0.0.1", "alive.localhost"))

    assert receiver.take().headers["Host"].startswith("alive.localhost:")
