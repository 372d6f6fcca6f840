import re

import pytest
from playwright.sync_api import expect

from tests.broker.console.shop import backlog_alarm

pytestmark = pytest.mark.xdist_group("browser")


def test_charts_alarms_and_billable_requests_follow_the_traffic(console, kit, shop):
    kit.clock.freeze()
    for name, threshold in ("a calm one", 100), ("backlog", 2):
        kit.client("cloudwatch").put_metric_alarm(**backlog_alarm(name, threshold))
    for _ in range(3):
        shop.order("digital")
    kit.clock.advance(seconds=60)
    shop.order("physical")
    for _ in range(2):
        kit.sqs.receive_message(QueueUrl=kit.queue_url("billing-dead"))

    console.open("metrics")
    console.field("Charts of").select_option(label="Queue billing")
    traffic = console.field("Traffic")
    expect(traffic).to_contain_text("Sent 1")
    traffic.get_by_role("slider").press("ArrowLeft")
    expect(traffic).to_contain_text("Sent 3")
    expect(console.field("Depth")).to_contain_text("Visible 4")
    alarms = console.main.get_by_role("table", name="Alarms").locator("tbody tr")
    expect(alarms).to_contain_text(["In alarmbacklog", "OKa calm one"])
    billed = console.main.get_by_role("table", name="Billable requests").get_by_role("row")
    expect(billed.filter(has_text="billing-dead")).to_contain_text(re.compile(r"[1-9]\d*%"))

    console.open("topics/orders/metrics")
    notifications = console.field("Notifications")
    notifications.get_by_role("slider").press("ArrowLeft")
    expect(notifications).to_contain_text("Filtered out 3")
    for span, period in ("3 h", "2 min"), ("1 d", "15 min"), ("7 d", "2 h"):
        console.button(span).click()
        expect(notifications).to_contain_text(f"total per {period}")
