import json
import subprocess
import sys

from tests.topics.support import Wiring, fetch


def test_all_that_topics_store_moves_to_postgresql(start_broker, postgres_url, tmp_path, receiver):
    old = start_broker(data_dir=tmp_path / "data")
    wiring = Wiring(old)
    topic = wiring.topic()
    fifo = wiring.topic("orders.fifo", ArchivePolicy={"MessageRetentionPeriod": 1})
    denied = wiring.subscriber(topic, allowed=False)
    wiring.webhook(topic, receiver)
    receiver.script.append(503)
    message_id, archived_id = wiring.publish(topic), wiring.publish(fifo)
    old.wait_until_idle()
    refused, old_url = receiver.take().json, old.url
    old.stop()

    def fanq(command, *store):
        files = [tmp_path / "backup", "--backup-key-file", tmp_path / "backup.key"]
        subprocess.run([sys.executable, "-m", "fanq", command, *files, *store], check=True)

    fanq("export", "--data-dir", tmp_path / "data")
    fanq("import", "--store", postgres_url, "--key-file", tmp_path / "key")
    new = start_broker(store=postgres_url, key_file=tmp_path / "key")
    wiring = Wiring(new)

    assert wiring.publish(fifo) == archived_id
    assert [each["message_id"] for each in wiring.undelivered(denied.subscription)] == [message_id]
    assert wiring.fate(message_id, denied.subscription)["outcome"] == "kept"
    assert fetch(refused["SigningCertURL"].replace(old_url, new.url))[0] == 200
    new.clock.advance(seconds=20)
    assert receiver.take().json == refused
    policy = {"PointType": "Timestamp", "StartingPoint": "2020-01-01T00:00:00Z"}
    queue = wiring.subscriber(fifo, "late.fifo", raw=False, ReplayPolicy=policy)
    [message] = wiring.sqs.receive_message(QueueUrl=queue.url, WaitTimeSeconds=20)["Messages"]
    assert json.loads(message["Body"])["MessageId"] == archived_id
