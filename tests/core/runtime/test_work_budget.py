import asyncio
import gc
from collections import Counter

import pytest

from fanq.core.runtime.work_budget import (
    RENEWALS_PER_COLLECTION,
    TURN_BYTES,
    ReadPacer,
    WorkBudget,
    runs,
)
from tests.support.turns import counting_turns


async def test_many_jobs_together_do_about_one_allowance_of_work_in_a_turn():
    budget, work = WorkBudget(), Counter()

    async def job():
        for _ in range(20):
            await budget.take(50_000)
            work[turn()] += 50_000

    with counting_turns() as turn:
        await asyncio.gather(*(job() for _ in range(100)))
    assert work.total() == 100_000_000
    assert TURN_BYTES / 2 < max(work.values()) < TURN_BYTES * 1.1


async def test_steps_larger_than_a_turn_go_one_to_a_turn_in_the_order_asked():
    budget, steps = WorkBudget(), []

    async def job(name):
        await budget.take(3 * TURN_BYTES)
        steps.append((name, turn()))

    with counting_turns() as turn:
        await asyncio.gather(*map(job, range(5)))
    assert [name for name, _ in steps] == [0, 1, 2, 3, 4]
    assert len({number for _, number in steps}) == 5


async def test_replacing_a_backlog_leaves_no_long_garbage_collection_for_later():
    budget, steps = WorkBudget(), 50 * RENEWALS_PER_COLLECTION
    backlog = [[] for _ in range(steps)]
    gc.collect()
    for position in range(steps):
        await budget.take(TURN_BYTES)
        backlog[position] = []
    young = set(map(id, gc.get_objects(generation=0)))
    assert len(young & set(map(id, backlog))) <= RENEWALS_PER_COLLECTION


async def test_small_work_does_not_wait():
    budget = WorkBudget()
    with counting_turns() as turn:
        for _ in range(100):
            await budget.take(256)
        assert turn() == 0


async def test_work_in_hand_goes_before_work_that_is_only_starting():
    budget, order = WorkBudget(), []

    async def job(name, starting):
        await budget.take(TURN_BYTES, starting=starting)
        order.append(name)

    await asyncio.gather(job("first", True), job("new", True), job("under way", False))
    assert order == ["first", "under way", "new"]


async def test_a_job_cancelled_in_line_holds_up_no_other():
    budget = WorkBudget()
    await budget.take(TURN_BYTES)
    jobs = [asyncio.ensure_future(budget.take(TURN_BYTES)) for _ in range(4)]
    await asyncio.sleep(0)
    jobs[1].cancel()
    await asyncio.wait(jobs)
    assert [job.cancelled() for job in jobs] == [False, True, False, False]


@pytest.mark.parametrize(("size", "count"), [(10, 100), (100_000, 5), (2**20, 1)])
async def test_a_reader_starts_with_one_message_and_then_reads_as_many_as_fit_a_turn(size, count):
    pacer = ReadPacer(WorkBudget())
    assert await pacer.next(100) == 1
    pacer.saw([size])
    assert await pacer.next(100) == count


def test_runs_keep_the_order_and_give_an_oversized_item_one_to_itself():
    found = list(runs(list("abcde"), [9, 2, 3, 1, 5], limit=5))
    assert found == [(["a"], 9), (["b", "c"], 5), (["d"], 1), (["e"], 5)]
