import asyncio

import pytest

from fanq.core.runtime.turns import gather_in_turns


@pytest.mark.parametrize("first_to_wait", [0, 30, 200])
async def test_reads_that_wait_do_so_together_and_results_keep_their_order(first_to_wait):
    waiting, most_waiting = set(), 0

    async def read(number):
        nonlocal most_waiting
        if number >= first_to_wait:
            waiting.add(number)
            most_waiting = max(most_waiting, len(waiting))
            for _ in range(5 + number % 3):
                await asyncio.sleep(0)
            waiting.remove(number)
        return -number

    assert await gather_in_turns(range(200), read) == [-number for number in range(200)]
    assert most_waiting == (64 if first_to_wait < 200 else 0)
