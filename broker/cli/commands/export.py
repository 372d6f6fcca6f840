"""`fanq export`."""

import os
import tempfile
from pathlib import Path
from typing import Any, BinaryIO, cast

import click

from fanq.broker.cli.settings_options import STORE_SETTINGS, load_config, settings_options
from fanq.broker.cli.store_access import FILE, backup_key_option, opened_store, progress_bars
from fanq.broker.settings import Settings
from fanq.core.errors import SetupError


@click.command()
@click.argument("file", type=FILE)
@backup_key_option
@settings_options(*STORE_SETTINGS)
def export(file: Path, backup_key_file: Path, **options: Any) -> None:
    """Write a stopped broker's whole store to an encrypted file."""
    import asyncio

    from fanq.storage.key_file import sync_folder

    settings = load_config(options).settings
    if file.exists():
        raise SetupError(f"{file} exists already. Choose another name.")
    try:
        # The file gets its name only when it is whole and on the disk.
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.") as draft:
            items = asyncio.run(_write(settings, cast(BinaryIO, draft), backup_key_file))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
        sync_folder(file.parent)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
    click.echo(f"Exported {items} messages and records to {file}.")
    click.echo(f"It cannot be imported without {backup_key_file}: keep that safe, and apart.")


async def _write(settings: Settings, file: BinaryIO, key_file: Path) -> int:
    from fanq.storage.backup import transfer
    from fanq.storage.backup.stream import Writer
    from fanq.storage.key_file import read_key

    async with opened_store(settings, alone=True, create=False) as store:
        if await transfer.is_empty(store):
            raise SetupError("The store is empty. Check --data-dir or --store.")
        writer = Writer(file, read_key(key_file, create=True))
        items = 0
        with progress_bars() as progress:
            bar = progress.add_task("Exporting", total=await transfer.count_items(store))
            async for part in transfer.export_parts(store):
                writer.write(part)
                items += transfer.items_in(part)
                progress.update(bar, completed=items)
    return items
