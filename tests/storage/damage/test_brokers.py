"""What clients and operators see of a damaged store, of either kind."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing
from urllib.request import urlopen

import asyncpg
import pytest
from botocore.exceptions import ClientError
from click.testing import CliRunner

from fanq.broker.cli import main
from fanq.storage.bit_errors import flipped
from fanq.storage.embedded import journal
from tests.storage.damage.support import FRAME, wiped
from tests.support.process import BrokerProcess
from tests.support.sqs import QueueClient, bodies, until

TEXTS = [f"{n} {'x' * 33_000}" for n in range(4)]
"""Each fills a page of the embedded store."""


class Stored:
    """A store's settings, and its rows while no broker runs."""

    def __init__(self, settings):
        self.settings = settings

    def change(self, what, change):
        """Change the first message, the first record, or the definition of a queue `orders`."""
        if url := self.settings.get("store"):
            return asyncio.run(self._change_in_postgres(url, what, change))
        table, column, rest = {
            "message": ("page_messages", "data", "ORDER BY id"),
            "record": ("records", "value", ""),
            "queue": ("catalog", "data", "WHERE key LIKE '%:orders%'"),
        }[what]
        with closing(sqlite3.connect(self.settings["data_dir"] / "fanq.db")) as file, file:
            row, value = file.execute(f"SELECT rowid, {column} FROM {table} {rest}").fetchone()
            file.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (change(value), row))
        return None

    async def _change_in_postgres(self, url, what, change):
        table, rest = {
            "message": ("messages", "ORDER BY sequence"),
            "record": ("records", ""),
            "queue": ("resources", "WHERE key LIKE '%:orders%'"),
        }[what]
        connection = await asyncpg.connect(url)
        value = await connection.fetchval(f"SELECT data FROM {table} {rest}")
        await connection.execute(
            f"UPDATE {table} SET data = $1 WHERE data = $2", change(value), value
        )
        await connection.close()

    def run(self, *words, status=0):
        options = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]
        result = CliRunner().invoke(main, [*map(str, words), *options], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def files(self):
        folder = self.settings.get("data_dir")
        return folder and {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=["embedded", "postgres"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "CHECKPOINT_BYTES", 1000)
    if request.param == "postgres":
        return Stored(
            {"store": request.getfixturevalue("postgres_url"), "key_file": tmp_path / "key"}
        )
    return Stored({"data_dir": tmp_path / "data"})


def fill(stored, start_broker, name="orders"):
    broker = start_broker(**stored.settings)
    queue = QueueClient(broker.client("sqs"), name)
    for n, text in enumerate(TEXTS):
        order = {"MessageGroupId": "a", "MessageDeduplicationId": str(n)}
        queue.send(text, **order if name.endswith(".fifo") else {})
    broker.stop()


def drain(sqs, name="orders"):
    url, found = sqs.get_queue_url(QueueName=name)["QueueUrl"], []
    while messages := sqs.receive_message(QueueUrl=url, WaitTimeSeconds=int(not found)).get(
        "Messages"
    ):
        found += bodies(messages)
        sqs.delete_message(QueueUrl=url, ReceiptHandle=messages[0]["ReceiptHandle"])
    return found


def get(url, path):
    with urlopen(f"{url}/_fanq/{path}", timeout=30) as response:
        return response.read().decode()


@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_a_lost_message_costs_no_other_and_everything_tells_of_it(stored, start_broker, name):
    fill(stored, start_broker, name)
    stored.change("message", wiped)
    broker = start_broker(**stored.settings)
    sqs = broker.client("sqs")
    url = sqs.get_queue_url(QueueName=name)["QueueUrl"]
    assert sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert 'fanq_store_damage_total{lost="true"} 1.0' in get(broker.url, "metrics")
    assert drain(sqs, name) == TEXTS[1:]
    counts = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert counts["ApproximateNumberOfMessagesNotVisible"] == "0"
    health = json.loads(get(broker.url, "health"))
    assert health["status"] == "damaged"
    assert "orders" not in health["reason"]
    assert f":{name}: 1 message is lost" in stored.run("verify", status=1)


@pytest.mark.parametrize("what", ["message", "record", "queue"])
def test_a_flipped_bit_is_listed_and_salvage_loses_nothing(stored, start_broker, tmp_path, what):
    fill(stored, start_broker)
    assert "no damage" in stored.run("verify")
    stored.change(what, lambda value: flipped(value, 200))
    before = stored.files()
    assert "One flipped bit was corrected" in stored.run("verify", status=1)
    assert "Nothing is lost" in stored.run("salvage", "--to", tmp_path / "new")
    assert stored.files() == before
    new = {"data_dir": tmp_path / "new", "key_file": stored.settings.get("key_file")}
    for settings in (new, stored.settings):
        assert drain(start_broker(**settings).client("sqs")) == TEXTS


def test_salvage_lists_what_is_lost_and_its_store_is_sound(stored, start_broker, tmp_path):
    fill(stored, start_broker)
    stored.change("message", wiped)
    stored.change("record", wiped)
    listed = stored.run("salvage", "--to", tmp_path / "new")
    assert ":orders: 1 message is lost" in listed
    assert "The record is lost" in listed
    assert ("--key-file" in listed) == bool(stored.settings.get("key_file"))
    assert "not empty" in stored.run("salvage", "--to", tmp_path / "new", status=1)
    broker = start_broker(data_dir=tmp_path / "new", key_file=stored.settings.get("key_file"))
    assert drain(broker.client("sqs")) == TEXTS[1:]
    assert json.loads(get(broker.url, "health")) == {"status": "ok"}


def test_a_queue_whose_attributes_are_lost_keeps_its_messages_and_is_closed(stored, start_broker):
    fill(stored, start_broker)
    stored.change("queue", wiped)
    broker = start_broker(**stored.settings)
    sqs = broker.client("sqs")
    url = sqs.get_queue_url(QueueName="orders")["QueueUrl"]
    with pytest.raises(ClientError, match="explicit"):
        broker.client("sqs", aws_access_key_id="1" * 12).receive_message(QueueUrl=url)
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": ""})
    assert drain(sqs) == TEXTS


def test_a_bit_in_the_log_of_a_killed_broker_loses_nothing(tmp_path):
    stored, texts = Stored({"data_dir": tmp_path / "data"}), [str(n) for n in range(40)]
    with BrokerProcess("--data-dir", "data", cwd=tmp_path) as broker:
        queue = QueueClient(broker.client("sqs"), "orders")
        for text in texts:
            queue.send(text)
    log = tmp_path / "data" / "fanq.db-wal"
    log.write_bytes(flipped(log.read_bytes(), 8 * (log.stat().st_size - 30 * FRAME - 100)))
    before = stored.files()
    assert "write-ahead log" in stored.run("verify", status=1)
    assert "Nothing is lost" in stored.run("salvage", "--to", tmp_path / "new")
    assert "within" in stored.run("salvage", "--to", tmp_path / "data" / "new", status=1)
    assert stored.files() == before
    with BrokerProcess("--data-dir", "data", cwd=tmp_path) as broker:
        assert drain(broker.client("sqs")) == texts
        broker.wait_for_output("store damaged")


@pytest.mark.parametrize("left", [None, 0, 0.5], ids=["deleted", "emptied", "cut in half"])
def test_commits_that_are_missing_from_the_log_of_a_killed_broker_are_reported(tmp_path, left):
    stored, log = Stored({"data_dir": tmp_path / "data"}), tmp_path / "data" / "fanq.db-wal"
    mark = log.with_name("fanq.latest")
    with BrokerProcess("--data-dir", "data", cwd=tmp_path) as broker:
        QueueClient(broker.client("sqs"), "orders")
        broker.process.terminate()
        broker.process.wait()
    with BrokerProcess("--data-dir", "data", cwd=tmp_path) as broker:
        QueueClient(broker.client("sqs"), "orders").send("x" * 200_000)
        until(lambda: mark.exists() and mark.read_bytes())
    assert "no damage" in stored.run("verify")
    if left is None:
        log.unlink()
    else:
        os.truncate(log, int(log.stat().st_size * left))

    assert "commits are missing" in stored.run("verify", status=1)
    with BrokerProcess("--data-dir", "data", cwd=tmp_path) as broker:
        broker.wait_for_output("commits are missing")
    (tmp_path / "data" / "fanq.damage").unlink()
    assert "no damage" in stored.run("verify")


def test_verify_tells_a_lost_file_from_a_mistyped_folder(tmp_path, start_broker):
    stored = Stored({"data_dir": tmp_path / "data"})
    assert "no store" in stored.run("verify", status=1)
    start_broker(**stored.settings).stop()
    (tmp_path / "data" / "fanq.db").write_bytes(b"")
    assert "fanq.db is empty" in stored.run("verify", status=1)


def test_a_bit_in_the_format_stops_a_start_but_not_a_salvage(tmp_path, start_broker):
    stored = Stored({"data_dir": tmp_path / "data"})
    fill(stored, start_broker)
    file = tmp_path / "data" / "fanq.db"
    file.write_bytes(flipped(file.read_bytes(), 63 * 8 + 3))
    assert "Nothing is lost" in stored.run("salvage", "--to", tmp_path / "new")
    assert drain(start_broker(data_dir=tmp_path / "new").client("sqs")) == TEXTS
