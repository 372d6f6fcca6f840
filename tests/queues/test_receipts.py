import pytest

from fanq.queues.message import Entry
from fanq.queues.queue import Queue
from fanq.queues.receipts import ReceiptHandles

QUEUE, OTHER = (Queue(key="q", id=id, created_at=0, modified_at=0) for id in (1, 2))
ENTRIES = [Entry(None, 7, 0, 1), Entry(None, 2**40, 0, 3)]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a, b, foreign: [a + b[:2], b[2:]],
        lambda a, b, foreign: [a + b, ""],
        lambda a, b, foreign: [a, b[:-2] + "  "],
        lambda a, b, foreign: [a, "z" * 32],
        lambda a, b, foreign: [a, foreign],
    ],
)
def test_a_batch_of_handles_is_read_at_once_only_if_each_is_sound(spoil):
    handles = ReceiptHandles(bytes(32))
    issued = handles.issue(QUEUE, ENTRIES, 5)
    assert handles.read_all(QUEUE, spoil(*issued, *handles.issue(OTHER, ENTRIES[:1], 5))) is None
    assert handles.read_all(QUEUE, issued) == [(7, 1), (2**40, 3)]
    assert handles.read(QUEUE, issued[1]) == ((2**40, 3), 5)
