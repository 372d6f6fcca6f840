"""A real broker on a real file system that is, or becomes, full."""

import json
import os
import shutil
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from botocore.exceptions import ClientError

from harness.programs import require_linux
from tests.docs_pages import run_page
from tests.support.small_disk import MIB, SmallDisk
from tests.support.sqs import QueueClient, bodies, redrive, refused, until

LARGE = 100_000


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "disk", 24) as disk:
        yield disk


@pytest.fixture
def start(serve, disk):
    return lambda *args: serve("--data-dir", disk.mount_point / "data", *args, wrapper=disk.enter)


def text(number, size=LARGE):
    return f"{number:06}".ljust(size, "x")


def send_until_refused(queue, size=LARGE):
    sent = []
    while True:
        batch = [text(len(sent) + n, size) for n in range(2)]
        try:
            queue.send_all(batch)
        except ClientError as error:
            assert error.response["Error"]["Code"] == "OverLimit"
            return sent, error.response["Error"]["Message"]
        sent += batch


def drain(queue):
    found = []
    while messages := queue.receive():
        found += bodies(messages)
        entries = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
        assert "Failed" not in queue.delete_message_batch(Entries=entries)
    return found


def health(broker, query=""):
    try:
        reply = urlopen(f"{broker.url}/_fanq/health{query}")
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply).get("status")


def compact(broker):
    """After this the broker frees nothing by itself, and holds its whole reserve."""
    urlopen(
        Request(f"{broker.url}/_fanq/compact", b"{}", {"Content-Type": "application/json"})
    ).close()


def accepts_producers(broker):
    return health(broker) == (200, "ok")


def test_a_backlog_never_fills_the_disk_and_its_space_comes_back(start, disk):
    broker = start()
    queue = QueueClient(broker.client("sqs"), "jobs")
    sns, s3 = broker.client("sns"), broker.client("s3")
    topic = sns.create_topic(Name="orders")["TopicArn"]
    s3.create_bucket(Bucket="payloads")
    with refused("OverLimit", status=403):
        s3.put_object(Bucket="payloads", Key="larger than the disk", Body=bytes(25 * MIB))

    sent, reason = send_until_refused(queue)
    assert "disk is nearly full" in reason
    assert len(sent) * LARGE > 10 * MIB
    assert disk.free() > MIB
    compact(broker)
    disk.fill()
    until(lambda: health(broker) == (200, "full"))
    assert health(broker, "?for=producers")[0] == 503
    with refused("OverLimit", reason, 403):
        sns.publish(TopicArn=topic, Message="x")
    with refused("OverLimit", reason, 403):
        s3.put_object(Bucket="payloads", Key="small", Body=b"x")

    broker.kill()
    broker = start()
    queue.sqs = broker.client("sqs")
    assert drain(queue) == sent
    until(lambda: accepts_producers(broker))
    queue.send("again")
    disk.unfill()
    until(lambda: disk.used() < 4 * MIB)
    assert "commit failed" not in broker.final_output()


def test_consumers_and_dead_letters_go_on_when_another_program_fills_the_disk(start, disk):
    broker = start()
    dead = QueueClient(broker.client("sqs"), "dead")
    queue = QueueClient(dead.sqs, "jobs", **redrive(dead, 1))
    other = QueueClient(dead.sqs, "other")
    sent = [text(n) for n in range(40)]
    queue.send_all(sent)
    other.send_all(sent)
    compact(broker)
    disk.fill()
    until(lambda: health(broker) == (200, "full"))
    other.delete_queue()
    while queue.receive(VisibilityTimeout=0):
        pass
    assert sorted(drain(dead)) == sent


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("count", "size"), [(300, 200), (4000, 500), (60, LARGE)])
def test_consumers_go_on_while_another_program_takes_all_that_is_freed(
    start, disk, count, size, restart
):
    broker = start()
    queue = QueueClient(broker.client("sqs"), "jobs")
    sent, found = [text(n, size) for n in range(count)], []
    queue.send_all(sent)
    compact(broker)
    queue.sqs.meta.events.register("before-send", lambda **_: disk.fill())
    while messages := queue.receive():
        found += bodies(messages)
        entries = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
        assert "Failed" not in queue.delete_message_batch(Entries=entries)
        if restart and len(found) >= count // 3:
            broker.kill()
            broker, restart = start(), False
            queue.sqs = broker.client("sqs")
            queue.sqs.meta.events.register("before-send", lambda **_: disk.fill())
    assert found == sent
    assert "commit failed" not in broker.final_output()


def test_compact_on_a_full_disk_keeps_what_consumers_need(start, disk):
    broker = start()
    queue = QueueClient(broker.client("sqs"), "jobs")
    sent = [text(n, 2000) for n in range(1000)]
    queue.send_all(sent)
    compact(broker)
    for _ in range(5):
        disk.fill()
        compact(broker)
        assert (disk.path / "data/fanq.db-wal").stat().st_blocks * 512 > MIB
    disk.fill()
    assert drain(queue) == sent


