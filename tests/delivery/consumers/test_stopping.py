"""Once the call that stops a trigger or a pipe has returned, it takes no later message."""

import asyncio
import threading

import pytest

pytestmark = pytest.mark.every_store


class SlowLease:
    """Holds back one lease on its way to the store, as the wait for a new connection does.

    It goes on once `then_send` has sent its message, or after half a second.
    """

    def __init__(self, scene, monkeypatch, is_the_one=lambda: True):
        self.scene = scene
        self.began, self._sent = threading.Event(), threading.Event()
        store = scene.broker.node.store
        lease = store.lease

        async def slowly(*arguments):
            if not self.began.is_set() and is_the_one():
                self.began.set()
                await asyncio.to_thread(self._sent.wait, 0.5)
            return await lease(*arguments)

        monkeypatch.setattr(store, "lease", slowly)

    def then_send(self, queue, body):
        self.scene.send(queue, body)
        self._sent.set()


def disable(scene, uuid):
    scene.functions.update_event_source_mapping(UUID=uuid, Enabled=False)


def delete(scene, uuid):
    scene.functions.delete_event_source_mapping(UUID=uuid)


@pytest.mark.parametrize("stop", [disable, delete])
def test_a_stopped_trigger_takes_no_later_message(scene, endpoint, monkeypatch, stop):
    queue, lease = scene.queue("orders"), SlowLease(scene, monkeypatch)
    uuid = scene.trigger(queue)["UUID"]
    assert lease.began.wait(30)
    stop(scene, uuid)
    lease.then_send(queue, "later")
    assert (scene.bodies(queue), endpoint.requests) == (["later"], [])


@pytest.mark.parametrize("action", ["stop_pipe", "delete_pipe"])
def test_a_stopped_pipe_takes_no_later_message(scene, monkeypatch, action):
    source, target = scene.queue("source"), scene.queue("target")
    lease = SlowLease(scene, monkeypatch)
    scene.pipe(source, target)
    assert lease.began.wait(30)
    getattr(scene.pipes, action)(Name="pipe")
    lease.then_send(source, "later")
    assert (scene.bodies(source), scene.bodies(target)) == (["later"], [])


def test_nor_does_the_lease_that_follows_a_full_batch(scene, endpoint, monkeypatch):
    queue = scene.queue("orders")
    scene.send(queue, "first")
    lease = SlowLease(scene, monkeypatch, lambda: "_work" in repr(asyncio.current_task()))
    uuid = scene.trigger(queue, BatchSize=1)["UUID"]
    assert lease.began.wait(30)
    disable(scene, uuid)
    lease.then_send(queue, "later")
    assert (scene.bodies(queue), endpoint.batches) == (["later"], [["first"]])


def test_a_changed_filter_drops_no_later_message_by_the_old_one(scene, endpoint, monkeypatch):
    queue, lease = scene.queue("orders"), SlowLease(scene, monkeypatch)
    only_a = {"Filters": [{"Pattern": '{"body": ["a"]}'}]}
    uuid = scene.trigger(queue, FilterCriteria=only_a)["UUID"]
    assert lease.began.wait(30)
    scene.functions.update_event_source_mapping(UUID=uuid, FilterCriteria={})
    lease.then_send(queue, "b")
    scene.settle()
    assert endpoint.batches == [["b"]]
