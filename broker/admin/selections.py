"""Redriving or deleting chosen messages of a queue. Each request is one commit."""

from collections.abc import AsyncIterator, Sequence
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import replace

from fanq.broker.admin import Routes
from fanq.broker.admin.message_search import MessageSearch
from fanq.broker.admin.peek import is_found, state_of, view_of
from fanq.broker.admin.queues import find_queue
from fanq.broker.runtime.node import Node
from fanq.core.api.errors import ApiError
from fanq.core.iam.call import Call
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.work_budget import ReadPacer
from fanq.queues import errors, sending
from fanq.queues.commit import Planner
from fanq.queues.message import Entry, Message
from fanq.queues.message_attributes import SentValue, checked_attributes, drop_empty_lists
from fanq.queues.queue import Queue
from fanq.queues.redriving import came_from, plan_redrives
from fanq.queues.service import Sqs
from fanq.queues.store import Transaction

routes = Routes()

_MOST_MESSAGES = 1000
_SELECTION_MIB = 64
_SEARCH_BYTES = 8 * 1024 * 1024
"""How much one search reads, counting `_MESSAGE_OVERHEAD` more for each message."""
_MESSAGE_OVERHEAD = 1024
_PAGE = 64
_ID_LENGTH = 36

_Sequence = Annotated[str, Meta(pattern=r"^[0-9]{1,18}\Z")]
_Id = Annotated[str, Meta(min_length=4, max_length=_ID_LENGTH)]


class MessageSelection(Struct, forbid_unknown_fields=True):
    """Has exactly one of `sequences`, `ids` and `search`."""

    sequences: Annotated[list[_Sequence], Meta(max_length=_MOST_MESSAGES)] | None = None
    ids: Annotated[list[_Id], Meta(max_length=_MOST_MESSAGES)] | None = None
    """Each may be the beginning of an id, if only one message in the queue has it."""
    search: Annotated[str, Meta(pattern=r"\S", max_length=1024)] | None = None
    after: Annotated[str, Meta(pattern=r"^[0-9]{1,18}-[0-9]{1,18}\Z")] | None = None
    dry_run: bool = False


class RedriveSelection(MessageSelection, forbid_unknown_fields=True):
    to: str | None = None
    """A queue's name or ARN. None takes each message back to where it came from."""


class EditedMessage(Struct, forbid_unknown_fields=True):
    body: str
    attributes: dict[str, SentValue] | None = None
    """None keeps those that it has."""
    to: str | None = None
    """None is where it came from, or its own queue if it was not dead-lettered."""


class RemovedMessage(Struct):
    id: str
    sequence: str
    new_id: str | None = None
    to: str | None = None


class SelectionOutcome(Struct):
    messages: list[RemovedMessage] = []
    in_flight: int = 0
    """How many were left alone, because a consumer has them."""
    gone: int = 0
    """How many had left the queue already."""
    next: str | None = None
    """Pass this as `after` to go on with a search. It never reaches messages that came later."""


@routes.post("/_fanq/queues/{queue}/redrive")
async def redrive_selection(request: web.Request, body: RedriveSelection) -> SelectionOutcome:
    """Move some messages back to where they came from, or to another queue."""
    source = await _Source.of(request)
    if body.to is not None:
        await source.destination(body.to)  # so that a wrong name is refused if nothing matches
    entries, outcome = await source.select(body, spares_in_flight=True)

    async def planner() -> list[Transaction]:
        moves = []
        for entry in entries:
            destination = await source.destination(body.to or came_from(entry.message))
            if destination.id == source.queue.id:
                message = "The source and destination must be different queues."
                raise errors.invalid_parameter(message)
            moves.append(await source.plan_move(entry, await source.unsealed(entry), destination))
        return moves

    return await source.commit(entries, planner, outcome, dry_run=body.dry_run)


@routes.post("/_fanq/queues/{queue}/delete")
async def delete_selection(request: web.Request, body: MessageSelection) -> SelectionOutcome:
    """Delete some messages. A search passes over those that are in flight."""
    source = await _Source.of(request)
    entries, outcome = await source.select(body, spares_in_flight=body.search is not None)

    async def planner() -> list[Transaction]:
        return [Transaction((), source=(source.queue, entry.sequence)) for entry in entries]

    return await source.commit(entries, planner, outcome, dry_run=body.dry_run)


@routes.post("/_fanq/queues/{queue}/messages/{sequence:[0-9]{1,18}}/redrive")
async def redrive_edited(request: web.Request, body: EditedMessage) -> RemovedMessage:
    """Remove one message, and send it again with another body or other attributes."""
    source = await _Source.of(request)
    selection = MessageSelection(sequences=[request.match_info["sequence"]])
    entries, outcome = await source.select(selection, spares_in_flight=True)
    if outcome.in_flight:
        raise ApiError("MessageInFlight", "A consumer has the message now.", 409)

    async def plan(entry: Entry) -> Transaction:
        message = _edited(await source.unsealed(entry), body)
        to = body.to or message.dead_letter_source or source.queue.arn
        return await source.plan_move(entry, message, await source.destination(to))

    async def planner() -> list[Transaction]:
        return [await plan(entry) for entry in entries]

    if not (moved := (await source.commit(entries, planner, outcome)).messages):
        raise ApiError("NotFound", "The message is no longer in the queue.", 404)
    return moved[0]


def _edited(message: Message, edit: EditedMessage) -> Message:
    sending.check_body(edit.body, edit.body.encode())
    attributes = message.attributes
    if edit.attributes is not None:
        drop_empty_lists(edit.attributes)
        attributes = checked_attributes(edit.attributes) or None
    new = sending.new_message(edit.body, message.sender_id, message.sent_at, attributes=attributes)
    changed = {name: getattr(new, name) for name in ("body", "body_md5", "size", "attributes")}
    return replace(message, **changed, attributes_md5=None)


