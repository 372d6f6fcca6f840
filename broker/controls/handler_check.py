"""Loads each handler of a config beside a throwaway broker."""

import asyncio

from msgspec.structs import replace

from fanq.broker.config import Config
from fanq.broker.controls.throwaway import ISOLATION
from fanq.broker.http.server import Server
from fanq.broker.runtime.loop_thread import LoopThread
from fanq.broker.runtime.node import Node
from fanq.broker.settings import settings_part
from fanq.core.api.errors import SetupError
from fanq.services.lambda_.runnable import Runnable
from fanq.services.lambda_.settings import LambdaSettings
from fanq.services.lambda_.trial_loading import load_failures, local_handlers
from fanq.services.lambda_.workers.pool import WorkerPools


def check_handlers(config: Config) -> None:
    """Raises `SetupError`, which names every function that fails."""
    declared = settings_part(config.settings, LambdaSettings).functions
    if functions := local_handlers(declared, config.settings.region):
        with LoopThread(log_level="error") as thread:
            asyncio.run_coroutine_threadsafe(_check(config, functions), thread.loop).result()


async def _check(config: Config, functions: list[Runnable]) -> None:
    async def apply_without_jobs(node: Node) -> None:
        node.jobs.enabled = False
        await config.apply(node)

    # A module may call the broker as it is imported, so a throwaway one listens.
    settings = replace(config.settings, **ISOLATION, store=None, key_file=None)
    server = await Server.start(settings, prepare=apply_without_jobs)
    try:
        failures = await load_failures(server.node.service(WorkerPools), functions)
    finally:
        await server.stop()
    if failures:
        raise SetupError("\n".join(each.reason for each in failures))
