"""A subscription that follows the Standard Webhooks specification, as a route."""

import random
from binascii import b2a_base64
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from fanq.core.runtime.clock import DAY, SECOND, Clock, Millis
from fanq.delivery.notification import Notification
from fanq.delivery.route import TargetRequest
from fanq.queues.message import Entry
from fanq.topics.publishing.route import SubscriptionRoute

TARGET_TYPE = "standard-webhook"
_JITTER = 0.1
"""A retry comes up to this share of its delay early, so it is due once the delay has passed."""
_LONGEST_RETRY_AFTER = DAY


class WebhookRoute(SubscriptionRoute):
    may_resend = True  # the standard has receivers deduplicate by `webhook-id`

    def __init__(self, *route: Any, clock: Clock) -> None:
        super().__init__(*route)
        assert self.subscription.webhook
        self.webhook = self.subscription.webhook
        self.target_type, self.raw = TARGET_TYPE, True
        self.retry_after: Millis = 0
        """The wait that the last refusal asked for. Read it before the next `await`."""
        self._clock = clock
        # To copy a keyed hash costs a quarter as much as the standard library's `hmac.digest`.
        self._signers = [
            (HMAC(each.key, SHA256()), each.expires_at) for each in self.webhook.secrets
        ]
        settings = self.webhook.settings
        self._headers = {"content-type": settings.content_type, "user-agent": "fanq"} | {
            name.lower(): value for name, value in settings.headers.items()
        }

    async def request(self, notification: Notification) -> TargetRequest:
        if notification.is_confirmation:
            return await super().request(notification)
        if notification.data_key:
            notification = await self.unseal(notification)
        # The real time, since a receiver compares it with its own clock.
        timestamp, now = str(self._clock.source() // SECOND), self._clock.now()
        body = notification.body.encode()
        signed = f"{notification.message_id}.{timestamp}.".encode() + body
        signatures = []
        for signer, expires_at in self._signers:
            if expires_at > now:
                (mac := signer.copy()).update(signed)
                signatures.append("v1," + b2a_base64(mac.finalize(), newline=False).decode())
        headers = {
            "webhook-id": notification.message_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(signatures),
        }
        return TargetRequest(body, self._headers | headers)

    def retries_status(self, status: int) -> bool:
        return True

    def saw_refusal(self, headers: Mapping[str, str]) -> None:
        wait = _wait_in(headers.get("Retry-After", ""), self._clock.source())
        self.retry_after = max(0, min(wait, _LONGEST_RETRY_AFTER))

    def retry_at(self, entry: Entry, now: Millis) -> Millis | None:
        schedule = self.webhook.settings.retry_schedule
        if entry.receive_count > len(schedule):
            return None
        delay = schedule[entry.receive_count - 1] * SECOND
        return now + int(delay * (1 - random.random() * _JITTER))

    @property
    def per_second(self) -> float | None:
        return self.webhook.settings.rate_limit


def _wait_in(retry_after: str, now: Millis) -> Millis:
    """The header holds seconds or a date. Anything else asks for no wait."""
    from email.utils import parsedate_to_datetime

    try:
        if retry_after.strip().isdigit():
            return int(retry_after) * SECOND
        date = parsedate_to_datetime(retry_after)
        return int(date.replace(tzinfo=date.tzinfo or UTC).timestamp() * SECOND) - now
    except (ValueError, OverflowError):
        return 0
