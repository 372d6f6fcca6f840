"""Carries out one move task."""

from functools import cache
from typing import Literal

from msgspec.structs import replace

from fanq.core.api.arn import Arn
from fanq.core.api.errors import ApiError, StoreUnavailable
from fanq.core.iam.call import Call
from fanq.core.runtime.clock import HOUR, SECOND
from fanq.core.runtime.jobs import Jobs
from fanq.core.runtime.log import log
from fanq.core.runtime.node_info import NodeInfo
from fanq.core.runtime.records import Records
from fanq.delivery.leases import Lease
from fanq.delivery.pump import Pump
from fanq.queues import errors, limits
from fanq.queues.move_task import MoveTask
from fanq.queues.queue import Queue
from fanq.queues.redriving import came_from, plan_redrives
from fanq.queues.service import Sqs
from fanq.queues.store import Transaction

_BATCH = 250
_DURABLE_BATCH = 125
"""Smaller, since other calls wait while a step's messages are read from disk and written again."""
_LEASE = 5 * SECOND
"""Short, because it is how long a crash holds up the messages that were being moved."""


class Mover:
    def __init__(
        self, task: MoveTask, sqs: Sqs, records: Records, jobs: Jobs, node: NodeInfo
    ) -> None:
        self._batch = _DURABLE_BATCH if node.durable else _BATCH
        self._sqs = sqs
        self._records = records
        self._jobs = jobs
        self._task = task
        source = Arn.parse(task.source_arn)
        assert source
        self._call = Call.internal(source.account, source.region)
        self._moved = 0

    async def run(self) -> None:
        if self._task.status == "CANCELLING":
            return await self._finish("CANCELLED")
        try:
            await self._move_all()
        except StoreUnavailable:
            raise  # the job starts again
        except ApiError as error:
            await self._finish("FAILED", error.code)
            log.warning("a move task failed", queue=self._task.source_arn, reason=error.message)
        else:
            await self._finish("COMPLETED")

    async def _move_all(self) -> None:
        task = self._task
        self._moved = await task.moved(self._records)
        pump = Pump(
            sqs=self._sqs,
            jobs=self._jobs,
            source_arn=task.source_arn,
            call=self._call,
            handle=self._move,
            per_second=task.per_second,
            visibility=_LEASE,
            dead_letters=False,
        )
        # Moving no more than were there at the start ends the task even if they all fail again.
        while self._moved < task.to_move:
            if self._sqs.clock.now() >= task.started_at + limits.MOVE_TASK_HOURS * HOUR:
                raise ApiError("TaskTimedOut", "A move task runs for at most 36 hours.")
            pace = max(1, task.per_second // 10) if task.per_second else self._batch
            pump.batch_size = min(pace, task.to_move - self._moved)
            source = self._queue(task.source_arn)
            if await pump.run_once(max_wait=0):
                continue
            # Messages that a crash left leased come back within one lease.
            counts = await self._sqs.store.count(source)
            if not counts.in_flight or not await pump.run_once(max_wait=_LEASE + SECOND):
                return

    async def _move(self, lease: Lease) -> None:
        source, batch = lease.queue, lease.entries
        await self._jobs.budget.take(sum([entry.message.size for entry in batch]), len(batch))

        async def planner() -> list[Transaction]:
            arn, find = self._task.destination_arn, cache(self._queue)
            pairs = [(entry, find(arn or came_from(entry.message))) for entry in batch]
            moves = await plan_redrives(self._sqs, self._call, source, pairs)
            await lease.check()
            self._check_active()
            progress = self._task.progress(self._moved + len(batch))
            return [*moves, Transaction(records=[progress], admission="always")]

        try:
            await self._sqs.commit(planner)
        except ApiError:
            await lease.return_at(batch, 0)
            raise
        self._moved += len(batch)

    def _check_active(self) -> None:
        """While this node was frozen, another may have taken the task over and ended it."""
        task = self._sqs.catalog.get(MoveTask, self._task.key)
        if not (task and task.is_active):
            raise StoreUnavailable("The move task was ended by another node.")

    def _queue(self, arn: str) -> Queue:
        queue = self._sqs.catalog.get(Queue, arn)
        if queue is None or (arn == self._task.source_arn and queue.id != self._task.source_id):
            raise errors.no_such_queue()
        return queue

    async def _finish(
        self, status: Literal["CANCELLED", "COMPLETED", "FAILED"], reason: str | None = None
    ) -> None:
        async with self._sqs.store.edit_catalog() as edit:
            if task := self._sqs.catalog.get(MoveTask, self._task.key):
                edit.put(replace(task, status=status, failure_reason=reason))
