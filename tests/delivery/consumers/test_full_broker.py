"""What goes on while producers are refused."""

import json
import shutil
import threading
from urllib.request import urlopen

import pytest
from botocore.exceptions import ClientError

from fanq.delivery import service
from fanq.storage.embedded.capacity.admission import EmbeddedCapacity
from tests.delivery.consumers.scene import FORGET, ROLE, WORK, Scene, refusal
from tests.services.lambda_.deploying import deploy
from tests.services.s3.test_notifications import REMOVED, drain, new_queue, to_queue
from tests.support.sqs import until


@pytest.fixture
def broker(start_broker, store_settings):
    return start_broker(max_stored_bytes=20_000, **store_settings)


def fill(scene):
    ballast = scene.queue("ballast")

    def is_refused():
        try:
            scene.sqs.send_message(QueueUrl=ballast.url, MessageBody="x" * 40_000)
        except ClientError as error:
            return error.response["Error"]["Code"] == "OverLimit"

    until(is_refused)


def waiting_source(scene):
    """Two messages, in a queue that gives a message up after two receives."""
    dead = scene.queue("dead")
    source = scene.queue("source", dead_letters=dead)
    scene.send(source, "a", "b")
    return source, dead


def enriching_pipe(scene, endpoint, source):
    endpoint.answer = lambda request: [each["body"].upper() for each in request.json]
    target = scene.queue("target")
    scene.pipe(source, target, Enrichment=WORK)
    return target


@pytest.mark.every_store
def test_a_pipe_with_an_enrichment_goes_on(scene, endpoint):
    source, _ = waiting_source(scene)
    fill(scene)

    target = enriching_pipe(scene, endpoint, source)

    assert (sorted(scene.bodies(target)), scene.count(source)) == (["A", "B"], 0)


@pytest.mark.every_store
def test_a_pipe_that_fires_and_forgets_goes_on(scene, endpoint):
    source, _ = waiting_source(scene)
    fill(scene)

    scene.pipe(source, WORK, TargetParameters=FORGET)

    assert scene.count(source) == 0
    assert sorted(each["body"] for sent in endpoint.requests for each in sent.json) == ["a", "b"]


@pytest.mark.parametrize("kind", ["enrichment", "fire and forget", "topic"])
def test_a_pipe_waits_for_the_last_room_and_uses_up_no_receive(scene, endpoint, monkeypatch, kind):
    source, dead = waiting_source(scene)
    monkeypatch.setattr(service, "ROOM_RETRY_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddedCapacity, "is_nearly_full", lambda _: True)
        if kind == "enrichment":
            enriching_pipe(scene, endpoint, source)
        elif kind == "fire and forget":
            scene.pipe(source, WORK, TargetParameters=FORGET)
        else:
            sns = scene.broker.client("sns")
            topic = sns.create_topic(Name="orders")["TopicArn"]
            for name in "first", "second":
                queue = new_queue(scene.broker, name, "sns", topic)[1]
                sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue)
            scene.pipe(source, topic)
        for _ in range(4):
            scene.retry()
        assert (scene.count(source), scene.count(dead)) == (2, 0)

    until(lambda: scene.count(source) == 0)

    assert scene.count(dead) == 0
    assert sum(len(sent.json) for sent in endpoint.requests) == (0 if kind == "topic" else 2)


@pytest.mark.every_store
def test_a_functions_outcome_reaches_its_destination(scene, endpoint):
    deploy(scene.functions, "work")
    done, is_full = scene.queue("done"), threading.Event()
    scene.functions.put_function_event_invoke_config(
        FunctionName="work", DestinationConfig={"OnSuccess": {"Destination": done.arn}}
    )
    endpoint.answer = lambda _: is_full.wait(60)
    scene.functions.invoke(FunctionName="work", InvocationType="Event", Payload="1")

    fill(scene)
    is_full.set()

    assert [json.loads(body)["requestPayload"] for body in scene.bodies(done)] == [1]
    assert "OverLimit" in refusal(
        scene.functions.invoke, FunctionName="work", InvocationType="Event"
    )


