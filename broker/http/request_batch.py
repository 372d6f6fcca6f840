"""Runs requests in tasks without paying for a new task for each.

A worker task takes one request after another until one of them has to wait. That request then has
the task to itself, and other workers take the rest. So an action may use all of asyncio.

The commonest calls do not wait even for a sync. They end at once, and their replies are held here.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import Any, Protocol, TypeAlias

from fanq.broker.wire.messages import Client, Request, Response, http_date
from fanq.core.runtime.held_reply import HeldReply

Dispatch: TypeAlias = Callable[[Request, Client, HeldReply | None], Coroutine[Any, Any, Response]]
RefuseHeld: TypeAlias = Callable[[Request, BaseException], Response]

_LARGE_BATCH = 8


class Requester(Protocol):
    client: Client
    cancel_answer: Callable[[], object] | None
    """Set when its request begins."""

    def reply(self, response: Response, date: str) -> None:
        """`date` is the value of the Date header."""

    def abort(self, error: BaseException) -> None:
        """End the connection, since its request was cancelled or met a fault of ours."""


_Held: TypeAlias = tuple[Requester, Request, Response, Callable[[], None] | None]


class RequestBatch:
    """The requests that arrive together are all read, then all acted on, then all answered.

    Each kind of work keeps the processor's caches to itself, and a run of writes wakes a client's
    process once and not for each reply. Small calls cost about a quarter less than one by one.
    """

    loop: asyncio.AbstractEventLoop
    """Set when a connection opens, since asking asyncio for it costs a system call."""

    def __init__(self, dispatch: Dispatch, refuse_held: RefuseHeld) -> None:
        self.dispatch = dispatch
        self._refuse_held = refuse_held
        self._requests: deque[tuple[Requester, Request]] = deque()
        """Not begun yet. Either `_share_out` is scheduled, or a worker is waking for each."""
        self._replies: list[tuple[Requester, Response]] = []
        self._held: dict[asyncio.Future[None], list[_Held]] = {}
        """By the sync that they wait for."""
        self._workers: set[asyncio.Task[None]] = set()
        self._on_worker_end, self._context = self._worker_ended, copy_context()
        """Made once, since each parked long poll has a worker."""
        self._idle: list[asyncio.Future[None]] = []
        self._max_idle = 1024
        self._waking = 0
        """Workers that have been woken and have not run yet."""
        self._will_share_out = False
        self._will_write = False
        self._expects_waits = False
        """In the last batch a request had to wait, so those of the next are likely to."""
        self._is_busy = False
        """The last batch was large and waited for nothing, so the next is worth letting grow. One
        that waits for a sync grows meanwhile."""
        self._lone_client: Requester | None = None
        """It had the last sync to itself. Two clients that take turns are each alone for a moment
        too, but do better to fall into step and share their syncs."""

    def add(self, requester: Requester, request: Request) -> None:
        self._requests.append((requester, request))
        if not self._will_share_out:
            if not (self._waking or self._is_busy):
                self._wake_worker()
                return
            self._will_share_out = self._will_write = True
            self.loop.call_soon(self._share_out if self._waking else self._begin)
        if self._expects_waits:  # requests must begin together to share a sync
            self._wake_worker()

    async def close(self) -> None:
        """Ends the idle workers, and the others once their requests end."""
        self._max_idle = 0
        for _ in range(len(self._idle)):
            self._wake_worker()
        await asyncio.sleep(0)

    def _begin(self) -> None:
        """A turn later than usual, so that the batch gains what came while it was being read."""
        self._wake_worker()
        self.loop.call_soon(self._share_out)

    def _wake_worker(self) -> None:
        self._waking += 1
        try:
            self._idle.pop().set_result(None)
        # The application that embeds the broker may have cancelled every task of its loop.
        except (IndexError, asyncio.InvalidStateError):
            worker = self.loop.create_task(self._work())
            self._workers.add(worker)
            worker.add_done_callback(self._on_worker_end, context=self._context)

    def _worker_ended(self, worker: asyncio.Task[None]) -> None:
        self._workers.discard(worker)
        if worker.cancelled():  # perhaps while it was waking, and then it will take no request
            self._waking = 0
            self._share_out()

    async def _work(self) -> None:
        requests, replies, idle = self._requests, self._replies, self._idle
        task = asyncio.current_task()
        assert task
        cancel, held = task.cancel, HeldReply()
        while True:
            self._waking -= 1
            held.is_alone = self._lone_client is not None and self._is_lone_clients_call()
            while requests:
                requester, request = requests.popleft()
                requester.cancel_answer = cancel
                try:
                    response = await self.dispatch(request, requester.client, held)
                except (Exception, asyncio.CancelledError) as error:
                    requester.abort(error)
                    return
                if held.synced:
                    waiting = self._held.get(held.synced) or self._hold_for(held.synced)
                    waiting.append((requester, request, response, held.afterwards))
                    held.synced = held.afterwards = None
                    del requester, request, response, waiting
                    continue
                replies.append((requester, response))
                del requester, request, response  # or an idle worker would keep them
                if self._will_write:
                    continue
                if not requests and len(self._workers) == len(idle) + 1:
                    self._write_replies()  # no other request is in progress to wait for
                    break  # a pipelined one that follows it waits for the loop's next turn
                self._will_write = True
                self.loop.call_soon(self._write_replies)
            if len(idle) >= self._max_idle:
                return
            idle.append(woken := self.loop.create_future())
            await woken

    def _is_lone_clients_call(self) -> bool:
        """Whether the only request is `_lone_client`'s, with none other running or held."""
        if len(self._requests) != 1 or self._requests[0][0] is not self._lone_client:
            return False
        return len(self._workers) == len(self._idle) + 1 and not self._held

    def _share_out(self) -> None:
        """Runs after a batch's first worker, and wakes one for each request that it has left."""
        self._will_share_out, self._expects_waits = False, bool(self._requests)
        self._is_busy = len(self._replies) >= _LARGE_BATCH and not (self._requests or self._held)
        while self._waking < len(self._requests):
            self._wake_worker()
        self._write_replies()

    def _hold_for(self, synced: asyncio.Future[None]) -> list[_Held]:
        synced.add_done_callback(self._release)
        return self._held.setdefault(synced, [])

    def _release(self, synced: asyncio.Future[None]) -> None:
        failure, released = synced.exception(), self._held.pop(synced)
        self._lone_client = released[0][0] if len(released) == 1 else None
        for requester, request, response, afterwards in released:
            try:
                if failure:
                    response = self._refuse_held(request, failure)
                elif afterwards:
                    afterwards()
            except Exception as error:
                requester.abort(error)
            else:
                self._replies.append((requester, response))
        if not self._held:
            self._write_replies()
        elif not self._will_write:  # more may be released in this turn
            self._will_write = True
            self.loop.call_soon(self._write_replies)

    def _write_replies(self) -> None:
        self._will_write = False
        if not self._replies:
            return
        date = http_date()
        # The last first, so that a message reaches its long poll before its sender is answered.
        for requester, response in reversed(self._replies):
            try:
                requester.reply(response, date)
            except Exception as error:
                requester.abort(error)
        self._replies.clear()
