"""The one way to commit transactions: plan, commit, plan again if need be, and then count."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from fanq.core.runtime.catalog import StaleCatalog
from fanq.core.runtime.held_reply import HeldReply
from fanq.queues import limits
from fanq.queues.counters import QueueCounters, count_deliveries
from fanq.queues.steps import Steps
from fanq.queues.store import IN_FULL, CommitResult, Delivery, MessageStore, OutOfOrder, Transaction

T = TypeVar("T", bound=Transaction)

Planner: TypeAlias = Callable[[], Awaitable[Sequence[T]]]
"""Makes transactions from the catalog as it is now. It may be called again, so it changes nothing.

A caller that has more to record afterwards returns its own subclass of `Transaction`.
"""
Outcomes: TypeAlias = Sequence[tuple[T, CommitResult]]
Counters: TypeAlias = Mapping[str, QueueCounters]
Count: TypeAlias = Callable[[Counters, Outcomes[Transaction]], None]
Recorder: TypeAlias = Callable[[Outcomes[Transaction]], None]


def count_singly(counters: Counters, outcomes: Outcomes[Transaction]) -> None:
    """Each delivery is billed as one call, as when a topic or a move task sends it."""
    entered: list[Delivery] = []
    for transaction, result in outcomes:
        if result.source_gone:
            continue
        if (source := transaction.source) and not source[0].hidden:
            counters[source[0].key].deleted += 1
        if result.repeated:
            continue
        deliveries = transaction.deliveries
        if duplicates := result.duplicates:
            for queue, _ in (deliveries[position] for position in duplicates):
                if not queue.hidden:
                    counters[queue.key].count_duplicate()
            deliveries = [each for n, each in enumerate(deliveries) if n not in duplicates]
        entered += deliveries
    count_deliveries(counters, entered)


def count_in_batches(counters: Counters, outcomes: Outcomes[Transaction]) -> None:
    """Deliveries to one queue are billed as calls of ten, as when a pipe makes them.

    Either none has a source, or all leave the same queue.
    """
    if not outcomes:
        return
    first = outcomes[0][0]
    target = counters[first.deliveries[0][0].key]
    messages = [transaction.deliveries[0][1] for transaction, _ in outcomes]
    size, gone = target.measure(messages), 0
    target.sent += len(messages)
    target.sent_bytes += size
    for transaction, result in outcomes:
        if result is not IN_FULL and (result.duplicates or result.source_gone):
            target.sent -= 1
            target.sent_bytes -= transaction.deliveries[0][1].size
            target.deduplicated += bool(result.duplicates)
            gone += result.source_gone
    # AWS would bill a receive, a send and a delete for each further ten.
    further = (len(messages) - 1) // limits.BATCH_ENTRIES
    target.count_call(len(messages), size)
    target.batched_calls += further
    if first.source:
        source = counters[first.source[0].key]
        source.deleted += len(messages) - gone
        source.count_call(len(messages))
        source.batched_calls += 2 * further


class Committer:
    def __init__(self, store: MessageStore, counters: Counters, steps: Steps) -> None:
        self._steps = steps
        self._store = store
        self._counters = counters

    async def commit(
        self,
        planner: Planner[T],
        count: Count | None = count_singly,
        record: Recorder | None = None,
        reply: HeldReply | None = None,
    ) -> Outcomes[T]:
        """Commit what `planner` returns as one step. Returns each transaction with its result.

        `count` and `record` are called once the step is durable, which a held reply may put off.
        """
        store, steps = self._store, self._steps
        while True:
            version = store.catalog.version
            transactions = await planner()
            source_ids = await steps.identify_sources(transactions) if steps.full else {}
            try:
                results = await store.commit(transactions, version, reply)
            except (StaleCatalog, OutOfOrder):
                continue
            outcomes = list(zip(transactions, results))  # noqa: B905
            if reply and reply.synced:
                reply.afterwards = partial(self._report, outcomes, source_ids, count, record)
            else:
                self._report(outcomes, source_ids, count, record)
            return outcomes

    def _report(
        self,
        outcomes: Outcomes[Transaction],
        source_ids: dict[int, str],
        count: Count | None,
        record: Recorder | None,
    ) -> None:
        if count:
            count(self._counters, outcomes)
        self._steps.committed(outcomes, source_ids)
        if record:
            record(outcomes)


def fixed(*transactions: T) -> Planner[T]:
    """The planner for transactions that no change to the catalog can put out of date."""

    async def planner() -> Sequence[T]:
        return transactions

    return planner
