"""One run: load with faults, a full drain, and the checker's verdict."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from bench.endpoint import Endpoint
from proof import clients
from proof.caller import Caller, ProofError, Shared
from proof.checker import Violation, check
from proof.cluster import running_cluster
from proof.faults import FAULTS, PATIENCE, RESUMED, Nemesis, until


@dataclass(frozen=True)
class Plan:
    store: str
    faults: list[str]
    """One entry for each time that a fault strikes."""
    messages: int
    seed: int
    pause: float = 0
    """Seconds that a producer rests between calls."""


@dataclass(frozen=True, repr=False)  # asyncio takes a repr of its main task's result
class Outcome:
    shared: Shared
    violations: list[Violation]
    seconds: float


async def run(plan: Plan, folder: Path, disk: Path, progress: Callable[[str], None]) -> Outcome:
    """Logs and, if the checker objects, the history are left in `folder`."""
    began = time.monotonic()
    async with running_cluster(plan.store, folder, disk) as cluster:
        shared = Shared([Endpoint(node.port) for node in cluster.nodes])
        await clients.create_resources(shared)
        nemesis = Nemesis(cluster, shared, random.Random(plan.seed))
        try:
            await _load_and_drain(plan, nemesis, progress)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            for node in shared.nodes:
                node.close()
    if not plan.faults and (failed := shared.server_errors + shared.dropped):
        raise ProofError(f"{failed} calls failed with no fault to explain it")
    if violations := check(shared.history):
        (folder / "history.json").write_bytes(msgspec.json.encode(shared.history))
    return Outcome(shared, violations, time.monotonic() - began)


async def _load_and_drain(plan: Plan, nemesis: Nemesis, progress: Callable[[str], None]) -> None:
    shared = nemesis.shared
    faults_over, drained = asyncio.Event(), asyncio.Event()
    async with asyncio.TaskGroup() as group:

        def keep_doing(
            steps: list[clients.Step], name: str, stop: asyncio.Event, pause: float = 0
        ) -> list[asyncio.Task[None]]:
            async def repeat(step: clients.Step, caller: Caller) -> None:
                while not stop.is_set():
                    await step(caller)
                    await asyncio.sleep(pause)

            callers = (Caller(shared, f"{plan.seed} {name} {n}") for n in range(len(steps)))
            return [group.create_task(task) for task in map(repeat, steps, callers)]

        producing = keep_doing(clients.producers(), "producer", faults_over, plan.pause)
        keep_doing(clients.consumers(), "consumer", drained)
        await _strike(plan, nemesis, progress)
        faults_over.set()
        await asyncio.wait(producing)
        keep_doing([partial(clients.consume, clients.HOARD)] * 30, "hoard", drained)
        await _until_empty(shared)
        drained.set()


async def _strike(plan: Plan, nemesis: Nemesis, progress: Callable[[str], None]) -> None:
    """Spread the faults over the messages. After each, service has to resume unaided."""
    shared, chance = nemesis.shared, nemesis.chance

    async def until_acknowledged(goal: float) -> None:
        while (now := shared.acknowledged) < goal:
            await until(lambda: shared.acknowledged > now, "a message to be acknowledged")

    share = plan.messages / (len(plan.faults) + 1)
    for number, fault in enumerate(chance.sample(plan.faults, len(plan.faults)), 1):
        await until_acknowledged(max(number * share, shared.acknowledged + RESUMED))
        await asyncio.sleep(chance.uniform(0, 0.02))
        if any(node.process.poll() is not None for node in nemesis.cluster.nodes):
            raise ProofError("a node has exited by itself")
        progress(f"{number}/{len(plan.faults)} {fault}, at {shared.acknowledged:,} messages")
        await FAULTS[fault](nemesis)
    await until_acknowledged(max(plan.messages, shared.acknowledged + RESUMED))


async def _until_empty(shared: Shared) -> None:
    caller = Caller(shared, "drain")
    receives, last_progress = 0, time.monotonic()
    while left := await clients.messages_left(caller):
        if len(shared.history.receives) > receives:
            receives, last_progress = len(shared.history.receives), time.monotonic()
        elif time.monotonic() - last_progress > PATIENCE:
            raise ProofError(f"messages are stuck: {left}")
        await asyncio.sleep(0.2)
