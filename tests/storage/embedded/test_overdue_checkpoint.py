"""A broker that is killed again and again, each time before its checkpoint has ended."""

import sqlite3

import pytest

from fanq.storage.embedded import journal
from fanq.storage.embedded.checkpoints import Checkpoints

TEXT = "x" * 10_000


@pytest.fixture(autouse=True)
def checkpoints_never_end_beside_calls(monkeypatch, frequent_checkpoints):
    monkeypatch.setattr(Checkpoints, "_continue_after", lambda *_: None)


def journal_bytes(rig):
    return rig.sql("SELECT total(length(changes)) FROM journal")[0][0]


async def fill_journal(rig):
    count = 2 * journal.CHECKPOINT_BYTES // len(TEXT)
    await rig.send(*[TEXT] * count)
    return count


async def test_the_journal_stays_short(rig):
    sizes = []
    for _ in range(12):
        await rig.send(*[TEXT] * 15)
        await rig.crash()
        sizes.append(journal_bytes(rig))

    assert journal.CHECKPOINT_BYTES < max(sizes) < 2 * journal.CHECKPOINT_BYTES
    assert await rig.drain() == [TEXT] * 180


async def test_a_store_that_is_opened_only_to_be_read_is_left_as_it_is(rig):
    await fill_journal(rig)
    before = journal_bytes(rig)

    await rig.open(serves_calls=False)

    assert journal_bytes(rig) == before


async def test_a_start_goes_on_if_its_checkpoint_fails(rig, monkeypatch):
    count, failures = await fill_journal(rig), [sqlite3.OperationalError("disk I/O error")]
    step = Checkpoints.step

    def failing_step(checkpoints, size):
        step(checkpoints, size)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(Checkpoints, "step", failing_step)
    await rig.crash()

    assert not failures
    assert await rig.drain() == [TEXT] * count
