import json

from tests.support.packages import python_with
from tests.support.sqs import QueueClient, until


def test_a_service_wires_its_own_fan_out_and_consumes_it(
    start_service, broker, sqs, left_to_aiohttp
):
    python = python_with("tomodachi", "tomodachi>=0.28,<0.29")
    broker.clock.freeze()
    service = start_service(
        python, "-m", "tomodachi", "run", "--production", "tomodachi_service.py"
    )
    assert sorted(service.reports(5)) == [
        ["billing", "large"],
        ["billing", "small"],
        ["receipts", "large"],
        ["receipts", "small"],
        ["review", "large"],
    ]
    billing, receipts = QueueClient(sqs, "billing"), QueueClient(sqs, "receipts")
    until(lambda: billing.counts() == receipts.counts() == (0, 0, 0))

    broker.clock.advance(seconds=60)
    [dead] = until(QueueClient(sqs, "review-failed").receive)
    assert json.loads(json.loads(dead["Body"])["Message"])["data"] == "large"
    assert left_to_aiohttp == []
