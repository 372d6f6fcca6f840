"""Shipments, of which all or none take effect."""

from collections.abc import Sequence

from fanq.core.clock import Millis
from fanq.core.records import Record
from fanq.queues.message import Message
from fanq.queues.store import Mark, Overtaken, Shipment
from fanq.storage.embedded.slot import Slot
from fanq.storage.embedded.state import State


def ship(
    state: State, shipments: Sequence[Shipment], records: list[Record], now: Millis
) -> list[Mark | None]:
    """Change each queue once, however many shipments touch it, and add to `records`."""
    _check(state, shipments, now)
    backlogs = state.backlogs
    leaving: dict[int, dict[int, Slot]] = {}
    arriving: dict[int, list[Message]] = {}
    repeated: list[Mark | None] = [None] * len(shipments)
    for position, shipment in enumerate(shipments):
        if shipment.turn:
            state.remember([shipment.turn])
        if shipment.source:
            queue, sequence = shipment.source
            slots = leaving.setdefault(queue.id, {})
            slot = backlogs[queue.id].slots.get(sequence)
            if slot is None or sequence in slots:
                continue
            slots[sequence] = slot
        if mark := shipment.mark:
            repeated[position] = state.marks.get(mark.owner, mark.key, now)
            if repeated[position]:
                continue
            state.remember([mark])
        for queue, message in shipment.deliveries:
            arriving.setdefault(queue.id, []).append(message)
        records += shipment.records
    for queue_id, slots in leaving.items():
        state.drop(backlogs[queue_id], list(slots.values()), now)
    for queue_id, messages in arriving.items():
        state.admit(backlogs[queue_id], messages, now)
    return repeated


def _check(state: State, shipments: Sequence[Shipment], now: Millis) -> None:
    """Whatever can refuse does so before the first change."""
    state.check()
    for shipment in shipments:
        if shipment.source:
            state.open(shipment.source[0])
        else:  # a move takes no more room, and may free some
            state.check_room()
        for queue, _ in shipment.deliveries:
            if queue.id not in state.backlogs:
                state.open(queue)
        if turn := shipment.turn:
            last = state.marks.get(turn.owner, turn.key, now)
            if last and last.sequence > turn.sequence:
                raise Overtaken
