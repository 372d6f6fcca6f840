import shutil
from pathlib import Path

from tests.broker.auth.support import HOME
from tests.support.refusals import refusal

EXAMPLE = Path(__file__).parents[3] / "config" / "hardened.toml"
TOPIC = f"arn:aws:sns:us-east-1:{HOME}:orders"


def test_the_hardened_example_carries_an_order_and_allows_no_more(serve, start_broker, tmp_path):
    secrets = tmp_path / "secrets"
    secrets.mkdir()
    for user in "operator", "checkout", "billing":
        (secrets / user).write_text(f"secret of {user}\r\n", "utf-8-sig")  # as Notepad saves
    start_broker(tls_self_signed=True, data_dir=tmp_path / "generated").stop()
    certificate = shutil.copy(tmp_path / "generated" / "tls-cert.pem", secrets / "tls.crt")
    shutil.copy(tmp_path / "generated" / "tls-key.pem", secrets / "tls.key")
    on_loopback = "--config", shutil.copy(EXAMPLE, tmp_path), "--host", "127.0.0.1"
    assert serve(*on_loopback).terminate() == 0
    broker = serve(*on_loopback)

    def client(user, service):
        keys = {"aws_access_key_id": user.upper(), "aws_secret_access_key": f"secret of {user}"}
        return broker.client(service, **keys, verify=str(certificate))

    assert broker.url.startswith("https://")
    assert len(client("operator", "kms").list_keys()["Keys"]) == 1
    checkout = client("checkout", "sns")
    checkout.publish(TopicArn=TOPIC, Message="order 7")
    assert refusal(checkout.delete_topic, TopicArn=TOPIC)["Code"] == "AuthorizationError"
    by_mail = {"TopicArn": TOPIC, "Protocol": "email", "Endpoint": "ann@example.com"}
    assert refusal(client("operator", "sns").subscribe, **by_mail)["Code"] == "AuthorizationError"

    queue = {"QueueUrl": f"{broker.url}/{HOME}/billing"}
    assert refusal(client("billing", "sqs").receive_message, **queue)["Code"] == "AccessDenied"
    session = client("billing", "sts").assume_role(
        RoleArn=f"arn:aws:iam::{HOME}:role/billing-worker", RoleSessionName="worker"
    )["Credentials"]
    worker = broker.client(
        "sqs",
        aws_access_key_id=session["AccessKeyId"],
        aws_secret_access_key=session["SecretAccessKey"],
        aws_session_token=session["SessionToken"],
        verify=str(certificate),
    )
    assert [each["Body"] for each in worker.receive_message(**queue)["Messages"]] == ["order 7"]
    assert refusal(worker.purge_queue, **queue)["Code"] == "AccessDenied"
