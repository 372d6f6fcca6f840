"""The http and https protocols."""

from urllib.parse import urlsplit

from fanq.delivery.notification import Notification
from fanq.delivery.route import TargetRequest
from fanq.topics import errors
from fanq.topics.protocols.base import SubscriptionProtocol


class Http(SubscriptionProtocol):
    name = target_type = "http"
    map_type = "webhook"
    has_outbox = has_delivery_policy = confirmed_by_visit = takes_raw_delivery = True

    def checked_endpoint(self, endpoint: str, *, fifo_topic: bool) -> str:
        if not endpoint.startswith(f"{self.name}://"):
            raise errors.invalid_parameter("Endpoint must match the specified protocol")
        try:
            url = urlsplit(endpoint)
            is_valid = url.hostname and url.port != 0 and " " not in endpoint
            is_valid = is_valid and "\\" not in url.netloc  # no request could be made to it
        except ValueError:
            is_valid = False
        if not is_valid:
            raise errors.invalid_parameter("Endpoint Reason: not a valid URL")
        return endpoint

    def request(
        self, notification: Notification, subscription_arn: str, content_type: str
    ) -> TargetRequest:
        headers = {
            "x-amz-sns-message-type": notification.type,
            "x-amz-sns-message-id": notification.message_id,
            "x-amz-sns-topic-arn": subscription_arn.rpartition(":")[0],
            "Content-Type": content_type,
            "User-Agent": "Amazon Simple Notification Service Agent",
            "Accept-Encoding": "gzip,deflate",
        }
        if notification.type != "SubscriptionConfirmation":
            headers["x-amz-sns-subscription-arn"] = subscription_arn
        if notification.raw:
            headers["x-amz-sns-rawdelivery"] = "true"
        if notification.trace_header and notification.trace_header.isprintable():
            headers["X-Amzn-Trace-Id"] = notification.trace_header
        return TargetRequest(notification.body.encode(), headers)


class Https(Http):
    name = "https"
