"""The history of messages: writes the steps in queues to the log, and reads all of the log by id.

Expiries, the other rare steps and the everyday steps each have a collection of their own, so that
a flood of one kind pushes no other out, nor any publish.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from fanq.core.iam.access import decide
from fanq.core.iam.call import Call
from fanq.core.iam.request_context import tag_keys
from fanq.core.runtime.clock import Millis
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.records import Records
from fanq.delivery.log import Chunk, DeliveryEvent, DeliveryLog, Expiry, Published, Superseded
from fanq.delivery.notification import ID_STEM
from fanq.delivery.trace_header import invocation_key, key_in_header
from fanq.queues import lifecycle
from fanq.queues.expiry import Expired, ExpiredMessage
from fanq.queues.queue import Queue
from fanq.queues.service import Sqs
from fanq.queues.steps import Step

_UNNAMED = (
    "It may have expired in the queue: messages of its age did, and their ids were not all read."
)
_EVERYDAY = frozenset(
    "sent arrived received visibility-changed handled filtered forwarded deleted".split()  # noqa: SIM905
)


class Link(NamedTuple):
    """A message, or an invocation, at a place."""

    id: str
    place: str
    place_id: int | None


class Facts:
    """What the log holds on some keys, whoever may see it.

    A key is the stem of a message's id, which its copies share, or the key of an invocation.
    """

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.published: dict[str, Published] = {}
        self.events: defaultdict[str, list[DeliveryEvent]] = defaultdict(list)
        self.steps: defaultdict[str, list[Step]] = defaultdict(list)
        """In order, and each for one message. An expiry's `by` is a dead letter's first queue."""
        self.steps_at: dict[tuple[str, str], list[Step]] = {}
        """The same, by message id and place."""
        self.causes: defaultdict[str, list[Link]] = defaultdict(list)
        """What a message was made of, or which messages an invocation handled."""
        self.sent: defaultdict[str, list[Link]] = defaultdict(list)
        """What came under an invocation's trace header."""
        self.superseded: dict[str, list[Superseded]] = {}
        """By source ARN, once they have been asked for."""
        self.possible_sources: set[str] = set()
        """For the events that were logged without their source."""

    def add(self, chunk: Chunk, keys: Collection[str]) -> None:
        """Chunks come newest first, so each list is built backwards."""
        for published in reversed(chunk.published):
            publication = published.publication
            if (stem := publication.id[:ID_STEM]) in keys:
                self.published[stem] = published
            if (key := key_in_header(publication.trace_header)) in keys:
                link = Link(publication.id, published.source_arn, published.source_id)
                self.sent[key].append(link)
        if chunk.events and not chunk.events[0].source_arn:
            self.possible_sources |= chunk.event_sources
        for event in reversed(chunk.events):
            if not event.confirmation:
                self._add_event(event, keys)
        for step in reversed(list(_steps(chunk))):
            self._add_step(step, keys)

    def put_in_order(self, keys: Collection[str]) -> None:
        self.keys.update(keys)
        for key in keys:
            self.events[key].reverse()
            self.causes[key].reverse()
            self.sent[key].reverse()
            self.steps[key].sort(key=_order)
            for step in self.steps[key]:
                self.steps_at.setdefault((step.message_ids[0], step.place), []).append(step)

    def _add_event(self, event: DeliveryEvent, keys: Collection[str]) -> None:
        link, stem = Link(event.message_id, event.source_arn, None), event.message_id[:ID_STEM]
        if stem in keys:
            self.events[stem].append(event)
        if not event.source_arn:
            return
        for key in (event.new_id or "")[:ID_STEM], invocation_key(event.invocation or ""):
            if key in keys and key != stem:
                self.causes[key].append(link)
        if (key := key_in_header(event.trace_header)) in keys:
            self.sent[key].append(link)

    def _add_step(self, step: Step, keys: Collection[str]) -> None:
        for position, message_id in enumerate(step.message_ids):
            if (stem := message_id[:ID_STEM]) in keys:
                counts = step.receive_counts and [step.receive_counts[position]]
                one = replace(step, message_ids=[message_id], receive_counts=counts)
                self.steps[stem].append(one)
        for key in (step.to_id or "")[:ID_STEM], *map(invocation_key, step.invocations or ()):
            if key in keys:
                self.causes[key] += _links(step)
        if (key := key_in_header(step.trace_header)) in keys:
            self.sent[key] += _links(step)


