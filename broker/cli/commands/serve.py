"""`fanq serve`."""

import asyncio
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from fanq.broker import logs
from fanq.broker.cli.settings_options import load_config, settings_options
from fanq.broker.config import Config
from fanq.broker.event_loop import new_event_loop


@click.command()
@settings_options()
def serve(**options: Any) -> None:
    """Run the broker.

    Each option is also a variable (--data-dir is FANQ_DATA_DIR) and a key of the config file
    (data_dir). The secret key has no option: set FANQ_SECRET_ACCESS_KEY.
    """
    config = load_config(options)
    logs.configure(config.settings.log_level)
    _raise_open_file_limit()
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(_serve_until_signalled(config))


async def _serve_until_signalled(config: Config) -> None:
    from fanq.broker.server import Server  # slow, and not needed for --help

    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    server = await Server.start(config.settings, prepare=config.apply)
    try:
        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task instead
                loop.add_signal_handler(number, stopping.set)
        click.echo(f"fanq is ready at {server.url} (console: {server.url}/_fanq/)")
        await stopping.wait()
    finally:
        await server.stop()


def _raise_open_file_limit() -> None:
    """Every long poll holds a connection, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS reports no hard limit, yet refuses more than its OPEN_MAX.
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
