"""The inbox that takes the place of email and SMS. Nothing is sent."""

from collections.abc import AsyncIterator
from typing import Self

from msgspec import Struct, msgpack

from fanq.core.clock import Millis
from fanq.core.records import Record, Records
from fanq.core.turns import Turns
from fanq.topics.letters import Letter
from fanq.topics.shelf import BoundedShelf, Spawn
from fanq.topics.subscription import Subscription


class Captured(Struct, omit_defaults=True):
    message_id: str
    at: Millis
    protocol: str
    endpoint: str
    body: str
    account: str
    """Owns the subscription, or published to the phone number."""
    region: str
    type: str = "Notification"
    subject: str | None = None
    topic_arn: str | None = None

    @classmethod
    def of(cls, subscription: Subscription, letter: Letter, now: Millis) -> Self:
        return cls(
            letter.message_id,
            now,
            subscription.protocol,
            subscription.endpoint,
            letter.body,
            subscription.owner,
            subscription.region,
            letter.type,
            letter.subject,
            subscription.topic_arn,
        )


class Inbox:
    def __init__(self, records: Records, spawn: Spawn, turns: Turns) -> None:
        self._shelf = BoundedShelf(records, "inbox", spawn, turns)

    def record(self, captured: Captured) -> Record:
        return self._shelf.record(msgpack.encode(captured), captured.at)

    async def read(self, account: str, endpoint: str | None) -> AsyncIterator[Captured]:
        """What an account's endpoints, or one of them, were sent. Newest first."""
        async for value in self._shelf.containing(endpoint or account):
            captured = msgpack.decode(value, type=Captured)
            if captured.account == account and endpoint in (None, captured.endpoint):
                yield captured