def test_consumers_go_on_when_free_pages_hide_what_the_log_needs(serve, tmp_path):
    """The file's free pages have disk blocks, but the new pages in the log have none."""
    with SmallDisk(tmp_path / "disk", 256) as disk:
        broker = serve("--data-dir", disk.mount_point / "data", wrapper=disk.enter)
        purged, kept = (QueueClient(broker.client("sqs"), name) for name in ("purged", "kept"))
        sent, reserve = [text(n, 4000) for n in range(300)], disk.path / "data/fanq.reserve"
        purged.send_all([text(n, 50_000) for n in range(70)])
        compact(broker)
        kept.send_all(sent)
        purged.purge_queue()
        until(lambda: reserve.stat().st_size <= 3 * MIB)  # it follows the store's size
        disk.fill()
        assert drain(kept) == sent


@pytest.mark.parametrize("size", [500, LARGE])
@pytest.mark.parametrize("way_out", ["drain", "purge"])
def test_a_store_with_no_reserve_and_not_a_byte_free_can_be_worked_free(
    serve, start, disk, tmp_path, size, way_out
):
    """As an earlier version left it: the write-ahead log holds pages that the file cannot take."""
    broker = serve("--data-dir", "data", "--min-free-disk-bytes", 0)
    queue = QueueClient(broker.client("sqs"), "jobs")
    sent = [text(n, size) for n in range(min(400, 7 * MIB // size))]
    for first in range(0, len(sent), 5):
        queue.send_all(sent[first : first + 5])
    broker.kill()
    shutil.copytree(tmp_path / "data", disk.path / "data", ignore=shutil.ignore_patterns("*-shm"))
    disk.fill()

    broker = start()
    broker.wait_for_output("emptied the write-ahead log")
    assert health(broker) == (200, "full")
    queue.sqs = broker.client("sqs")
    if way_out == "drain":
        assert drain(queue) == sent
    else:
        queue.purge_queue()
    if size == LARGE:
        until(lambda: accepts_producers(broker))
        queue.send(text(0))
    broker.kill()
    queue.sqs = start().client("sqs")
    assert queue.counts() == (size == LARGE, 0, 0)


def test_health_fails_while_nothing_can_be_written_and_mends_with_no_call(serve):
    require_linux()
    broker = serve()
    queue = QueueClient(broker.client("sqs"), "jobs")

    def limit_files(size):
        subprocess.run(["prlimit", f"--pid={broker.process.pid}", f"--fsize={size}:"], check=True)

    limit_files(1)
    with refused("ServiceUnavailable", status=503):
        queue.send("x")
    broker.wait_for_output("store reloaded")
    assert health(broker)[0] == 503
    assert "can be written again" not in broker.output
    limit_files("unlimited")
    until(lambda: accepts_producers(broker))
    broker.wait_for_output("store can be written again")


@pytest.mark.parametrize("running", [True, False])
def test_compact_frees_a_purged_backlog_beside_one_that_stays(serve, tmp_path, running):
    broker = serve()
    kept, purged = (QueueClient(broker.client("sqs"), name) for name in ("kept", "purged"))
    sent = [text(n) for n in range(100)]
    purged.send_all(sent * 3)
    kept.send_all(sent)
    purged.purge_queue()
    if not running:
        broker.kill()
    command = [sys.executable, "-m", "fanq", "compact"]
    environment = os.environ | {"FANQ_ENDPOINT": broker.url}
    assert "now takes" in subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    file = (tmp_path / "fanq-data/fanq.db").stat()
    assert (file.st_blocks * 512 if running else file.st_size) < 11 * MIB
    broker.kill()
    kept.sqs = serve().client("sqs")
    assert drain(kept) == sent


def test_producers_are_refused_before_memory_runs_out_and_accepted_after_a_drain(serve):
    require_linux()
    broker = serve("--memory")
    queue = QueueClient(broker.client("sqs"), "jobs")
    urlopen(f"{broker.url}/_fanq/metrics").close()  # which starts a thread, and so maps memory
    with open(f"/proc/{broker.process.pid}/status") as status:
        [used] = [int(line.split()[1]) * 1024 for line in status if line.startswith("VmData")]
    limit = ["prlimit", f"--pid={broker.process.pid}", f"--data={used + 56 * MIB}"]
    subprocess.run(limit, check=True)
    for _ in range(2):
        sent, reason = send_until_refused(queue)
        assert "memory is nearly full" in reason
        assert len(sent) * LARGE > 8 * MIB
        assert drain(queue) == sent
        until(lambda: accepts_producers(broker))


def test_the_examples_do_what_the_page_shows(tmp_path):
    run_page("capacity.md", tmp_path)


@pytest.mark.parametrize("receive_first", [False, True])
@pytest.mark.parametrize("size", [100, 125_000, 200_000, MIB])
def test_producers_that_were_let_in_before_the_disk_filled_leave_the_reserve(
    start, disk, size, receive_first
):
    broker = start()
    queue = QueueClient(broker.client("sqs"), "jobs")
    compact(broker)
    queue.send("early")  # its measurement of the room is trusted for a second
    disk.fill()
    if receive_first:  # which frees the reserve
        assert queue.receive(VisibilityTimeout=0)
    accepted, statuses = [], []

    def send_is_over_limit():
        try:
            queue.send(text(0, size))
        except ClientError as error:
            statuses.append(error.response["ResponseMetadata"]["HTTPStatusCode"])
            return error.response["Error"]["Code"] == "OverLimit"
        accepted.append(text(0, size))
        return False

    until(send_is_over_limit)
    assert sorted(drain(queue)) == sorted(["early", *accepted])
    if size > 128 * 1024:
        assert not accepted
        assert set(statuses) <= {503, 403}
    else:
        assert statuses == [403]
        assert "commit failed" not in broker.final_output()
