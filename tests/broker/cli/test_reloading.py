"""SIGHUP, sent to a real process."""

import http.client
import json
import resource
import signal
import ssl
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from harness.programs import require_linux
from tests.broker.auth.support import client_of, policy, send, signed_headers, statement
from tests.support.certificates import write_certificate
from tests.support.refusals import refusal
from tests.support.sqs import until

ADMIN = {"FANQ_ACCESS_KEY_ID": "admin", "FANQ_SECRET_ACCESS_KEY": "secret of admin"}
JOBS = "arn:aws:sqs:us-east-1:000000000000:jobs"


def user(name, action="*"):
    return f"""
[users.{name}]
access_keys = [{{ id = "{name}", secret = "secret of {name}" }}]
policies.own = '{policy(statement(action))}'
"""


@pytest.fixture
def start(serve, tmp_path):
    file = tmp_path / "fanq.toml"

    def start(text, *arguments, env=ADMIN):
        def reload(text):
            """The log line that gives the outcome."""
            file.write_text(text)
            seen = len(broker.output)
            broker.process.send_signal(signal.SIGHUP)

            def outcome():
                lines = broker.output[seen:].splitlines()
                return [json.loads(line) for line in lines if '"event": "reload' in line]

            return until(outcome)[0]

        file.write_text(text)
        broker = serve("--config", file, *arguments, env=env)
        broker.reload = reload
        return broker

    return start


def queue_names(sqs):
    return sorted(url.rpartition("/")[2] for url in sqs.list_queues().get("QueueUrls", []))


def test_users_and_resources_change_on_open_connections(start):
    broker = start(user("ann") + user("bob") + "[queues.jobs]")
    ann, bob, eve = (client_of(broker, name, "sqs") for name in ("ann", "bob", "eve"))
    for client in ann, bob, ann, bob:  # the second time by what is remembered
        client.send_message(QueueUrl=JOBS, MessageBody="before")
    by_hand = client_of(broker, "ann", "sns").create_topic(Name="by-hand")["TopicArn"]

    changed = f"""region = "eu-west-1"
{user("bob", "sqs:ListQueues")}{user("eve")}
[queues.jobs]
delay = 5
[queues.more]
[[subscriptions]]
topic = "{by_hand}"
queue = "more"
"""
    assert broker.reload(changed)["event"] == "reloaded"
    message = {"QueueUrl": JOBS, "MessageBody": "after"}
    assert refusal(ann.send_message, **message)["Code"] == "InvalidClientTokenId"
    assert refusal(bob.send_message, **message)["Code"] == "AccessDenied"
    assert queue_names(bob) == ["jobs", "more"]
    found = eve.get_queue_attributes(QueueUrl=JOBS, AttributeNames=["All"])["Attributes"]
    assert (found["DelaySeconds"], found["ApproximateNumberOfMessages"]) == ("5", "4")
    assert len(client_of(broker, "eve", "sns").list_subscriptions()["Subscriptions"]) == 1
    assert '"settings": ["region"]' in broker.final_output()


def test_a_mistake_anywhere_leaves_everything_as_it_was(start):
    broker = start(user("ann") + "[queues.jobs]", env={})
    ann, eve = (client_of(broker, name, "sqs") for name in ("ann", "eve"))
    client_of(broker, "ann", "sns").create_topic(Name="old.fifo", Attributes={"FifoTopic": "true"})
    good = user("eve") + "[queues.added]\n"
    for text, reason in (
        (good + "[queues", "not valid TOML"),
        (good + "[queues.late]\ndelay = 9999", "queues.late.delay"),
        (good + user("bob", "no action"), "users.bob.policies.own"),
        (good + "[functions.f]\nhandler = 'a:b'\npath = 'absent'", "does not exist"),
        # Only what the broker holds shows this one: a FIFO topic cannot have a webhook.
        (
            good + "[[subscriptions]]\nurl = 'http://127.0.0.1:1/'\n"
            "topic = 'arn:aws:sns:us-east-1:000000000000:old.fifo'",
            "rotocol",
        ),
        ("", "leaves no access key"),
    ):
        outcome = broker.reload(text)
        assert outcome["event"] == "reload refused, so nothing has changed"
        assert reason in outcome["reason"]
        assert queue_names(ann) == ["jobs"]
        assert refusal(eve.list_queues)["Code"] == "InvalidClientTokenId"
    assert broker.reload(good)["event"] == "reloaded"
    assert queue_names(eve) == ["added", "jobs"]


