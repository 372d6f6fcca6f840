"""A log that is dead or stalled costs lines, and nothing else."""

import fcntl
import io
import json
import logging
import os
import resource
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import boto3
import pytest
import structlog
from botocore.config import Config
from botocore.exceptions import ClientError
from structlog.testing import capture_logs

from fanq import Broker
from fanq.core.runtime import log as log_module
from fanq.core.runtime.log import log
from harness.programs import require_linux
from tests.support.sqs import until

FAULTS = pytest.mark.parametrize("fault", ["dead", "stalled"])


@pytest.fixture
def serve(tmp_path):
    """Starts `fanq serve` with a broken standard error, and returns it with an SQS client."""
    with ExitStack() as stack:

        def serve(fault, *options):
            reader, writer = os.pipe()
            if fault == "dead":
                os.close(reader)
            else:
                stack.callback(os.close, reader)
                os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
            command = [sys.executable, "-m", "fanq", "serve", "--port", "0", *map(str, options)]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=writer)
            os.close(writer)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, boto3.client(
                "sqs",
                endpoint_url=process.stdout.readline().split()[4].decode(),
                region_name="us-east-1",
                aws_access_key_id="test",
                aws_secret_access_key="test",
                config=Config(retries={"total_max_attempts": 1}, read_timeout=20),
            )

        yield serve


def send(sqs, body):
    with suppress(ClientError):
        fields = {"MessageGroupId": body, "MessageDeduplicationId": body}
        return sqs.send_message(QueueUrl="jobs.fifo", MessageBody=body, **fields)
    return None


def receive(sqs):
    reply = sqs.receive_message(QueueUrl="jobs.fifo", MaxNumberOfMessages=10)
    return sorted(message["Body"] for message in reply.get("Messages", []))


@FAULTS
def test_a_retry_after_a_failed_commit_is_stored(serve, fault):
    require_linux()
    process, sqs = serve(fault)
    sqs.create_queue(QueueName="jobs.fifo", Attributes={"FifoQueue": "true"})
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    assert not any(send(sqs, body) for body in "aabbcc")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
    for body in "abc":
        until(lambda body=body: send(sqs, body))
    process.terminate()
    assert process.wait(30) == 0
    assert receive(serve(fault)[1]) == ["a", "b", "c"]


@FAULTS
def test_a_node_reconnects_to_its_database(serve, fault, postgres_server, postgres_url):
    url = f"{postgres_url}&application_name=logless"
    _, sqs = serve(fault, "--store", url, "--key-file", "key")
    sqs.create_queue(QueueName="jobs.fifo", Attributes={"FifoQueue": "true"})
    listening = """SELECT pid FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE application_name = 'logless' AND locktype = 'advisory' AND objsubid = 1
          AND classid::bigint >= 2147483648 AND mode = 'ExclusiveLock'"""
    [session] = postgres_server.sql(listening)
    postgres_server.sql(f"SELECT pg_terminate_backend({session}, 10000)")
    until(lambda: postgres_server.sql(listening))
    until(lambda: send(sqs, "a"))


@FAULTS
def test_a_handler_that_prints_still_succeeds(serve, fault, tmp_path):
    (tmp_path / "handler.py").write_text(
        "def handle(event, context):\n    print('x' * 100_000)\n    open('done', 'w').close()\n"
    )
    (tmp_path / "broker.toml").write_text(
        '[queues.jobs]\n[functions.work]\nhandler = "handler:handle"\n'
        '[[triggers]]\nqueue = "jobs"\nfunction = "work"\n'
    )
    _, sqs = serve(fault, "--memory", "--config", "broker.toml")
    sqs.send_message(QueueUrl="jobs", MessageBody="a")
    until((tmp_path / "done").exists)


class BrokenStream(io.StringIO):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.mended, self.tried = fault, threading.Event(), threading.Event()

    def write(self, text):
        self.tried.set()
        if self.fault == "dead" and not self.mended.is_set():
            raise BrokenPipeError
        assert self.mended.wait(60)
        return super().write(text)


@FAULTS
@pytest.mark.parametrize("configured", [False, True], ids=["stderr", "the program's structlog"])
def test_an_embedded_broker_serves_on_and_reports_lost_lines(monkeypatch, fault, configured):
    monkeypatch.setattr("fanq.core.runtime.log_writer._MAX_WAITING_BYTES", 1)
    stream = BrokenStream(fault)
    if configured:
        structlog.configure(
            [structlog.processors.JSONRenderer()],
            logger_factory=structlog.WriteLoggerFactory(stream),
        )
    else:
        monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(logging.getLogger("asyncio"), "handlers", [logging.StreamHandler(stream)])

    async def log_as_a_library():
        logging.getLogger("asyncio").error("from a library")

    with Broker(log_level="debug") as broker:
        sqs = broker.client("sqs")
        broker.run(log_as_a_library())
        for _ in range(9):
            with pytest.raises(sqs.exceptions.QueueDoesNotExist):
                sqs.get_queue_url(QueueName="missing")
        assert stream.tried.wait(30)
        stream.mended.set()
        until(lambda: log.flush() or log.error("again") or "log lines lost" in stream.getvalue())
    lines = [json.loads(line) for line in stream.getvalue().splitlines()]
    assert sum(line.get("count", 0) for line in lines) >= 8


def test_repeated_lines_are_left_out_and_counted(monkeypatch):
    monkeypatch.setattr(log_module, "WINDOW_SECONDS", 600)
    with capture_logs() as lines:
        for number in range(1000):
            log.warning("same", reason="always")
            log.warning("varied", number=number)
            log.info("audited", number=number)
        log.flush()
    for event, written, left_out in ("same", 5, 995), ("varied", 200, 800), ("audited", 1000, 0):
        counts = [line.get("repeated", 0) for line in lines if line["event"] == event]
        assert (counts.count(0), sum(counts)) == (written, left_out)


def test_summaries_give_the_time_and_order_of_their_last_lines(monkeypatch):
    monkeypatch.setattr(log_module, "WINDOW_SECONDS", 600)
    with capture_logs() as lines:
        for event in ["failed", "mended"] * 10 + ["failed"]:
            log.warning(event)
        ended = datetime.now(UTC)
        log.flush()
    summaries = [line for line in lines if line["event"] in ("failed", "mended")][-2:]
    assert [line["event"] for line in summaries] == ["mended", "failed"]
    first, last = (datetime.fromisoformat(line["last_at"]) for line in summaries)
    assert first <= last <= ended


def test_the_count_comes_by_itself(monkeypatch):
    monkeypatch.setattr(log_module, "WINDOW_SECONDS", 0.2)
    with capture_logs() as lines:
        for _ in range(100):
            log.warning("same")
        until(lambda: sum(line.get("repeated", 1) for line in lines) == 100)
