import asyncio
import gc
import random
import sys
from collections import deque

from fanq.core.clock import MINUTE, Clock
from fanq.queues.store import Mark
from fanq.storage.embedded import marks as marks_module
from fanq.storage.embedded.index import Index
from fanq.storage.embedded.marks import Marks
from fanq.storage.embedded.run import Run
from fanq.storage.embedded.slot import Slot


def slot(sequence):
    return Slot(sequence, 0, 0, None, 1, None)


def test_an_index_agrees_with_a_dict():
    chance, index, model, last = random.Random(1), Index(), {}, 0
    for _ in range(60):
        slots = [slot(last := last + chance.randint(1, 3)) for _ in range(chance.randrange(900))]
        index.add(slots)
        model |= {each.sequence: each for each in slots}
        share = chance.choice([0, 0.5, 0.99, 1])
        index.remove([model.pop(key) for key in list(model) if chance.random() < share])
        probes = chance.choices(range(last + 2), k=50)
        assert [index.get(key) for key in probes] == [model.get(key) for key in probes]
        assert list(index.after(probes[0])) == [s for key, s in model.items() if key > probes[0]]
        assert list(reversed(index)) == list(reversed(model.values()))
        assert (index.count, index.first()) == (len(model), next(iter(model.values()), None))


def test_a_run_agrees_with_a_deque():
    chance, run, model = random.Random(1), Run(), deque()
    for _ in range(300):
        for sequence in range(chance.choice([0, 0, 0, 1, 3, 100])):
            model.append(slot(sequence))
            run.append(model[-1])
        for _ in range(chance.randrange(5)):
            popped = run.pop(at_most := chance.randint(1, 40))
            assert bool(model) <= len(popped) <= at_most
            assert list(popped) == [model.popleft() for _ in popped]
        assert list(run) == list(model)


async def test_a_backlog_gives_the_garbage_collector_little_to_walk(rig):
    def walked():
        gc.collect()
        tracked = gc.get_objects()
        if sys.version_info >= (3, 14):  # which tracks every dict, whatever it holds
            tracked = [each for each in tracked if type(each) is not dict]
        return sum(type(each) is Slot for each in gc.get_referents(*tracked))

    before = walked()
    await rig.send(*["x" * 1000] * 20_000)
    for _ in range(200):
        await asyncio.sleep(0)
    assert walked() - before < 2000


async def test_marks_in_one_bucket_are_told_apart_replaced_and_swept(monkeypatch):
    monkeypatch.setattr(marks_module, "_BUCKETS", 1)
    clock = Clock(lambda: 0)
    marks = Marks(clock)
    keys = ["a", "ab", 'a"', '\n["a"', "é", ""]
    made = [Mark(1, key, (n + 1) * MINUTE, n, '\n["b",') for n, key in enumerate(keys)]
    for mark in made + made:
        assert marks.add(mark) is None
    assert [marks.get(1, key, 0) for key in [*keys, "b"]] == [*made, None]
    assert marks.add(Mark(1, "a", 9 * MINUTE, 9, ""), unless_alive_at=0) == made[0]
    for minutes in (2, 6):
        clock.adjust(minutes * MINUTE, None)
        await asyncio.sleep(0)
        assert marks.of(1, 0) == made[minutes:]
    assert not clock.timers
