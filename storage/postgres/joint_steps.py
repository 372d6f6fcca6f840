"""Steps that serve several standard queues with one statement.

A topic spreads its consumers over many queues, so each queue's own step would have few rows, and
most of the work would be the statements and their commits. The joint lease is also simpler than a
queue's own, and so is the quicker of the two even for one queue.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from asyncpg import Record as Row

from fanq.queues import errors
from fanq.queues.message import Entry, Receipt
from fanq.storage.postgres import sql
from fanq.storage.postgres.database import Connection
from fanq.storage.postgres.messages import cutoff
from fanq.storage.postgres.queue_steps import LeaseRequest, QueueSteps, first_due
from fanq.storage.postgres.standard import LeaseProgress, StandardSteps

LeaseCall: TypeAlias = tuple[StandardSteps, LeaseRequest]
RemoveCall: TypeAlias = tuple[QueueSteps, Sequence[Receipt]]


async def lease(
    connection: Connection, calls: list[LeaseCall]
) -> Sequence[list[Entry] | Exception | None]:
    """The usual lease, of fresh messages with no group. None is for the queue's own step to serve.

    The calls have the same visibility and receive limit.
    """
    sizes: defaultdict[StandardSteps, list[int]] = defaultdict(list)
    for steps, request in calls:
        sizes[steps].append(request.size)
    request = first_due(each for _, each in calls)
    progress = {
        steps: LeaseProgress(sum(each), request)
        for steps, each in sizes.items()
        if sum(each) < steps.allowance
    }
    starts = {steps: steps.take_cursor() for steps in progress}
    while starts:
        starts = await _round(connection, progress, starts, request)
    answers = {}
    for steps, taken in progress.items():
        leases = taken.split(sizes[steps])
        steps.keep_cursor(taken)
        steps.note_leases(sizes[steps], leases)
        answers[steps] = iter([each if each or steps.is_plain else None for each in leases])
    return [next(answers[steps]) if steps in answers else None for steps, _ in calls]


async def _round(
    connection: Connection,
    progress: dict[StandardSteps, LeaseProgress],
    starts: dict[StandardSteps, int],
    request: LeaseRequest,
) -> dict[StandardSteps, int]:
    """Lease from those sequences on. Returns where to look again."""
    now = next(iter(starts)).clock.now()
    if now >= request.deadline:
        return {}
    rows = await connection.fetch(
        sql.standard.lease_jointly,
        [steps.queue.id for steps in starts],
        [progress[steps].missing for steps in starts],
        list(starts.values()),
        [cutoff(steps.queue, now) for steps in starts],
        now,
        now + request.visibility,
        request.receive_limit,
    )
    bins: dict[int, int] = {}
    leased: defaultdict[int, list[Row]] = defaultdict(list)
    for row in rows:
        if row[0] is None:
            bins[row[1]] = row[5]
        else:
            leased[row[5]].append(row)
    again = {}
    for steps, start in starts.items():
        if (bin_ := bins.get(steps.queue.id)) is None:
            steps.is_plain = False
            continue
        lost_some = await steps.add_leased(connection, progress[steps], leased[bin_], now)
        if progress[steps].wants_more() and (lost_some or start > steps.floor):
            again[steps] = steps.floor
    return again


async def remove(connection: Connection, calls: list[RemoveCall]) -> list[Exception | None]:
    places: dict[QueueSteps, int] = {}
    queue_places: list[int] = []
    sequences: list[int] = []
    for steps, receipts in calls:
        queue_places += [places.setdefault(steps, len(places) + 1)] * len(receipts)
        sequences += [sequence for sequence, _ in receipts]
    ids = [steps.queue.id for steps in places]
    if len(ids) == 1:  # this statement is quicker
        status = await connection.execute(sql.messages.delete, ids[0], sequences)
        found, deleted_any = [True], status != "DELETE 0"
    else:
        [(found, deleted_any)] = await connection.fetch(
            sql.standard.delete, ids, queue_places, sequences
        )
    if not deleted_any:
        await connection.execute(sql.messages.await_standby)
    for steps in places:
        steps.wakeups.make_room(steps.queue)
    return [None if found[places[steps] - 1] else errors.no_such_queue() for steps, _ in calls]
