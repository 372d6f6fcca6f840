"""A real broker that runs short of file descriptors."""

import errno
import json
import os
import resource
import socket
import ssl
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from botocore.httpsession import DEFAULT_CA_BUNDLE

from fanq.broker.http.server import Server
from fanq.broker.runtime import descriptors, outbound
from fanq.broker.runtime.trusted_certificates import TrustedCertificates
from harness.programs import require_linux
from tests.broker.runtime.test_poster import OK, endpoint
from tests.support.sqs import QueueClient, bodies, until

__all__ = ["endpoint"]

LIMIT = 128


@pytest.fixture
def limited(serve):
    require_linux()
    process = serve("--memory")

    def limit(most):
        resource.prlimit(process.process.pid, resource.RLIMIT_NOFILE, (most, LIMIT))

    limit(LIMIT)
    return process, limit


def test_connections_leave_descriptors_for_the_brokers_own_work(limited):
    process, _ = limited
    queue = QueueClient(process.client("sqs"), "jobs")
    address = urlsplit(process.url)
    with ExitStack() as held:
        for _ in range(2 * LIMIT):
            held.enter_context(socket.create_connection((address.hostname, address.port)))
        files = f"/proc/{process.process.pid}/fd"
        until(lambda: len(os.listdir(files)) == LIMIT - descriptors.RESERVE)

        with pytest.raises(HTTPError) as refused:
            urlopen(f"{process.url}/_fanq/map")
        with refused.value as reply:
            assert (reply.status, b"limit of open files" in reply.read()) == (503, True)
        queue.send("on the connection that it had")
        assert bodies(queue.receive()) == ["on the connection that it had"]


def test_the_first_message_needs_no_descriptor_to_be_answered_and_counted(limited):
    process, limit = limited
    queue = QueueClient(process.client("sqs"), "jobs")
    sns = process.client("sns")
    topic = sns.create_topic(Name="orders")["TopicArn"]

    limit(3)
    queue.send("first")
    sns.publish(TopicArn=topic, Message="first")
    limit(LIMIT)

    with urlopen(f"{process.url}/_fanq/metrics") as reply:
        lines = reply.read().decode().splitlines()
    totals = ("fanq_queue_sent_total{", "fanq_topic_published_total{")
    assert [line.split()[-1] for line in lines if line.startswith(totals)] == ["1.0", "1.0"]


def test_the_http_application_is_loaded_again_after_a_failure(start_broker, monkeypatch):
    def no_descriptor(_):
        raise OSError(errno.EMFILE, "Too many open files")

    broker = start_broker()
    with monkeypatch.context() as patch:
        patch.setattr(Server, "application", no_descriptor)
        with pytest.raises(HTTPError, match="500") as failed:
            urlopen(f"{broker.url}/_fanq/map")
        failed.value.close()

    with urlopen(f"{broker.url}/_fanq/map") as reply:
        assert json.load(reply)["resources"] == []


@pytest.mark.parametrize("credentials", ["", "user:password@"])
async def test_a_request_waits_for_a_descriptor_above_the_reserve(
    monkeypatch, endpoint, credentials
):
    left = [descriptors.RESERVE - 1] * 2 + [descriptors.RESERVE]
    monkeypatch.setattr(descriptors, "left_above", lambda _: left.pop(0))
    monkeypatch.setattr(outbound, "_FIRST_PAUSE_SECONDS", 0)
    hook = await endpoint(OK)

    reply = await hook.post(f"http://{credentials}{hook.host}/")

    assert (reply.status, left, len(hook.requests)) == (200, [], 1)


async def test_certificates_that_could_not_be_read_are_read_at_the_next_request(monkeypatch):
    def no_descriptor(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setenv("SSL_CERT_FILE", DEFAULT_CA_BUNDLE)
    trusted = TrustedCertificates()
    with monkeypatch.context() as patch:
        patch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)  # as OpenSSL does
        patch.setattr(ssl.SSLContext, "load_verify_locations", no_descriptor)
        with pytest.raises(OSError, match="Too many open files"):
            await trusted.context()

    assert (await trusted.context()).cert_store_stats()["x509"] > 0