def test_a_renewed_certificate_is_served_unless_something_is_wrong(start, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"

    def renew(key=key):
        write_certificate(certificate, key)
        return certificate.read_text()

    def served():
        return ssl.get_server_certificate(("127.0.0.1", urlsplit(broker.url).port))

    first = renew()
    broker = start(user("ann"), "--tls-cert", certificate, "--tls-key", key)
    renew(tmp_path / "another-key.pem")
    assert "Cannot use the certificate" in broker.reload(user("eve"))["reason"]
    assert served() == first
    second = renew()
    assert "refused" in broker.reload("[queues.bad]\ndelay = 9999")["event"]
    assert served() == first
    assert broker.reload(user("ann"))["event"] == "reloaded"
    assert served() == second


def test_a_tail_ends_with_its_key(start):
    broker = start(user("ann") + "[queues.jobs]")
    path = f"/_fanq/queues/{JOBS}/tail".replace(":", "%3A")
    with closing(http.client.HTTPConnection(urlsplit(broker.url).netloc, timeout=30)) as tail:
        tail.request("GET", path, headers=signed_headers("ann", "sqs", "GET", broker.url + path))
        reply = tail.getresponse()
        assert reply.status == 200
        rotated = user("ann").replace("secret of ann", "a new secret")
        assert broker.reload(rotated + "[queues.jobs]")["event"] == "reloaded"
        client_of(broker, "admin", "sqs").send_message(QueueUrl=JOBS, MessageBody="private")
        assert list(json.loads(reply.read())) == ["ended"]


def test_a_trigger_follows_its_owners_rights_and_may_call_a_new_function(start, tmp_path):
    (tmp_path / "app.py").write_text("def handle(event, context): pass")
    broker = start(user("ann") + "[queues.jobs]")
    rest = "[queues.jobs]\n[functions.work]\nhandler = 'app:handle'\n"
    assert broker.reload(user("ann") + rest)["event"] == "reloaded"
    trigger = client_of(broker, "ann", "lambda").create_event_source_mapping(
        EventSourceArn=JOBS, FunctionName="work"
    )
    sqs, functions = (client_of(broker, "admin", service) for service in ("sqs", "lambda"))

    def held():
        found = sqs.get_queue_attributes(QueueUrl=JOBS, AttributeNames=["All"])["Attributes"]
        return [int(found[f"ApproximateNumberOfMessages{kind}"]) for kind in ("", "NotVisible")]

    def problem():
        return functions.get_event_source_mapping(UUID=trigger["UUID"]).get("LastProcessingResult")

    sqs.send_message(QueueUrl=JOBS, MessageBody="1")
    until(lambda: held() == [0, 0])
    broker.reload(rest)
    sqs.send_message(QueueUrl=JOBS, MessageBody="2")
    assert "not a known user" in until(problem)
    assert held() == [1, 0]
    broker.reload(user("ann") + rest)
    until(lambda: held() == [0, 0])


def test_a_handler_that_cannot_be_loaded_does_not_replace_one_that_can(start, tmp_path):
    (tmp_path / "app.py").write_text("def handle(event, context): return 'old'")
    (tmp_path / "unfinished.py").write_text("def handle(")
    (tmp_path / "exiting.py").write_text("import os; os._exit(3)")
    (tmp_path / "waiting.mjs").write_text("await new Promise(() => {})")
    (tmp_path / "needy.py").write_text(
        "import boto3\n"
        "url = boto3.client('sqs').get_queue_url(QueueName='added')['QueueUrl']\n"
        "def handle(event, context): return 'new'"
    )
    broker = start("[functions.work]\nhandler = 'app:handle'", env={})

    def result():
        return json.load(broker.client("lambda").invoke(FunctionName="work")["Payload"])

    for settings, reason in (
        ("handler = 'app:handel'", "HandlerNotFound"),
        ("handler = 'ap:handle'", "ImportModuleError"),
        ("handler = 'unfinished:handle'", "UserCodeSyntaxError"),
        ("handler = 'app:handle'\npython = 'absent'", "InvalidEntrypoint"),
        ("handler = 'exiting:handle'", "exit status 3"),
        ("handler = 'app:handle'\npython = '/usr/bin/false'", "exit status 1"),
        ("handler = 'waiting.handle'\nruntime = 'nodejs'", "NodeJsExit"),
    ):
        outcome = broker.reload(f"[functions.work]\n{settings}")
        assert outcome["event"] == "reload refused, so nothing has changed"
        assert reason in outcome["reason"]
        assert result() == "old"
    outcome = broker.reload("[queues.added]\n[functions.work]\nhandler = 'needy:handle'")
    assert (outcome["event"], result()) == ("reloaded", "new")
    broker.wait_for_output("a handler failed to load before the reload")


def test_a_reload_that_the_store_fails_says_so_and_can_be_repeated(start):
    require_linux()
    broker = start(user("ann") + "[queues.jobs]")
    ann, eve = (client_of(broker, name, "sqs") for name in ("ann", "eve"))
    ann.send_message(QueueUrl=JOBS, MessageBody="before")
    changed = user("eve") + "[queues.jobs]\n[queues.added]"
    # Unlike a full disk, this leaves the broker no reserve to write into.
    unlimited = resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))

    assert broker.reload(changed)["event"].startswith("reload incomplete")
    assert refusal(ann.list_queues)["Code"] == "InvalidClientTokenId"

    resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE, unlimited)
    until(lambda: send("GET", f"{broker.url}/_fanq/health")[0] == 200)
    assert broker.reload(changed)["event"] == "reloaded"
    assert queue_names(eve) == ["added", "jobs"]
    assert eve.receive_message(QueueUrl=JOBS)["Messages"][0]["Body"] == "before"
