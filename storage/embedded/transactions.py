"""Transactions, of which all or none take effect."""

from collections.abc import Sequence

from fanq.core.runtime.clock import Millis
from fanq.queues.message import Message, SharedContent
from fanq.queues.sharing import stored_size
from fanq.queues.store import IN_FULL, CommitResult, OutOfOrder, Transaction
from fanq.storage.embedded.memory.slot import Slot
from fanq.storage.embedded.records import EmbeddedRecords
from fanq.storage.embedded.state import MemoryState


def apply_transactions(
    state: MemoryState, transactions: Sequence[Transaction], records: EmbeddedRecords, now: Millis
) -> list[CommitResult]:
    """Change each queue once, however many transactions touch it, and stage their records."""
    compared = _check(state, transactions, now)
    current = records.values_now(compared) if compared else {}
    backlogs = state.backlogs
    leaving: dict[int, dict[int, Slot]] = {}
    arriving: dict[int, list[Message]] = {}
    # For each message arriving in a FIFO queue: the positions of its transaction and its delivery.
    origins: dict[int, list[tuple[int, int]]] = {}
    results, is_alone = [IN_FULL] * len(transactions), len(transactions) == 1
    for position, transaction in enumerate(transactions):
        if transaction.order:
            state.put_dedups([transaction.order])
        deliveries = transaction.deliveries
        if transaction.source:
            queue, sequence = transaction.source
            slots = leaving.get(queue.id) or leaving.setdefault(queue.id, {})
            slot = backlogs[queue.id].slots.get(sequence)
            if slot is None or sequence in slots:
                results[position] = CommitResult(source_gone=True)
                continue
            slots[sequence] = slot
            if slot.shared:
                deliveries = [(to, state.moved(slot, message)) for to, message in deliveries]
        elif swap := transaction.swap:
            if not swap.applies_to(current):
                results[position] = CommitResult(source_gone=True)
                continue
            records.staged += swap.writes
        if dedup := transaction.dedup:
            if earlier := state.dedups.get(dedup.owner, dedup.key, now):
                results[position] = CommitResult(repeated=earlier)
                continue
            state.put_dedups([dedup])
        are_copies = len(deliveries) > 1
        for delivery, (queue, message) in enumerate(deliveries):
            if is_alone and state.admit_plain(backlogs[queue.id], message, now, are_copies):
                continue
            (arriving.get(queue.id) or arriving.setdefault(queue.id, [])).append(message)
            if message.shared and isinstance(message.shared, SharedContent):
                state.shared.expect(message.shared)
            if queue.fifo:
                origins.setdefault(queue.id, []).append((position, delivery))
        if transaction.records:
            records.staged += transaction.records
    for queue_id, messages in arriving.items():
        first = state.last_sequence + 1
        for number, dedup in enumerate(state.admit(backlogs[queue_id], messages, now)):
            if dedup.sequence != first + number:  # not the message's own
                position, delivery = origins[queue_id][number]
                duplicates = results[position].duplicates or {}
                duplicates[delivery] = dedup
                results[position] = CommitResult(duplicates=duplicates)
    state.shared.arriving.clear()
    for queue_id, slots in leaving.items():  # last, since what arrived may share their contents
        state.drop(backlogs[queue_id], list(slots.values()), now)
    return results


def _check(
    state: MemoryState, transactions: Sequence[Transaction], now: Millis
) -> list[tuple[str, str]]:
    """Whatever can refuse does so before the first change. Returns what the swaps compare."""
    state.check()
    size, compared, backlogs, shares = 0, [], state.backlogs, state.shared.slots.count
    for transaction in transactions:
        if source := transaction.source:  # a move takes no more room, and may free some
            if source[0].id not in backlogs:
                state.open(source[0])
            if len(transaction.deliveries) > 1 or (shares and _stops_sharing(state, transaction)):
                state.room.admit_growing_move()
        else:
            if deliveries := transaction.deliveries:
                size += stored_size(deliveries)
            for record in transaction.records:
                state.room.allowance -= len(record.value)
            if swap := transaction.swap:
                compared += swap.reads
                size += sum(len(record.value) for record in swap.writes)
            if transaction.admission == "as a send":
                if deliveries or transaction.takes_room:
                    state.check_room(size)
            elif transaction.admission == "as a move":
                state.room.admit_growing_move()
        for queue, _ in transaction.deliveries:
            if queue.id not in backlogs:
                state.open(queue)
        if order := transaction.order:
            last = state.dedups.get(order.owner, order.key, now)
            if last and last.sequence > order.sequence:
                raise OutOfOrder
    return compared


def _stops_sharing(state: MemoryState, move: Transaction) -> bool:
    """Whether a nearly full store would have to keep a shared content a second time."""
    if not (move.source and state.room.is_nearly_full()):
        return False
    queue, sequence = move.source
    slot = state.backlogs[queue.id].slots.get(sequence)
    if not (slot and slot.shared):
        return False
    return not all(state.moved(slot, message).shared for _, message in move.deliveries)