class History:
    def __init__(
        self, sqs: Sqs, log: DeliveryLog, records: Records, jobs: Jobs, node: NodeInfo
    ) -> None:
        self._queues = sqs.catalog.all(Queue)
        self._expiries, self._rare, self._everyday = (
            DeliveryLog(records, sqs.clock, jobs, node, collection)
            for collection in ("expiries", "rare steps", "steps")
        )
        self._logs = log, self._expiries, self._rare, self._everyday
        sqs.store.expiries.listeners.append(self._add_expired)
        sqs.steps.listeners.append(self._add_step)

    async def flush(self) -> None:
        for log in self._logs:
            await log.flush()

    async def read(
        self, facts: Facts, keys: Iterable[str], since: Millis = 0, *, everyday: bool = True
    ) -> Facts:
        """Add to `facts` what was logged `since` on those of the keys that it lacks."""
        if new := set(keys) - facts.keys:
            # An invocation's key is logged with hyphens too, after its first eight characters.
            texts = {key if "-" in key else key[:8] for key in new}
            for log in self._logs:
                if everyday or log is not self._everyday:
                    async for chunk in log.chunks_containing_any(texts, since):
                        facts.add(chunk, new)
            facts.put_in_order(new)
        return facts

    async def ids_starting(self, prefix: str, most: int) -> list[str]:
        """An id for each of up to `most` stems."""
        found: dict[str, str] = {}
        for log in self._logs:
            async for chunk in log.chunks_containing(prefix):
                for each in _message_ids(chunk):
                    if each.startswith(prefix) and len(each) > ID_STEM:  # not an invocation's key
                        found.setdefault(each[:ID_STEM], each)
                if len(found) >= most:
                    return list(found.values())[:most]
        return list(found.values())

    async def unnamed_expiries(self, call: Call | None, since: Millis) -> list[Expiry]:
        """Expiries whose ids were not read, and which may include messages sent `since`."""
        return [
            expiry
            async for chunk in self._expiries.chunks_containing(_UNNAMED, since)
            for expiry in chunk.expiries
            if not expiry.message_ids
            and expiry.last_sent_at >= since
            and self.may_read_queue(call, expiry.queue_arn, expiry.queue_id)
        ]

    def may_read_queue(
        self, call: Call | None, arn: str, queue_id: int | None, action: str = "GetQueueAttributes"
    ) -> bool:
        if call is None:
            return True
        queue = self._queues.get(arn)
        if queue is None or queue_id not in (None, queue.id):
            return may_read_deleted(call, arn)
        keys = tag_keys(queue.tags)
        return decide(call, f"sqs:{action}", queue.arn, queue.access_policy, keys).allowed

    def _add_step(self, step: Step) -> None:
        (self._everyday if step.kind in _EVERYDAY else self._rare).add_step(step)

    def _add_expired(self, expired: Expired) -> None:
        queue = expired.queue
        if expired.count > len(expired.messages):
            cutoff = expired.at - lifecycle.expires_at(queue, 0)
            self._expiries.add_expiry(
                Expiry(queue.arn, queue.id, expired.at, _UNNAMED, None, cutoff, [])
            )
        alike: defaultdict[tuple[str | None, bool], list[ExpiredMessage]] = defaultdict(list)
        for message in expired.messages:
            alike[message.dead_letter_source, message.on_arrival].append(message)
        for (source, on_arrival), messages in alike.items():
            self._expiries.add_expiry(
                Expiry(
                    queue.arn,
                    queue.id,
                    expired.at,
                    _reason(queue, source, on_arrival),
                    source,
                    max(message.sent_at for message in messages),
                    [message.id for message in messages],
                )
            )


def may_read_deleted(call: Call | None, arn: str) -> bool:
    """A deleted resource's policy is gone, so only its account's administrator may."""
    if call is None:
        return True
    caller, owner = call.caller, arn.split(":")[4]  # a bucket's ARN names no account
    return bool(owner) and caller.account == owner and (caller.unrestricted or caller.is_root)


def _order(step: Step) -> tuple[Millis, int]:
    """A message may be received before its sender has been told that it is stored."""
    return step.at, -1 if step.kind == "sent" else step.serial


def _links(step: Step) -> list[Link]:
    return [Link(each, step.place, step.place_id) for each in reversed(step.message_ids)]


def _steps(chunk: Chunk) -> Iterator[Step]:
    """With expiries as steps, and with a step for each redriven message."""
    for step in chunk.steps:
        if step.to_ids:
            for old, new in zip(step.message_ids, step.to_ids, strict=True):
                yield replace(step, message_ids=[old], to_id=new, to_ids=None)
        else:
            yield step
    yield from map(_as_step, chunk.expiries)


def _as_step(expiry: Expiry) -> Step:
    step = Step("expired", expiry.queue_arn, expiry.queue_id, expiry.at, 2**62, expiry.message_ids)
    step.by, step.detail = expiry.dead_letter_source, expiry.reason
    return step


def _message_ids(chunk: Chunk) -> Iterator[str]:
    yield from (each.publication.id for each in chunk.published)
    yield from (each.message_id for each in chunk.events)
    for step in _steps(chunk):
        yield from step.message_ids
        if step.to_id:
            yield step.to_id


def _reason(queue: Queue, source: str | None, on_arrival: bool) -> str:
    retention = f"retention period of {queue.retention} seconds"
    if source is None:
        return f"It was not deleted from {queue.arn} within the queue's {retention}."
    moved = f"It moved from {source} to the dead-letter queue {queue.arn}"
    if on_arrival:
        return f"{moved}, and expired on arrival: it was older than that queue's {retention}."
    return f"{moved}, and was not deleted within that queue's {retention}."
