import asyncio
import gc
import sqlite3
import stat
import sys

import pytest
from msgspec.structs import replace

from fanq.core.api.errors import ApiError, SetupError, StoreUnavailable
from fanq.core.runtime.clock import DAY, HOUR, MINUTE, SECOND
from fanq.queues import lifecycle
from fanq.queues.sending import new_message
from fanq.queues.store import Transaction
from fanq.storage.embedded import pages as pages_module
from fanq.storage.embedded.store import EmbeddedStore
from fanq.storage.options import StoreOptions
from tests.storage.embedded.rig import QUEUE


async def test_concurrent_sends_share_one_commit(rig):
    commits = []
    rig.store.options.on_commit = commits.append
    await asyncio.gather(*(rig.send(str(n)) for n in range(50)))
    assert len(commits) == 1


async def test_a_deep_backlog_leaves_memory_and_comes_back_whole(rig, frequent_checkpoints):
    texts = [f"{n:01000}" for n in range(5000)]
    for start in range(0, len(texts), 50):
        await rig.send(*texts[start : start + 50])
    slots = rig.store._backlogs[QUEUE.id].slots.after(0)
    assert sum(slot.message is not None for slot in slots) < 500
    await rig.open()
    assert await rig.drain() == texts


@pytest.mark.parametrize("cached_pages", [2, 20])
async def test_groups_that_are_spread_over_many_pages_come_back_whole(
    rig, frequent_checkpoints, monkeypatch, cached_pages
):
    monkeypatch.setattr(pages_module, "_CACHED_BLOCKS", cached_pages * pages_module.PAGE_BLOCKS)
    queue = replace(QUEUE, key=QUEUE.key + ".fifo", id=QUEUE.id + 1, fifo=True)
    async with rig.store.edit_catalog() as edit:
        edit.put(queue)
    sent = [new_message(f"{n:01000}", "sender", rig.wall, group=f"g{n % 40}") for n in range(400)]
    await rig.store.enqueue(queue, sent)
    await rig.store.compact()
    pages, statements, received = rig.sql("SELECT id FROM page_messages"), [], []
    rig.store._database.connection.set_trace_callback(statements.append)
    while entries := await rig.store.lease(queue, 10, HOUR, None):
        received += [entry.message for entry in entries]
    assert sorted(received, key=lambda message: message.body) == sent
    reads = sum(each.startswith("SELECT data FROM page_messages") for each in statements)
    assert reads == len(pages) if cached_pages > len(pages) else reads > len(pages)
    assert len(rig.store._state.journal.pages._cache) <= (3 if cached_pages == 2 else 0)


async def test_peeking_through_a_queue_reads_each_page_once_and_caches_few(
    rig, frequent_checkpoints
):
    sent = [new_message(f"{n:01000}", "sender", rig.wall) for n in range(1000)]
    await rig.store.enqueue(QUEUE, sent)
    await rig.store.compact()
    pages, statements, seen, after = rig.sql("SELECT id FROM page_messages"), [], [], 0
    rig.store._database.connection.set_trace_callback(statements.append)
    while entries := await rig.store.peek(QUEUE, after, 97):
        seen += [entry.message for entry in entries]
        after = entries[-1].sequence
    assert seen == sent
    reads = sum(each.startswith("SELECT data FROM page_messages") for each in statements)
    assert reads == len(pages)
    assert len(rig.store._state.journal.pages._cache) < len(pages) / 4


async def test_paged_messages_that_keep_coming_back_are_read_from_disk_twice(
    rig, frequent_checkpoints
):
    texts = [f"{n:01000}" for n in range(500)]
    await rig.send(*texts)
    while rig.sql("SELECT id FROM journal"):  # until a checkpoint has put them in pages
        await asyncio.sleep(0)
    pages, statements = rig.sql("SELECT id FROM page_messages"), []
    rig.store._database.connection.set_trace_callback(statements.append)
    for _ in range(4):
        assert sorted(entry.message.body for entry in await rig.lease(500)) == texts
        rig.wall += MINUTE
    assert sum("SELECT data FROM page_messages" in text for text in statements) == 2 * len(pages)


