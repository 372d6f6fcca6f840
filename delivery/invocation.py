"""Calling a function or an HTTP endpoint and waiting for its reply, and how that can fail."""

import asyncio
from abc import abstractmethod
from typing import Self

import msgspec

from fanq.core.api.text import parse_json
from fanq.delivery.leases import Lease
from fanq.delivery.route import Route, TargetRequest
from fanq.delivery.target import OutboxTarget

PAYLOAD_BYTES = 6 * 2**20
"""Lambda's limit for an event, and for a result."""
ASYNC_PAYLOAD_BYTES = 2**20
"""Lambda's limit for an asynchronous event."""
_MESSAGE_CHARACTERS = 200


class InvocableTarget(OutboxTarget):
    """A source whose messages wait in a queue of its own, such as a pipe, needs no outbox."""

    @abstractmethod
    async def invoke(self, route: Route, request: TargetRequest, lease: Lease) -> bytes:
        """The reply's body, or `InvocationError`. Nothing is sent once the lease is lost."""

    async def invoke_later(self, route: Route, payload: bytes) -> str:
        """Store a JSON event, made of leased messages, in the target's outbox. Returns its id."""
        raise DeliveryError("The target takes no asynchronous invocations")

    def concurrency(self, address: str) -> int | None:
        """The most invocations at once on this node, if there is a limit."""
        return None

    def slots(self, address: str) -> asyncio.Semaphore | None:
        """What enforces that limit, across all sources."""
        return None


class DeliveryError(Exception):
    """Events were not taken. The text quotes no message, so it may be logged."""


class InvocationError(DeliveryError):
    """A function or an endpoint did not take an event.

    `report` is Lambda's error document, which may quote a message. `has_run` is false if the
    function was out of reach or throttled, and so never saw the event.
    """

    def __init__(
        self,
        reason: str,
        kind: str = "Runtime.Unknown",
        *,
        report: bytes | None = None,
        has_run: bool = True,
    ) -> None:
        super().__init__(reason)
        self.report = report or msgspec.json.encode({"errorMessage": reason, "errorType": kind})
        self.has_run = has_run

    @property
    def message(self) -> str | None:
        """How the function's own error message begins. It may quote the event."""
        match parse_json(self.report):
            case {"errorMessage": str(text)} if text != str(self):
                return text[:_MESSAGE_CHARACTERS].encode(errors="replace").decode()
        return None

    @classmethod
    def reported(cls, report: bytes) -> Self:
        """The error that a function itself describes."""
        match parse_json(report):
            case {"errorType": str(kind)}:
                return cls(f"The function failed with {kind[:100]!r}", report=report)
        return cls("The function failed", report=report)

    @classmethod
    def timed_out(cls, seconds: float) -> Self:
        return cls(f"Task timed out after {seconds:.2f} seconds", "Sandbox.Timedout")

    @classmethod
    def too_large(cls, what: str, limit: int = PAYLOAD_BYTES) -> Self:
        return cls(f"The {what} is larger than {limit} bytes", "Function.PayloadTooLarge")