@pytest.mark.every_store
def test_a_webhook_gets_its_confirmations(scene, endpoint):
    sns = scene.broker.client("sns")
    topic = sns.create_topic(Name="orders")["TopicArn"]
    fill(scene)

    subscribed = sns.subscribe(
        TopicArn=topic, Protocol="http", Endpoint=endpoint.url, ReturnSubscriptionArn=True
    )
    urlopen(until(lambda: endpoint.requests)[0].json["SubscribeURL"]).close()
    link = f"{scene.broker.url}/?Action=Unsubscribe&SubscriptionArn={subscribed['SubscriptionArn']}"
    urlopen(link).close()

    assert until(lambda: endpoint.requests[1:])[0].json["Type"] == "UnsubscribeConfirmation"


@pytest.mark.every_store
def test_an_object_is_deleted_although_that_sends_a_notification(scene):
    s3 = scene.broker.client("s3")
    url, arn = new_queue(scene.broker, source="arn:aws:s3:::files")
    s3.create_bucket(Bucket="files")
    s3.put_object(Bucket="files", Key="large", Body=b"x")
    s3.put_bucket_notification_configuration(
        Bucket="files", NotificationConfiguration={"QueueConfigurations": [to_queue(arn, REMOVED)]}
    )
    fill(scene)

    s3.delete_object(Bucket="files", Key="large")

    events = [record for each in drain(scene.broker, url) for record in each.get("Records", [])]
    assert [event["eventName"] for event in events] == ["ObjectRemoved:Delete"]


@pytest.mark.every_store
def test_a_schedule_can_be_changed_but_not_added(scene):
    scheduler = scene.broker.client("scheduler")
    schedule = {
        "FlexibleTimeWindow": {"Mode": "OFF"},
        "Target": {"Arn": scene.queue("jobs").arn, "RoleArn": ROLE},
    }
    scheduler.create_schedule(Name="old", ScheduleExpression="rate(1 hour)", **schedule)
    fill(scene)

    scheduler.update_schedule(Name="old", ScheduleExpression="rate(2 hours)", **schedule)

    assert scheduler.get_schedule(Name="old")["ScheduleExpression"] == "rate(2 hours)"
    create = scheduler.create_schedule
    assert "OverLimit" in refusal(create, Name="new", ScheduleExpression="rate(1 hour)", **schedule)


def test_a_broker_starts_with_its_config_on_a_disk_that_has_become_full(start_broker, tmp_path):
    function = {
        "Runtime": "python3.12",
        "Handler": "index.handler",
        "Role": "arn:aws:iam::000000000000:role/function",
        "Code": {"ZipFile": "def handler(event, context): pass"},
    }
    template = {"Resources": {"F": {"Type": "AWS::Lambda::Function", "Properties": function}}}
    (tmp_path / "stack.json").write_text(json.dumps(template))
    (config := tmp_path / "fanq.toml").write_text("""
        queues.jobs = {}
        topics.orders = {}
        buckets.files = {}
        schedules.later = { expression = "at(2199-01-01T00:00:00)", target = { queue = "jobs" } }
        subscriptions = [{ topic = "orders", email = "ops@example.com" }]
        templates = [{ path = "stack.json" }]
    """)
    first = start_broker(config, data_dir=tmp_path / "data")
    jobs = Scene(first).queue("jobs")
    first.client("sqs").send_message(QueueUrl=jobs.url, MessageBody="waiting")
    first.stop()
    added = 'schedules.added = { expression = "rate(1 day)", target = { queue = "other" } }'
    config.write_text(f"queues.other = {{}}\n{added}\n{config.read_text()}")

    least_free = 10 * shutil.disk_usage(tmp_path).total
    scene = Scene(start_broker(config, data_dir=tmp_path / "data", min_free_disk_bytes=least_free))

    assert "OverLimit" in refusal(scene.send, jobs, "more")
    assert scene.bodies(jobs) == ["waiting"]
    assert scene.broker.client("scheduler").get_schedule(Name="added")["State"] == "ENABLED"
