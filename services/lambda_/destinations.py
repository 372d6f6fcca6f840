"""Where the outcome of an asynchronous invocation goes: destinations, and the dead-letter target.

Each is sent before the event leaves its outbox. So a crash can repeat one, and loses none.
"""

from typing import Any, Literal, NamedTuple

from msgspec import Raw, json

from fanq.core.api.arn import Arn
from fanq.core.api.attributes import AttributeValue
from fanq.core.api.errors import ApiError, StoreUnavailable
from fanq.core.api.text import iso_time, parse_json
from fanq.core.iam.call import Call
from fanq.core.runtime.ids import new_uuid
from fanq.core.runtime.log import log
from fanq.delivery.bus_entry import BusEntry
from fanq.delivery.invocation import DeliveryError, InvocableTarget
from fanq.delivery.notification import Notification
from fanq.delivery.route import Route, Undeliverable
from fanq.delivery.service import Deliveries
from fanq.delivery.trace_header import invocation_key
from fanq.queues.service import Sqs
from fanq.queues.store import Origin
from fanq.services.lambda_.api import invalid
from fanq.services.lambda_.function import Reference
from fanq.services.lambda_.host import Host
from fanq.services.lambda_.roles import ExecutionRoles

Condition = Literal["Success", "RetriesExhausted", "EventAgeExceeded", "ZeroReservedConcurrency"]

_ACTIONS = {
    "sqs": "SendMessage on SQS",
    "sns": "Publish on SNS",
    "lambda": "InvokeFunction on Lambda",
    "events": "PutEvents on EventBridge",
}
_ERROR_MESSAGE_CHARACTERS = 1024


class FinishedEvent(NamedTuple):
    request_id: str
    qualifier: str
    version: str
    payload: bytes
    condition: Condition
    runs: int
    reply: bytes | None = None
    """The last run's result or error document. None if the last attempt was not a run."""


class _FromFunction(Route):
    source_type = "function"


class OutcomeDestinations:
    def __init__(self, deliveries: Deliveries, roles: ExecutionRoles, sqs: Sqs) -> None:
        self._deliveries = deliveries
        self._roles = roles
        self._clock = sqs.clock
        self._steps = sqs.steps

    def check_dead_letters(self, function_arn: str, role: str | None, address: str) -> None:
        if (arn := Arn.parse(address)) is None or arn.service not in ("sqs", "sns"):
            raise invalid("The dead-letter target must be the ARN of an SQS queue or an SNS topic.")
        self.check(function_arn, role, address)

    def check(self, function_arn: str, role: str | None, address: str) -> None:
        if (arn := Arn.parse(address)) is None or arn.service not in _ACTIONS:
            raise invalid(
                f"The provided destination config is invalid: {address[:256]}. fanq supports "
                "queues, topics, functions and event buses as destinations."
            )
        if address.endswith(".fifo"):
            raise invalid("FIFO queues and topics are not supported as destinations.")
        if Reference.of(address).function_arn == function_arn:
            raise invalid("You can't specify the function as a destination for itself.")
        call = self._roles.call_as(role, function_arn)
        try:
            self._deliveries.targets.find(address).check(call, address)
        except Undeliverable as error:
            raise invalid(error.reason) from None
        except ApiError as error:
            if error.status != 403:
                raise invalid(f"The destination ARN {address} is invalid.") from None
            raise invalid(
                "The provided execution role does not have permissions to call "
                f"{_ACTIONS[arn.service]}"
            ) from None

    async def report(self, host: Host, event: FinishedEvent) -> list[str]:
        """Returns the ARNs that took the event or its record."""
        function, reached = host.function, []
        if event.version not in function.versions:
            return []
        is_success = event.condition == "Success"
        config, role = function.invoke_configs.get(event.qualifier), host.role(event.version)
        dead_letters = function.versions[event.version].dead_letter_arn
        if config and (address := config.on_success if is_success else config.on_failure):
            if await self._send(host, event, role, address, self._record(host, event, address)):
                reached.append(address)
            else:
                host.counters.destination_failures += 1
        if dead_letters and not is_success:
            if await self._send(host, event, role, dead_letters, _dead_letter(event)):
                reached.append(dead_letters)
            else:
                host.counters.dead_letter_errors += 1
        return reached

    async def _send(
        self,
        host: Host,
        event: FinishedEvent,
        role: str | None,
        address: str,
        notification: Notification,
    ) -> bool:
        arn = host.function.arn
        origin = Origin("forwarded", arn, None, [invocation_key(event.request_id)], address)
        try:
            call: Call = self._roles.call_as(role, arn)
            route, target = (
                _FromFunction(call, arn, address),
                self._deliveries.targets.find(address),
            )
            if isinstance(target, InvocableTarget):
                event_id = await target.invoke_later(route, notification.body.encode())
                self._steps.passed_on(origin, event_id)
            else:
                await self._deliveries.pass_on(route, notification, origin)
        except StoreUnavailable:
            raise
        except (Undeliverable, DeliveryError, ApiError) as error:
            log.warning("destination not reached", function=arn, target=address, reason=str(error))
            return False
        return True

    def _record(self, host: Host, event: FinishedEvent, address: str) -> Notification:
        invoked, is_success = f"{host.function.arn}:{event.qualifier}", event.condition == "Success"
        record: dict[str, Any] = {
            "version": "1.0",
            "timestamp": iso_time(self._clock.now()),
            "requestContext": {
                "requestId": event.request_id,
                "functionArn": invoked,
                "condition": event.condition,
                "approximateInvokeCount": event.runs,
            },
            "requestPayload": _as_json(event.payload),
        }
        if event.reply is not None:
            context = {"statusCode": 200, "executedVersion": event.version}
            failed = {} if is_success else {"functionError": "Unhandled"}
            record |= {
                "responseContext": context | failed,
                "responsePayload": _as_json(event.reply),
            }
        body = json.encode(record).decode()
        if address.split(":")[2] == "events":
            kind = f"Lambda Function Invocation Result - {'Success' if is_success else 'Failure'}"
            body = BusEntry("lambda", kind, body, (address, invoked)).body()
        return Notification(new_uuid(), body)


def _as_json(data: bytes) -> Raw | str | None:
    """As it is, so that no number changes. A function at a URL may reply with anything."""
    if parse_json(data) is not None:
        return Raw(data)
    return None if data.strip() in (b"", b"null") else data.decode(errors="replace")


def _dead_letter(event: FinishedEvent) -> Notification:
    match parse_json(event.reply or b""):
        case {"errorMessage": str(message)} if message:
            # A queue would refuse the whole event for one control character.
            text = "".join(
                c if c.isprintable() else " " for c in message[:_ERROR_MESSAGE_CHARACTERS]
            )
        case _:
            text = "Rate Exceeded." if event.reply is None else "The function failed."
    attributes = {
        "RequestID": AttributeValue("String", event.request_id),
        "ErrorCode": AttributeValue("Number", "429" if event.reply is None else "200"),
        "ErrorMessage": AttributeValue("String", text),
    }
    return Notification(new_uuid(), event.payload.decode(), attributes=attributes)
