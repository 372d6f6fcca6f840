"""What the tests of topics share: wiring, the /_fanq/ API, and a webhook with a script."""

import json
import ssl
import threading
import urllib.request
from collections import deque
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
from botocore.exceptions import ClientError

from tests.support.certificates import write_certificate

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def refusal(action, **parameters):
    """The code and message with which a call is refused."""
    with pytest.raises(ClientError) as caught:
        action(**parameters)
    error = caught.value.response["Error"]
    return error["Code"], error["Message"]


def invalid(detail):
    return "InvalidParameter", f"Invalid parameter: {detail}"


def fetch(url, data=None, headers=None):
    """The status and body of an unsigned request."""
    try:
        with _opener.open(urllib.request.Request(url, data, headers or {}), timeout=30) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def text(value, data_type="String"):
    return {"DataType": data_type, "StringValue": value}


def as_attributes(attributes):
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in attributes.items()}


def allowing(topic, **changes):
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": "*",
        "Condition": {"ArnEquals": {"aws:SourceArn": topic}},
    }
    return json.dumps({"Version": "2012-10-17", "Statement": [statement | changes]})


@dataclass
class Mailbox:
    """A queue, and its subscription if it has one."""

    sqs: object
    url: str
    arn: str
    subscription: str | None = None

    def allow(self, topic, **changes):
        self.set(Policy=allowing(topic, **changes))

    def set(self, **attributes):
        self.sqs.set_queue_attributes(QueueUrl=self.url, Attributes=attributes)

    def drain(self):
        messages = []
        while batch := self.sqs.receive_message(
            QueueUrl=self.url,
            MaxNumberOfMessages=10,
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["All"],
        ).get("Messages"):
            messages += batch
            entries = [
                {"Id": str(n), "ReceiptHandle": m["ReceiptHandle"]} for n, m in enumerate(batch)
            ]
            self.sqs.delete_message_batch(QueueUrl=self.url, Entries=entries)
        return messages

    def bodies(self):
        return [message["Body"] for message in self.drain()]

    def envelopes(self):
        return [json.loads(body) for body in self.bodies()]


class Wiring:
    def __init__(self, broker, **identity):
        self.broker = broker
        self.sns = broker.client("sns", **identity)
        self.sqs = broker.client("sqs", **identity)

    def topic(self, name="orders", **attributes):
        if name.endswith(".fifo"):
            attributes = {"FifoTopic": "true", "ContentBasedDeduplication": "true"} | attributes
        return self.sns.create_topic(Name=name, Attributes=as_attributes(attributes))["TopicArn"]

    def queue(self, name, allow=None, **attributes):
        if name.endswith(".fifo"):
            attributes["FifoQueue"] = "true"
        if allow:
            attributes["Policy"] = allowing(allow)
        url = self.sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        account, region = url.split("/")[-2], self.sqs.meta.region_name
        return Mailbox(self.sqs, url, f"arn:aws:sqs:{region}:{account}:{name}")

    def subscribe(self, topic, protocol, endpoint, **attributes):
        return self.sns.subscribe(
            TopicArn=topic,
            Protocol=protocol,
            Endpoint=endpoint,
            Attributes=as_attributes(attributes),
            ReturnSubscriptionArn=True,
        )["SubscriptionArn"]

    def subscriber(self, topic, name="billing", *, allowed=True, raw=True, **attributes):
        queue = self.queue(name, topic if allowed else None)
        queue.subscription = self.subscribe(
            topic, "sqs", queue.arn, RawMessageDelivery=raw, **attributes
        )
        return queue

    def webhook(self, topic, receiver, url=None, **attributes):
        """A confirmed subscription, with nothing left in the receiver."""
        subscription = self.subscribe(topic, "http", url or receiver.url, **attributes)
        assert fetch(receiver.take().json["SubscribeURL"])[0] == 200
        return subscription

    def publish(self, topic, message="hello", **parameters):
        if topic.endswith(".fifo"):
            parameters.setdefault("MessageGroupId", "g")
        return self.sns.publish(TopicArn=topic, Message=message, **parameters)["MessageId"]

    def attributes(self, subscription):
        return self.sns.get_subscription_attributes(SubscriptionArn=subscription)["Attributes"]

    def set(self, arn, name, value):
        """Set an attribute of a topic or a subscription."""
        [value] = as_attributes({name: value}).values()
        if arn.count(":") == 5:
            self.sns.set_topic_attributes(TopicArn=arn, AttributeName=name, AttributeValue=value)
        else:
            self.sns.set_subscription_attributes(
                SubscriptionArn=arn, AttributeName=name, AttributeValue=value
            )

    def api(self, path, body=None, status=200, **query):
        data = None if body is None else json.dumps(body).encode()
        url = f"{self.broker.url}/_fanq/{path}?{urlencode(query)}"
        actual, reply = fetch(url, data, {"Content-Type": "application/json"})
        assert actual == status, reply
        return json.loads(reply)

    def fate(self, message_id, subscription):
        fates = self.api(f"messages/{message_id}")["fates"]
        [fate] = [each for each in fates if each["subscription_arn"] == subscription]
        return fate

    def undelivered(self, subscription):
        return self.api(f"subscriptions/{subscription}/undelivered")["messages"]

    def redeliver(self, subscription, **body):
        return self.api(f"subscriptions/{subscription}/redeliver", body)["redelivered"]


@dataclass
class Post:
    path: str
    headers: Message
    body: str

    @property
    def json(self):
        return json.loads(self.body)


HANG = object()


class Receiver(ThreadingHTTPServer):
    """Answers from `script`, and then with `default`: a status, (status, headers, body), HANG,
    or a function of the post that gives one of these."""

    request_queue_size = 128
    tls = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.script, self.default = deque(), 200
        self.posts, self.arrived = deque(), threading.Semaphore(0)
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def secure(self, stem):
        """Speak TLS from now on, and return the path of the certificate."""
        certificate, key = stem.with_suffix(".pem"), stem.with_suffix(".key")
        write_certificate(certificate, key)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.tls.load_cert_chain(certificate, key)
        self.url = self.url.replace("http:", "https:")
        return certificate

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(
            connection, server_side=True
        ) if self.tls else connection, address

    def take(self):
        assert self.arrived.acquire(timeout=30), "no request arrived"
        return self.posts.popleft()

    def take_all(self):
        return [self.take() for _ in range(len(self.posts))]

    def handle_error(self, request, client_address):
        """A broker that gives up on a reply closes its connection."""

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        post = Post(self.path, self.headers, body)
        answer = receiver.script.popleft() if receiver.script else receiver.default
        answer = answer(post) if callable(answer) else answer
        receiver.posts.append(post)
        receiver.arrived.release()
        if answer is HANG:
            receiver.released.wait()
            answer = 200
        status, headers, reply = (answer, {}, b"") if isinstance(answer, int) else answer
        self.send_response(status)
        for name, value in ({"Content-Length": len(reply)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def series(broker, name):
    """The values of a Prometheus series, by the name of their queue or topic."""
    lines = fetch(f"{broker.url}/_fanq/metrics")[1].splitlines()
    label = f'{name.split("_")[0]}="'
    return {
        line.split(label)[1].split('"')[0]: float(line.split()[-1])
        for line in lines
        if line.startswith(f"fanq_{name}{{")
    }