class _Source:
    """A queue from which one caller takes messages."""

    def __init__(self, node: Node, call: Call, queue: Queue) -> None:
        self.queue = queue
        self._node = node
        self._call = call
        self._sqs = node.service(Sqs)

    @classmethod
    async def of(cls, request: web.Request) -> "_Source":
        node, call, queue = await find_queue(request, "ReceiveMessage")
        node.service(Sqs).queues.authorise(call, "DeleteMessage", queue)
        return cls(node, call, queue)

    async def destination(self, reference: str) -> Queue:
        queue = await self._sqs.queues.find(self._call, reference, "SendMessage")
        if queue.fifo != self.queue.fifo:
            raise errors.invalid_parameter("The source and destination must be of the same type.")
        return queue

    async def unsealed(self, entry: Entry) -> Message:
        return await self._sqs.unseal(self._call, self.queue, entry.message)

    async def plan_move(self, entry: Entry, message: Message, destination: Queue) -> Transaction:
        call, moves = self._call, [(replace(entry, message=message), destination)]
        [move] = await plan_redrives(self._sqs, call, self.queue, moves, by=call.caller.arn)
        return move

    async def commit(
        self,
        entries: Sequence[Entry],
        planner: Planner[Transaction],
        outcome: SelectionOutcome,
        *,
        dry_run: bool = False,
    ) -> SelectionOutcome:
        """The planner makes one transaction for each entry."""
        if dry_run or not entries:
            done = [(each, False) for each in await planner()]
        else:
            done = [(each, result.source_gone) for each, result in await self._sqs.commit(planner)]
        for entry, (transaction, is_gone) in zip(entries, done, strict=True):
            if is_gone:
                outcome.gone += 1
                continue
            removed = RemovedMessage(entry.message.id, str(entry.sequence))
            for queue, message in transaction.deliveries:
                removed.to, removed.new_id = queue.arn, None if dry_run else message.id
            outcome.messages.append(removed)
        return outcome

    async def select(
        self, selection: MessageSelection, *, spares_in_flight: bool
    ) -> tuple[list[Entry], SelectionOutcome]:
        """The entries in the queue's order, and an outcome that counts those left out."""
        outcome = SelectionOutcome()
        match selection.sequences, selection.ids, selection.search, selection.after:
            case list(sequences), None, None, None:
                found = self._at(sequences, outcome)
            case None, list(ids), None, None:
                found = self._with_ids(ids)
            case None, None, str(text), after:
                found = self._holding(text, after, outcome)
            case _:
                problem = "Give exactly one of sequences, ids and search. Only a search has after."
                raise ApiError("InvalidRequest", problem)
        entries, size = [], 0
        async for entry in found:
            if spares_in_flight and state_of(entry, self._node.clock.now()) == "in_flight":
                outcome.in_flight += 1
                continue
            entries.append(entry)
            if (size := size + entry.message.size) > _SELECTION_MIB * 1024 * 1024:
                problem = f"The messages are over {_SELECTION_MIB} MiB. Choose fewer at a time."
                raise ApiError("InvalidRequest", problem)
        return entries, outcome

    async def _at(self, sequences: list[str], outcome: SelectionOutcome) -> AsyncIterator[Entry]:
        wanted, pacer = sorted(set(map(int, sequences))), self._pacer()
        while wanted:
            asked = wanted[: await pacer.next(_PAGE)]
            del wanted[: len(asked)]
            page = await self._node.store.fetch(self.queue, asked)
            pacer.saw([entry.message.size for entry in page])
            outcome.gone += len(asked) - len(page)
            for entry in page:
                yield entry

    async def _with_ids(self, ids: list[str]) -> AsyncIterator[Entry]:
        """No store has an index of ids, so this reads the queue: all of it, for a short id."""
        wanted, seen = {each.lower() for each in ids}, set[str]()
        lengths = set(map(len, wanted))
        async for entry in self._between(0, await self._node.store.next_sequence()):
            if matched := wanted & {entry.message.id[:length] for length in lengths}:
                if again := matched & seen:
                    problem = f"Several messages have an id that begins with '{min(again)}'."
                    raise ApiError("InvalidRequest", problem)
                seen |= matched
                yield entry
            if lengths <= {_ID_LENGTH} and len(seen) == len(wanted):
                return
        if missing := wanted - seen:
            problem = f"No message in {self.queue.name} has the id '{min(missing)}'."
            raise ApiError("NotFound", problem, 404)

    async def _holding(
        self, text: str, cursor: str | None, outcome: SelectionOutcome
    ) -> AsyncIterator[Entry]:
        """The end is fixed by the first request, since a redriven message may soon be back."""
        if cursor:
            after, end = map(int, cursor.split("-"))
        else:
            after, end = 0, await self._node.store.next_sequence()
        search, count, size = MessageSearch(text), 0, 0
        async for entry in self._between(after, end):
            if count == _MOST_MESSAGES or size > _SEARCH_BYTES:
                outcome.next = f"{after}-{end}"
                return
            after, size = entry.sequence, size + entry.message.size + _MESSAGE_OVERHEAD
            if is_found(search, await view_of(self._node, self._call, self.queue, entry.message)):
                count += 1
                yield entry

    async def _between(self, after: int, end: int) -> AsyncIterator[Entry]:
        pacer = self._pacer()
        while page := await self._node.store.peek(self.queue, after, await pacer.next(_PAGE)):
            pacer.saw([entry.message.size for entry in page])
            for entry in page:
                if (after := entry.sequence) > end:
                    return
                yield entry

    def _pacer(self) -> ReadPacer:
        return ReadPacer(self._node.service(Jobs).budget)
