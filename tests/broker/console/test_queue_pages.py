import json
import re

import pytest
from botocore.exceptions import ClientError
from playwright.sync_api import expect

from fanq.queues import attributes
from tests.support.sqs import QueueClient, redrive

pytestmark = pytest.mark.xdist_group("browser")


def stored(kit, name):
    url = kit.queue_url(name)
    return kit.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]


def test_the_list_counts_sorts_finds_and_keeps_up(console, kit):
    kit.clock.freeze()
    work, _ = QueueClient(kit.sqs, "work"), QueueClient(kit.sqs, "idle")
    for number in range(5):
        work.send(str(number))
    work.send("later", DelaySeconds=900)
    kit.sqs.receive_message(QueueUrl=work.url, MaxNumberOfMessages=2, VisibilityTimeout=900)
    kit.clock.advance(seconds=125)
    console.open("queues")
    cells = console.row("work").get_by_role("cell")
    expect(cells).to_have_text(["work", "3", "2", "1", "2 min 5 s", "0/s", "0/s"])

    names = console.main.get_by_role("link")
    expect(names).to_have_text(["idle", "work"])
    console.button("Visible").click()
    expect(names).to_have_text(["work", "idle"])
    console.field("Find a queue").fill("IDL")
    expect(names).to_have_text(["idle"])
    QueueClient(kit.sqs, "idle-too")
    expect(names).to_have_text(["idle", "idle-too"])


def test_a_queue_is_created_with_its_settings_after_a_refusal_is_mended(console, kit):
    dead = QueueClient(kit.sqs, "dead.fifo")
    console.open("queues")
    console.button("Create queue").click()
    console.field("FIFO").check()
    console.field("Content-based deduplication").check()
    console.field("Dead-letter queue").select_option(label="dead.fifo")
    console.button("Add tag").click()
    console.fill({"Name": "jobs", "Visibility timeout": "99999", "Maximum receives": "7"})
    console.fill({"Tag 1 name": "team", "Tag 1 value": "core"})
    console.button("Create").click()
    expect(console.dialog.get_by_role("alert")).to_contain_text("VisibilityTimeout")

    console.field("Visibility timeout").fill("45")
    console.submit("Create")
    expect(console.main.get_by_role("heading", level=1)).to_have_text("jobs.fifo")
    made = stored(kit, "jobs.fifo")
    assert (made["VisibilityTimeout"], made["ContentBasedDeduplication"]) == ("45", "true")
    assert json.loads(made["RedrivePolicy"]) == {
        "deadLetterTargetArn": dead.arn,
        "maxReceiveCount": 7,
    }
    assert kit.sqs.list_queue_tags(QueueUrl=kit.queue_url("jobs.fifo"))["Tags"] == {"team": "core"}


def test_the_form_has_every_setting_with_the_brokers_default_and_range(console, kit):
    queue = QueueClient(kit.sqs, "jobs.fifo")
    console.open()
    settings = console.page.evaluate(
        "import('./console/queues/settings.js').then((module) => module.SETTINGS)"
    )
    assert {each["name"] for each in settings} == set(attributes._FIFO_SETTINGS) - {"FifoQueue"}
    kit.sqs.create_queue(QueueName="plain.fifo", Attributes={"FifoQueue": "true"})
    defaults = {"KmsDataKeyReusePeriodSeconds": "300"} | stored(kit, "plain.fifo")
    for each in settings:
        assert each.get("initial") == defaults.get(each["name"])
        for bound, beyond in zip(each.get("range", ()), (-1, 1), strict=False):
            kit.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={each["name"]: str(bound)})
            with pytest.raises(ClientError):
                change = {each["name"]: str(bound + beyond)}
                kit.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes=change)


def test_saving_sends_only_what_changed_and_asks_before_shortening_retention(console, kit):
    dead = QueueClient(kit.sqs, "dead")
    queue = QueueClient(kit.sqs, "jobs", **redrive(dead, 2))
    kit.sqs.tag_queue(QueueUrl=queue.url, Tags={"old": "x"})
    console.open("queues/jobs/settings")
    console.field("Dead-letter queue").select_option(label="None")
    console.fill({"Retention": "600", "Tag 1 name": "new"})
    kit.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={"DelaySeconds": "9"})
    console.button("Save changes").click()
    expect(console.dialog).to_contain_text("older than the new retention are deleted")
    assert stored(kit, "jobs")["MessageRetentionPeriod"] == "345600"

    console.submit("Save")
    expect(console.field("Delivery delay")).to_have_value("9")
    saved = stored(kit, "jobs")
    assert (saved["MessageRetentionPeriod"], saved.get("RedrivePolicy")) == ("600", None)
    assert kit.sqs.list_queue_tags(QueueUrl=queue.url)["Tags"] == {"new": "x"}


