"""The calls that wait for one step, in the batches in which it will serve them."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

MESSAGE_WEIGHT = 4096
"""The bytes that a row counts for besides its own, toward the limit of a batch."""
_BATCH_WEIGHT = 500 * MESSAGE_WEIGHT
_GATHER_SECONDS = 0.002
_QUIET_TURNS = 4
"""A request takes one turn of the loop to be read, and another to reach its batch."""


class CallBatch:
    __slots__ = ("answers", "requests", "room", "shared_answers")

    def __init__(self) -> None:
        self.requests: list[Any] = []
        self.answers: list[asyncio.Future[Any]] = []
        """One for each request."""
        self.shared_answers: dict[Hashable, asyncio.Future[Any]] = {}
        self.room = _BATCH_WEIGHT

    def drop_cancelled(self) -> None:
        calls = zip(self.requests, self.answers, strict=True)
        self.requests = [request for request, answer in calls if not answer.cancelled()]
        self.answers = [answer for answer in self.answers if not answer.cancelled()]

    def answer(self, results: Sequence[Any]) -> None:
        for answer, result in zip(self.answers, results, strict=True):
            if answer.done():  # it is shared, or its caller was cancelled
                continue
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)

    def fail(self, error: Exception) -> None:
        self.answer([error] * len(self.answers))


class WaitingCalls:
    def __init__(self) -> None:
        self.batches: deque[CallBatch] = deque()
        self._arrivals = 0
        self._new_answer = asyncio.get_running_loop().create_future

    def add(self, request: object, weight: int, outcome_key: Hashable) -> "asyncio.Future[Any]":
        """Calls with the same `outcome_key`, other than None, share an answer within a batch."""
        self._arrivals += 1
        if not self.batches or self.batches[-1].room <= 0:
            self.batches.append(CallBatch())
        batch = self.batches[-1]
        if outcome_key is None:
            answer = self._new_answer()
        elif outcome_key in batch.shared_answers:
            answer = batch.shared_answers[outcome_key]
        else:
            answer = batch.shared_answers[outcome_key] = self._new_answer()
        batch.room -= weight
        batch.requests.append(request)
        batch.answers.append(answer)
        return answer

    async def gather(self) -> None:
        """Let a batch fill while callers keep coming. A step costs as much as a dozen rows."""
        deadline, quiet_turns = time.perf_counter() + _GATHER_SECONDS, 0
        while quiet_turns < _QUIET_TURNS and time.perf_counter() < deadline:
            before = self._arrivals
            await asyncio.sleep(0)
            quiet_turns = quiet_turns + 1 if self._arrivals == before else 0
