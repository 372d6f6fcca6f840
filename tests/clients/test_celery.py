import pytest

from tests.support.packages import python_with
from tests.support.sqs import QueueClient, until

# kombu builds its receives by hand, in the protocol that the installed botocore speaks.
VERSIONS = {
    "json": ["celery[sqs]>=5.6,<6"],
    "query": ["celery[sqs]>=5.3,<5.4", "kombu>=5.3,<5.4", "boto3>=1.26,<1.27"],
}
WORKER = ["-m", "celery", "--app", "celery_app", "worker", "--concurrency", "1"]


@pytest.fixture(params=VERSIONS)
def python(request):
    return python_with(f"celery-{request.param}", *VERSIONS[request.param])


def test_a_worker_runs_a_chain_of_tasks(python, run, start_service, sqs, left_to_aiohttp):
    run(python, "celery_app.py")
    assert start_service(python, *WORKER).reports(3) == [3, 13, 113]
    queue = QueueClient(sqs, "celery")
    assert queue.attributes()["VisibilityTimeout"] == "1800", "kombu made the queue"
    until(lambda: queue.counts() == (0, 0, 0))
    assert left_to_aiohttp == []


def test_a_failing_task_backs_off_by_its_receive_count(python, run, start_service, broker, sqs):
    queue = QueueClient(sqs, "celery", VisibilityTimeout=43_200)
    broker.clock.freeze()
    run(python, "celery_app.py", PREDEFINED_QUEUE=queue.url)
    timeouts = []

    async def note_timeouts(api, action, call, request, proceed):
        result = await proceed()
        if action.name == "ChangeMessageVisibility":
            timeouts.append(request.visibility_timeout)
        return result

    broker.server.dispatcher.interceptors.append(note_timeouts)
    worker = start_service(python, *WORKER, PREDEFINED_QUEUE=queue.url)
    until(lambda: timeouts == [600])
    broker.clock.advance(seconds=600)
    until(lambda: timeouts == [600, 7200])
    assert worker.reports(2) == ["failed", "failed"]
