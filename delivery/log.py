"""The delivery log: what was published, and what became of it.

A publish adds one entry to a list, and the list is written as one chunk a moment later. So the
log costs a publisher almost nothing, and a crash loses its last second but no message. Reasons
for what did *not* happen are not logged: `trace` works them out when asked, from the definitions
of that time.
"""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Literal, TypeAlias

from msgspec import Struct, msgpack
from msgspec.structs import replace

from fanq.core.api.errors import StoreUnavailable
from fanq.core.runtime.bounded_collection import BoundedCollection
from fanq.core.runtime.catalog import Resource
from fanq.core.runtime.clock import Clock, Millis
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.log import log
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.records import Records
from fanq.delivery.publication import Publication
from fanq.queues.steps import Step

Outcome: TypeAlias = Literal[
    "queued",
    "delivered",
    "deduplicated",
    "captured",
    "denied",
    "failed",
    "dead-lettered",
    "kept",
    "dropped",
    "expired",
]

LOGGED_MESSAGE_BYTES = 32 * 1024
_CHUNK_BYTES = 128 * 1024
_ENTRY_BYTES = 200
_FLUSH_SECONDS = 1
_SEARCHED_TEXTS = 16
"""To search a chunk for more texts than this takes longer than to decode it."""


class Published(Struct, array_like=True, gc=False):
    source_arn: str
    source_id: int
    catalog_version: int
    publication: Publication
    """Its message is empty if large or under a KMS key, and its attributes are `{}` if large."""
    delivered: list[int]
    """The ids of the routes whose queue took it at once."""


class DeliveryEvent(Struct, array_like=True, omit_defaults=True, gc=False):
    """Anything else that happened to a message on one route."""

    message_id: str
    route_id: int
    at: Millis
    outcome: Outcome
    detail: str | None = None
    attempt: int | None = None
    status: int | None = None
    duration_ms: Millis | None = None
    next_retry_at: Millis | None = None
    replayed: bool = False
    confirmation: bool = False
    reply: str | None = None
    """How the body of a webhook's refusal began."""
    dead_letter_refused: bool = False
    source_arn: str = ""
    address: str = ""
    """Of the target, as a log line shows it."""
    new_id: str | None = None
    """The message's id in the queue, the dead-letter queue or the topic that took it."""
    invocation: str | None = None
    """The request id under which a function handled it."""
    trace_header: str | None = None


class Superseded(Struct, array_like=True, gc=False):
    """A subscription or a rule as it was until an edit, by which older publishes are explained."""

    label: str
    """`superseded_label` of its source."""
    key: str
    at: Millis
    version: int
    """The first version of the catalog that lacks it."""
    definition: bytes


def superseded_label(source_arn: str) -> str:
    """A text to search for, which no chunk holds that has only the source's publishes."""
    return f"superseded {source_arn}"


class Expiry(Struct, array_like=True, gc=False):
    """Messages that left a queue together, at the end of its retention period."""

    queue_arn: str
    queue_id: int
    at: Millis
    reason: str
    dead_letter_source: str | None
    last_sent_at: Millis
    message_ids: list[str]


class Chunk(Struct, array_like=True):
    published: list[Published] = []
    events: list[DeliveryEvent] = []
    event_sources: set[str] = set()
    """Lets a search for a source's ARN find its events."""
    expiries: list[Expiry] = []
    steps: list[Step] = []
    superseded: list[Superseded] = []


class DeliveryLog:
    def __init__(
        self,
        records: Records,
        clock: Clock,
        jobs: Jobs,
        node: NodeInfo,
        collection: str = "deliveries",
    ) -> None:
        self._records = records
        self._clock = clock
        self._spawn = jobs.spawn
        self._collection = BoundedCollection(records, collection, jobs.spawn, jobs.budget)
        self._chunk = Chunk()
        self._bytes = 0
        self._unwritten: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None
        self._writing = asyncio.Lock()
        if node.durable:
            jobs.cleanup.push_async_callback(self.flush)
        else:  # the store ends with the node
            jobs.cleanup.callback(self._cancel_timer)

    def add_publish(self, published: Published, *, encrypted: bool) -> None:
        publication = published.publication
        size = publication.size
        if size > LOGGED_MESSAGE_BYTES or encrypted:
            attributes = publication.attributes
            if size - len(publication.message) > LOGGED_MESSAGE_BYTES:
                attributes = {}
            published.publication = replace(
                publication, message="", by_protocol=None, attributes=attributes
            )
            size = min(size, LOGGED_MESSAGE_BYTES)
        self._chunk.published.append(published)
        self._grow(size + 9 * len(published.delivered))

    def add_event(self, source_arn: str, event: DeliveryEvent) -> None:
        self._chunk.event_sources.add(source_arn)
        event.source_arn = source_arn
        self._chunk.events.append(event)
        self._grow(len(source_arn) + len(event.address))

    def add_expiry(self, expiry: Expiry) -> None:
        self._chunk.expiries.append(expiry)
        self._grow(len(expiry.reason) + sum(map(len, expiry.message_ids)))

    def add_step(self, step: Step) -> None:
        self._chunk.steps.append(step)
        self._grow(40 * (len(step.message_ids) + len(step.to_ids or ())))

    def add_superseded(self, source_arn: str, version: int, resource: Resource) -> None:
        label, definition = superseded_label(source_arn), msgpack.encode(resource)
        self._chunk.superseded.append(
            Superseded(label, resource.key, self._clock.now(), version, definition)
        )
        self._grow(len(definition))

    async def superseded(self, source_arn: str) -> list[Superseded]:
        label = superseded_label(source_arn)
        return [
            each
            async for chunk in self.chunks_containing(label)
            for each in chunk.superseded
            if each.label == label
        ]

    async def chunks_containing(self, text: str, since: Millis = 0) -> AsyncIterator[Chunk]:
        """Newest first, with all that this node has logged so far."""
        await self.flush()
        async for value in self._collection.containing(text, since):
            yield msgpack.decode(value, type=Chunk)

    async def chunks_containing_any(
        self, texts: Collection[str], since: Millis = 0
    ) -> AsyncIterator[Chunk]:
        """Likewise. With many texts it gives the other chunks too."""
        await self.flush()
        wanted = [each.encode() for each in texts] if len(texts) <= _SEARCHED_TEXTS else [b""]
        async for value in self._collection.containing("", since):
            if any(each in value for each in wanted):
                yield msgpack.decode(value, type=Chunk)

    async def flush(self) -> None:
        self._close_chunk()
        await self._write()

    def _grow(self, size: int) -> None:
        self._bytes += size + _ENTRY_BYTES
        if self._bytes >= _CHUNK_BYTES:
            self._flush_later()
        elif self._timer is None:
            # Real time: other nodes must see the entries even while the clock is frozen.
            self._timer = asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush_later)

    def _flush_later(self) -> None:
        self._close_chunk()
        self._spawn(self._write())

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _close_chunk(self) -> None:
        self._cancel_timer()
        if self._bytes:
            self._unwritten.append(msgpack.encode(self._chunk))
        self._chunk, self._bytes, self._timer = Chunk(), 0, None

    async def _write(self) -> None:
        async with self._writing:
            chunks, self._unwritten = self._unwritten, []
            if not chunks:
                return
            now = self._clock.now()
            try:
                await self._records.put(
                    [self._collection.record(chunk, now) for chunk in chunks], expendable=True
                )
            except StoreUnavailable as error:
                log.warning("part of the delivery log is lost", reason=error.message)