async def test_stragglers_do_not_keep_the_file_growing(rig, frequent_checkpoints):
    sizes = []
    for _ in range(6):
        for _ in range(10):
            await rig.send(*["x" * 1000] * 100)
        while entries := await rig.lease(30):
            await rig.store.remove(QUEUE, [entry.receipt for entry in entries[1:]])
        sizes.append(rig.sql("PRAGMA page_count")[0][0] * 4096)
    assert sizes[-1] - sizes[1] < 1_000_000  # a quarter of what was sent meanwhile


async def test_a_failed_commit_did_not_happen_and_service_resumes(rig):
    await rig.send("acknowledged")
    [(pages,)] = rig.sql("PRAGMA page_count")
    rig.sql(f"PRAGMA max_page_count = {pages}")
    outcomes = await asyncio.gather(rig.lease(1), rig.send("x" * 100_000), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [StoreUnavailable] * 2
    while not rig.store.is_healthy():
        await asyncio.sleep(0)
    [entry] = await rig.store.peek(QUEUE, 0, 10)
    assert (entry.message.body, entry.receive_count) == ("acknowledged", 0)
    rig.sql("PRAGMA max_page_count = 1000000")
    await rig.send("later")
    await rig.open()
    assert await rig.drain() == ["acknowledged", "later"]


async def test_past_the_stored_limit_sends_are_refused_until_there_is_room(rig):
    await rig.open(max_stored_bytes=10_000)
    await rig.send("x" * 10_000)
    await rig.open(max_stored_bytes=10_000)
    with pytest.raises(ApiError, match="--max-stored-bytes"):
        await rig.send("y")
    await rig.drain()
    await rig.send("y")


async def test_a_lease_ends_on_time_after_a_restart_with_the_clock_set_back(rig):
    await rig.send("x")
    await rig.lease()
    rig.wall -= HOUR
    await rig.open()
    assert await rig.lease() == []
    rig.wall += 31 * SECOND
    assert len(await rig.lease()) == 1


async def test_mass_expiry_gives_other_work_a_turn(rig):
    await rig.send(*["x"] * 10_000)
    rig.wall += 4 * DAY
    counting, turns = asyncio.ensure_future(rig.store.count(QUEUE)), 0
    while not counting.done():
        await asyncio.sleep(0)
        turns += 1
    assert (counting.result().visible, turns >= 4) == (0, True)


async def test_a_receive_runs_no_more_code_at_depth(rig):
    async def lines_run():
        lines = []
        gc.disable()  # or the finalizers of other tests' garbage would be counted too
        sys.settrace(trace := lambda frame, *_: lines.append(1) or trace)
        try:
            [entry] = await store.lease(QUEUE, 1, SECOND, None)
            await store.remove(QUEUE, [entry.receipt])
        finally:
            sys.settrace(None)
            gc.enable()
        return len(lines)

    await rig.close()
    store = rig.store = EmbeddedStore.in_memory(rig.clock, StoreOptions())
    async with store.edit_catalog() as edit:
        edit.put(QUEUE)
    await rig.send(*["x"] * 1000)
    await lines_run()
    shallow = await lines_run()
    await rig.send(*["x"] * 50_000)
    assert await lines_run() == shallow


async def test_a_group_is_noisy_by_processing_time_and_quiet_after_five_idle_minutes(rig):
    await rig.send(*"abc", group="slow")
    [entry] = await rig.store.lease(QUEUE, 1, HOUR, None)
    rig.wall += MINUTE
    await rig.store.remove(QUEUE, [entry.receipt])
    await rig.send("quiet", group="other")
    counts = await rig.store.count(QUEUE)
    assert (counts.noisy_groups, counts.visible, counts.quiet.visible) == (1, 3, 1)
    [quiet] = await rig.lease(1)
    assert quiet.message.body == "quiet"
    await rig.store.remove(QUEUE, [quiet.receipt])
    rig.wall += 5 * MINUTE
    await rig.lease(0)
    assert (await rig.store.count(QUEUE)).noisy_groups == 0


async def test_no_file_holds_a_body_and_only_the_owner_can_read_them(rig, frequent_checkpoints):
    for _ in range(5):
        await rig.send(*["a marker body " * 100] * 50)
    assert rig.sql("SELECT count(*) FROM page_messages") != [(0,)]
    assert not [name for name, data in rig.files().items() if b"marker" in data]
    assert {stat.S_IMODE(path.stat().st_mode) for path in rig.folder.iterdir()} == {0o600}


async def test_a_missing_wrong_or_malformed_key_is_refused(rig, tmp_path):
    await rig.send("x")
    await rig.close()
    moved = (rig.folder / "fanq.key").rename(tmp_path / "outside.key")
    with pytest.raises(SetupError, match="is missing"):
        await rig.open()
    other = tmp_path / "other.key"
    for text, reason in (("A" * 43 + "=", "not the one"), ("secret", "32 bytes in base64")):
        other.write_text(text)
        with pytest.raises(SetupError, match=reason):
            await rig.open(other)
    moved.write_bytes(moved.read_bytes().replace(b"\n", b"\r\n"))
    await rig.open(moved)
    assert await rig.drain() == ["x"]


async def test_a_newer_format_is_refused_untouched(rig):
    await rig.close()
    connection = sqlite3.connect(rig.folder / "fanq.db")
    connection.execute("PRAGMA user_version = 4")
    connection.close()
    before = rig.files()
    with pytest.raises(SetupError, match="format 4"):
        await rig.open()
    assert rig.files() == before


async def test_a_file_that_is_no_database_is_refused_by_name(rig):
    await rig.close()
    (rig.folder / "fanq.db").write_text("something else" * 100)
    with pytest.raises(SetupError, match="not a database"):
        await rig.open()


async def test_what_has_expired_stays_gone_after_a_longer_retention_and_a_crash(rig):
    await rig.send(*["x"] * 3000)
    rig.wall += 4 * DAY
    async with rig.store.edit_catalog() as edit:
        edit.put(replace(QUEUE, retention=14 * 86_400))
    files = rig.files()
    await rig.close()
    for name, data in files.items():
        (rig.folder / name).write_bytes(data)
    rig.store = EmbeddedStore.in_folder(rig.folder, None, rig.clock, StoreOptions())
    assert await rig.lease() == []


async def test_a_count_reads_few_of_the_large_poison_messages(rig, monkeypatch):
    await rig.send(*["x" * 2**20] * 8)
    for _ in range(3):
        await rig.store.lease(QUEUE, 10, 0, None)
    read = []
    monkeypatch.setattr(lifecycle, "waiting_since", lambda queue, entry: read.append(entry))
    assert (await rig.store.count(QUEUE)).visible == 8
    assert len(read) == 2


async def test_many_groups_are_listed_in_turns(rig):
    queue = replace(QUEUE, key=QUEUE.key + ".fifo", id=2, fifo=True)
    async with rig.store.edit_catalog() as edit:
        edit.put(queue)
    names = [str(number) for number in range(12_000, 0, -1)]
    await rig.store.enqueue(queue, [new_message("x", "me", rig.wall, group=name) for name in names])
    listing, turns = asyncio.ensure_future(rig.store.groups(queue, "2", 3)), 0
    while not listing.done():
        await asyncio.sleep(0)
        turns += 1
    assert ([group.name for group in listing.result()], turns >= 3) == (
        ["20", "200", "2000"],
        True,
    )


async def test_a_fan_out_larger_than_sqlites_longest_row_is_committed(rig):
    queues = [replace(QUEUE, key=f"{QUEUE.key}{id}", id=id) for id in range(1, 12)] + [QUEUE]
    async with rig.store.edit_catalog() as edit:
        for queue in queues:
            edit.put(queue)
    rig.store._database.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 9 * 2**20)
    message = new_message("x" * 2**20, "me", rig.wall)
    transaction = Transaction([(queue, message) for queue in queues])
    await rig.store.commit([transaction], rig.store.catalog.version)
    await rig.crash()
    for queue in queues:
        assert [entry.message for entry in await rig.store.peek(queue, 0, 10)] == [message]
