"""The list of queues and their counts. `{queue}` is a name or an ARN."""

import asyncio
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from fanq.broker.admin import Routes, context
from fanq.broker.auth import is_open
from fanq.broker.node import Node
from fanq.core import access
from fanq.core.call import Call
from fanq.core.clock import SECOND
from fanq.core.errors import ApiError
from fanq.core.paging import page
from fanq.queues import errors
from fanq.queues.queue import Queue

routes = Routes()

_CHECKS_PER_TURN = 250


class Identity(Struct):
    account: str
    arn: str
    default_region: str
    open: bool
    """The broker has no access keys."""


class QueueQuery(Struct):
    prefix: str = ""
    region: str | None = None
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000


class QueueSummary(Struct):
    name: str
    arn: str
    url: str
    region: str
    account: str
    fifo: bool
    visible: int
    in_flight: int
    delayed: int
    oldest_age: int | None
    """In seconds."""
    dead_letter_arn: str | None


class QueuePage(Struct):
    queues: list[QueueSummary]
    next: str | None
    """Pass this as `after` for more."""


@routes.get("/_fanq/identity")
async def identity(request: web.Request) -> Identity:
    """Who the caller is, and the region in which declared resources live."""
    node, call = context(request)
    return Identity(
        call.caller.account, call.caller.arn, node.settings.region, is_open(node.settings)
    )


@routes.get("/_fanq/queues")
async def list_queues(request: web.Request, query: QueueQuery) -> QueuePage:
    """The queues, in every region, whose attributes the caller may read."""
    node, call = context(request)
    await node.store.refresh_catalog()
    queues = {
        arn: queue
        for arn, queue in node.catalog.all(Queue).items()
        if not queue.hidden
        and queue.name.startswith(query.prefix)
        and query.region in (None, queue.region)
    }
    # A token names the last queue of its page, so pages are cut from what the caller may see.
    allowed = []
    for number, queue in enumerate(queues.values(), 1):
        if _may_count(call, queue):
            allowed.append(queue.arn)
        if number % _CHECKS_PER_TURN == 0:
            await asyncio.sleep(0)
    arns, token = page(
        allowed, query.after, query.limit, lambda: errors.invalid_parameter("Invalid `after`.")
    )
    summaries = []
    for arn in arns:
        try:
            summaries.append(await _summary(node, call, queues[arn]))
        except ApiError as error:
            if error.code != errors.NO_SUCH_QUEUE:  # deleted meanwhile
                raise
        await asyncio.sleep(0)
    return QueuePage(summaries, token)


@routes.get("/_fanq/queues/{queue}")
async def describe_queue(request: web.Request) -> QueueSummary:
    """One queue's counts and oldest age."""
    node, call, queue = await find_queue(request, "GetQueueAttributes")
    return await _summary(node, call, queue)


async def find_queue(request: web.Request, action: str) -> tuple[Node, Call, Queue]:
    node, call = context(request)
    return node, call, await node.sqs.directory.find(call, request.match_info["queue"], action)


def _may_count(call: Call, queue: Queue) -> bool:
    if call.caller.unrestricted and call.caller.account == queue.account:
        return True
    action = "sqs:GetQueueAttributes"
    return access.decide(call, action, queue.arn, queue.account, queue.access_policy, None).allowed


async def _summary(node: Node, call: Call, queue: Queue) -> QueueSummary:
    counts = await node.store.count(queue)
    oldest_at = counts.oldest_at
    return QueueSummary(
        name=queue.name,
        arn=queue.arn,
        url=node.sqs.directory.url(call, queue),
        region=queue.region,
        account=queue.account,
        fifo=queue.fifo,
        visible=counts.visible,
        in_flight=counts.in_flight,
        delayed=counts.delayed,
        oldest_age=None if oldest_at is None else max(0, node.clock.now() - oldest_at) // SECOND,
        dead_letter_arn=queue.redrive.target_arn if queue.redrive else None,
    )
