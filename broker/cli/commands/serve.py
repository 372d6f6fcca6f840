"""`fanq serve`."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fanq.broker.cli.settings_options import load_config, settings_options
from fanq.broker.cli.starting import on_stop_signal, run_broker

if TYPE_CHECKING:
    from fanq.broker.server import Server


@click.command()
@settings_options()
def serve(**options: Any) -> None:
    """Run the broker.

    Each option is also a variable (--data-dir is FANQ_DATA_DIR) and a key of the config file
    (data_dir). The secret key has no option: set FANQ_SECRET_ACCESS_KEY.
    """
    run_broker(partial(load_config, options), _until_signalled)


async def _until_signalled(server: "Server") -> None:
    stopping = asyncio.Event()
    on_stop_signal(lambda _: stopping.set())
    click.echo(f"fanq is ready at {server.url} (console: {server.url}/_fanq/)")
    await stopping.wait()
