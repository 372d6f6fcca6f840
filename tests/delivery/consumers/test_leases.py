"""A batch keeps its lease while it gathers, waits or works, and stops once it has lost it."""

import threading
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from fanq.broker.runtime import outbound
from fanq.core.api.errors import StoreUnavailable
from fanq.delivery import service
from fanq.queues.queue import Queue
from fanq.storage.embedded.capacity.admission import EmbeddedCapacity
from tests.delivery.consumers.leasing import (
    hidden_for,
    hold_renewals,
    jump,
    pipe_at_its_second_request,
    with_one_receive,
)
from tests.delivery.consumers.scene import FORGET, WORK, failures
from tests.support.sqs import until


def work_for(scene, queue, seconds):
    """Let time pass in steps that each bring one renewal, which sets a timer for the next."""
    clock = scene.broker.node.clock
    for _ in range(seconds // 20):
        jump(scene, 20)
        until(lambda: clock.now() + 15_000 in [timer.when for timer in list(clock.timers)])
        assert set(hidden_for(scene, queue)) == {30}


@pytest.mark.every_store
def test_a_window_may_be_longer_than_the_visibility_timeout(scene, endpoint):
    queue, dead = with_one_receive(scene, "orders")
    scene.trigger(queue, MaximumBatchingWindowInSeconds=60)
    scene.send(queue, "a")
    scene.broker.clock.advance(seconds=40)
    scene.send(queue, "b")
    scene.broker.clock.advance(seconds=19)
    assert endpoint.requests == []
    scene.broker.clock.advance(seconds=1)
    assert endpoint.batches == [["a", "b"]]
    assert (scene.count(queue), scene.count(dead)) == (0, 0)


@pytest.mark.every_store
@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_work_may_last_longer_than_the_visibility_timeout(scene, endpoint, gate, name):
    queue, dead = with_one_receive(scene, name)
    scene.send(queue, "a1", "a2")
    scene.trigger(queue)
    _, answer = gate.next()
    work_for(scene, queue, 80)
    answer(None)
    assert (scene.count(queue), scene.count(dead), len(endpoint.requests)) == (0, 0, 1)


@pytest.mark.every_store
def test_a_renewal_does_not_delay_the_retry(scene, gate):
    queue = scene.queue("orders.fifo")
    scene.send(queue, "a", "b")
    scene.trigger(queue, FunctionResponseTypes=["ReportBatchItemFailures"])
    request, answer = gate.next()
    work_for(scene, queue, 20)
    answer(failures(request.json["Records"], "b"))
    scene.settle()
    assert hidden_for(scene, queue) == [10]


def test_a_visibility_timeout_that_the_function_sets_stands(scene, gate):
    queue = scene.queue("orders")
    scene.send(queue, "a", "b")
    scene.trigger(queue)
    request, answer = gate.next()
    handle = request.json["Records"][1]["receiptHandle"]
    scene.sqs.change_message_visibility(
        QueueUrl=queue.url, ReceiptHandle=handle, VisibilityTimeout=600
    )
    jump(scene, 20)
    until(lambda: hidden_for(scene, queue) == [30, 580])
    answer((500, None, {}))
    scene.settle()
    assert hidden_for(scene, queue) == [10, 580]


def test_a_renewal_that_fails_is_tried_again(scene, endpoint, gate, monkeypatch):
    queue, store, refused = scene.queue("orders"), scene.broker.node.store, threading.Event()
    scene.send(queue, "a")
    scene.trigger(queue)
    _, answer = gate.next()

    async def refuse(*_):
        refused.set()
        raise StoreUnavailable("The disk has failed.")

    with monkeypatch.context() as patch:
        patch.setattr(store, "renew", refuse)
        jump(scene, 20)
        assert refused.wait(30)
    jump(scene, 1)
    until(lambda: hidden_for(scene, queue) == [30])
    answer(None)
    assert (scene.count(queue), len(endpoint.requests)) == (0, 1)


@pytest.mark.every_store
def test_consumers_of_one_function_take_only_what_it_can_start(scene, endpoint, gate):
    scene.function("work", url=endpoint.url, concurrency=1)
    first, second, third = (scene.queue(f"{name}.fifo") for name in "abc")
    scene.trigger(first)
    scene.trigger(second)
    scene.pipe(third, WORK)
    scene.send(first, "a1")
    gate.next()
    scene.send(second, "b1")
    scene.send(third, "c1")
    work_for(scene, first, 40)
    assert hidden_for(scene, second) == hidden_for(scene, third) == []
    gate.open()
    assert [scene.count(each) for each in (first, second, third)] == [0, 0, 0]
    assert len(endpoint.requests) == 3


def test_a_batch_that_is_gathering_leaves_the_function_to_others(scene, endpoint):
    scene.function("work", url=endpoint.url, concurrency=1)
    slow, quick = scene.queue("slow"), scene.queue("quick")
    scene.trigger(slow, MaximumBatchingWindowInSeconds=300)
    scene.trigger(quick)
    scene.send(slow, "slow")
    scene.settle()
    scene.send(quick, "quick")
    scene.settle()
    assert endpoint.batches == [["quick"]]


@pytest.mark.every_store
def test_a_change_hands_over_the_batch_that_was_being_gathered(scene, endpoint):
    queue, dead = with_one_receive(scene, "orders")
    uuid = scene.trigger(queue, MaximumBatchingWindowInSeconds=20)["UUID"]
    scene.send(queue, "a")
    scene.settle()
    scene.functions.update_event_source_mapping(UUID=uuid, BatchSize=5)
    scene.retry()
    assert (endpoint.batches, scene.count(queue), scene.count(dead)) == ([["a"]], 0, 0)


@pytest.mark.every_store
@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_work_goes_on_if_its_lease_ran_out_and_nobody_took_the_batch(scene, endpoint, gate, name):
    queue, dead = with_one_receive(scene, name)
    scene.send(queue, "a1", "a2")
    scene.trigger(queue)
    _, answer = gate.next()
    jump(scene, 40)
    until(lambda: hidden_for(scene, queue) == [30, 30])
    answer(None)
    assert (scene.count(queue), scene.count(dead), len(endpoint.requests)) == (0, 0, 1)


@pytest.mark.every_store
def test_a_lease_may_run_out_between_the_success_and_the_delete(scene, endpoint, monkeypatch):
    queue, node = scene.queue("orders.fifo"), scene.broker.node
    scene.send(queue, "a1", "a2")
    remove = node.store.remove

    async def remove_after_a_pause(*arguments):
        monkeypatch.setattr(node.store, "remove", remove)
        node.clock.adjust(node.clock.offset, node.clock.frozen_at + 40_000)
        return await remove(*arguments)

    monkeypatch.setattr(node.store, "remove", remove_after_a_pause)
    scene.trigger(queue)
    assert (scene.count(queue), endpoint.batches) == (0, [["a1", "a2"]])


@pytest.mark.every_store
@pytest.mark.parametrize("name", ["orders", "orders.fifo"])
def test_a_receive_that_is_held_up_does_not_take_the_batch_in_hand(
    scene, endpoint, gate, monkeypatch, name
):
    (queue, dead), node = with_one_receive(scene, name), scene.broker.node
    scene.send(queue, "a1")
    scene.trigger(queue)
    gate.next()
    lease, was_held_up = node.store.lease, threading.Event()

    async def lease_after_a_pause(*arguments):
        monkeypatch.setattr(node.store, "lease", lease)
        node.clock.adjust(node.clock.offset, node.clock.frozen_at + 40_000)
        entries = await lease(*arguments)
        was_held_up.set()
        return entries

    renewals = hold_renewals(scene, monkeypatch)
    monkeypatch.setattr(node.store, "lease", lease_after_a_pause)
    scene.send(queue, "b1")
    assert was_held_up.wait(30)

    async def release():
        renewals.set()

    scene.broker.run(release())
    gate.open()
    assert (scene.count(queue), scene.count(dead)) == (0, 0)
    assert endpoint.batches == [["a1"], ["b1"]]


@pytest.mark.every_store
def test_a_pipe_whose_lease_ran_out_posts_each_message_once(scene, endpoint, gate):
    queue = pipe_at_its_second_request(scene, endpoint, gate)
    jump(scene, 40)
    gate.open()
    assert scene.count(queue) == 0
    assert [each.body for each in endpoint.requests] == [b"a0", b"a1", b"a2", b"a3"]


@pytest.mark.every_store
@pytest.mark.parametrize("deletes", [False, True])
def test_a_pipe_posts_no_more_of_a_batch_that_another_has_received(
    scene, endpoint, gate, monkeypatch, deletes
):
    queue, store = pipe_at_its_second_request(scene, endpoint, gate), scene.broker.node.store
    released = hold_renewals(scene, monkeypatch)

    async def receive_first():
        source = scene.broker.node.catalog.get(Queue, queue.arn)
        entries = await store.lease(source, 10 if deletes else 1, 600_000, None)
        if deletes:
            await store.remove(source, [entry.receipt for entry in entries])
        released.set()

    with capture_logs() as logs:
        jump(scene, 40)
        scene.broker.run(receive_first())
        until(lambda: "lease lost" in [each["event"] for each in logs])
    gate.open()
    scene.settle()
    assert [each.body for each in endpoint.requests] == [b"a0", b"a1"]
    assert hidden_for(scene, queue) == ([] if deletes else [600, -10, -10])


@pytest.mark.parametrize("lacking", ["a descriptor", "room"])
def test_work_that_has_waited_checks_its_lease_again(scene, endpoint, monkeypatch, lacking):
    queue, node = scene.queue("orders"), scene.broker.node
    scene.function("work", url=endpoint.url, concurrency=1)  # so that the pump leases no more
    scene.send(queue, "a")
    source, was_taken = node.catalog.get(Queue, queue.arn), threading.Event()

    async def freeze_and_lose_the_message():
        node.clock.frozen_at += 40_000  # starts no timer: after a freeze, work may resume first
        await node.store.lease(source, 1, 600_000, None)
        was_taken.set()

    if lacking == "room":
        monkeypatch.setattr(service, "ROOM_RETRY_SECONDS", 0.01)
        monkeypatch.setattr(EmbeddedCapacity, "is_nearly_full", lambda _: not was_taken.is_set())
    else:
        short = SimpleNamespace(RESERVE=1, left_above=lambda _: int(was_taken.is_set()))
        monkeypatch.setattr(outbound, "descriptors", short)
    with capture_logs() as logs:
        scene.pipe(queue, WORK, TargetParameters=FORGET if lacking == "room" else {})
        until(lambda: any(" wait" in each["event"] for each in logs))
        scene.broker.run(freeze_and_lose_the_message())
        until(lambda: "lease lost" in [each["event"] for each in logs])

    scene.settle()
    assert (endpoint.requests, hidden_for(scene, queue)) == ([], [600])