def test_a_sent_message_is_shown_exactly_and_not_consumed(console, kit):
    queue = QueueClient(kit.sqs, "jobs")
    body = '{"id":12345678901234567890,"id":1.10,\n"note":"a, \\"b\\": {é}","none":[ ]}'
    console.open("queues/jobs")
    console.button("Send message").click()
    console.button("Add attribute").click()
    console.field("Attribute 1 type").select_option("Number")
    console.fill({"Body": body, "Attribute 1 name": "weight", "Attribute 1 value": "12"})
    console.submit("Send")

    console.main.locator("summary").click()
    shown = console.main.get_by_role("figure", name="Body").locator("pre")
    assert shown.text_content().split("\n") == [
        "{",
        '  "id": 12345678901234567890,',
        '  "id": 1.10,',
        '  "note": "a, \\"b\\": {é}",',
        '  "none": [ ]',
        "}",
    ]
    console.button("Raw").click()
    assert shown.text_content() == body
    expect(console.row("weight").get_by_role("cell")).to_have_text(["weight", "Number", "12"])
    [message] = queue.receive(MessageSystemAttributeNames=["All"])
    assert (message["Body"], message["Attributes"]["ApproximateReceiveCount"]) == (body, "1")


def test_messages_are_paged_searched_across_requests_and_deleted_one_by_one(console, kit):
    queue = QueueClient(kit.sqs, "jobs")
    for number in range(30):
        queue.send(f"job {number} " + "x" * 400_000 * (number > 2))
    queue.send("the Needle")
    console.open("queues/jobs")
    lines = console.main.locator("summary")
    expect(lines.first).to_contain_text("job 0")
    shown = lines.count()
    console.button("Next").click()
    expect(lines.first).to_contain_text(f"job {shown} ")
    console.button("Previous").click()
    expect(lines.first).to_contain_text("job 0")

    requests = console.record_requests()
    console.field("Search bodies, ids and attributes").fill("needle")
    expect(console.main.get_by_role("status")).to_have_text("1 found in 31 messages")
    assert sum("search=needle" in request.url for request in requests) > 1
    lines.click()
    console.button("Delete message").click()
    console.submit("Delete")
    expect(console.figure("Visible")).to_have_text("30")
    expect(lines).to_have_count(0)


def test_a_blocked_group_says_why_and_is_freed_by_deleting_its_head(console, kit):
    kit.clock.freeze()
    queue = QueueClient(kit.sqs, "jobs.fifo")
    for group, body in ("stuck", "poison"), ("stuck", "next"), ("free", "other"):
        queue.send(body, MessageGroupId=group, MessageDeduplicationId=body)
    kit.sqs.receive_message(QueueUrl=queue.url, VisibilityTimeout=120)
    console.open("queues/jobs.fifo")
    expect(console.main.locator("summary").first).to_contain_text(
        re.compile("In flight.*1 receive")
    )
    console.link("Groups").click()
    expect(console.row("stuck")).to_contain_text("is in flight, and is visible in 2 min")
    expect(console.row("free")).to_contain_text("Ready")
    console.button("Delete the first message of stuck").click()
    console.submit("Delete")
    expect(console.row("stuck")).to_contain_text("Ready")
    assert [each.text for each in kit.peek("jobs.fifo")] == ["next", "other"]


def test_purging_and_deleting_ask_first(console, kit):
    QueueClient(kit.sqs, "jobs").send("precious")
    console.open("queues/jobs")
    for action in "Purge", "Delete queue":
        console.button(action).click()
        expect(console.dialog).to_contain_text("1 message")
        console.page.keyboard.press("Enter")  # the focus starts on Cancel
        expect(console.dialog).to_have_count(0)
    assert len(kit.peek("jobs")) == 1

    console.button("Purge").click()
    console.submit("Purge")
    expect(console.main).to_contain_text("No messages")
    console.button("Delete queue").click()
    console.submit("Delete")
    expect(console.main).to_contain_text("Nothing here yet")
    console.open("queues/jobs")
    expect(console.main.get_by_role("alert")).to_contain_text("does not exist")


def test_a_redrive_shows_its_progress_and_can_be_cancelled(console, kit, shop):
    kit.clock.freeze()
    shop.fail_to_bill(6)
    console.open("queues/billing-dead/redrive")
    console.button("Start redrive").click()
    console.field("Messages a second").fill("1")
    console.submit("Start")
    latest = console.main.locator(".task").first
    expect(latest).to_contain_text(re.compile("Running[01] of 6"))
    kit.clock.advance(seconds=2)
    expect(latest.get_by_role("progressbar")).to_have_attribute("value", re.compile("[23]"))
    console.button("Cancel redrive").click()
    expect(latest).to_contain_text("Cancelled")

    console.button("Start redrive").click()
    console.submit("Start")
    expect(latest).to_contain_text("Completed")
    assert (len(kit.peek("billing")), kit.peek("billing-dead")) == (6, [])


def test_the_live_tab_copies_what_a_consumer_takes_at_once(console, kit, shop):
    console.open("queues/shipping/live")
    expect(console.main).to_contain_text("Listening")
    shop.order("physical")
    expect(console.main.locator("summary")).to_contain_text('"order": 1041')
    console.button("Stop").click()
    expect(console.main).to_contain_text("Stopped: 1 message")
