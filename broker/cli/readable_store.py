"""What `fanq verify` and `fanq salvage` read: a copy, since opening a store may repair it."""

import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from fanq.broker.cli.export_source import postgres_source
from fanq.broker.runtime.system_time import system_clock
from fanq.broker.settings import Settings
from fanq.core.api.errors import SetupError
from fanq.core.runtime.damage import Damage
from fanq.storage.backup import transfer
from fanq.storage.backup.marker import refuse_unfinished_import
from fanq.storage.backup.stream import Part
from fanq.storage.embedded.high_water_mark import MARK_FILE
from fanq.storage.embedded.sqlite.database import FolderInUse, lock_folder
from fanq.storage.embedded.sqlite.file_format import UNSYNCED_LOG_MARKER
from fanq.storage.embedded.sqlite.inspection import FINDINGS_FILE
from fanq.storage.embedded.sqlite.snapshot import copy_store
from fanq.storage.embedded.store import EmbeddedStore
from fanq.storage.options import StoreOptions


@asynccontextmanager
async def readable_parts(
    settings: Settings, damage: Damage, scratch_in: Path | None
) -> AsyncIterator[AsyncIterator[Part]]:
    """All that can be read of a store. `damage` is complete once the parts have ended."""
    if settings.memory:
        raise SetupError("A broker in memory has no store. Name one with --data-dir or --store.")
    key_file = Path(settings.key_file) if settings.key_file else None
    with _scratch_folder(scratch_in) as scratch:
        if settings.store:
            yield (await postgres_source(settings.store, settings.key_file, scratch, damage)).parts
            return
        store = _open_copy(Path(settings.data_dir), key_file, scratch, damage)
        await refuse_unfinished_import(store)
        try:
            yield transfer.export_parts(store)
        finally:
            await store.close()


@contextmanager
def _scratch_folder(parent: Path | None) -> Iterator[Path]:
    earlier_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(dir=parent, prefix=".fanq-copy.") as scratch:
            yield Path(scratch)
    except OSError as error:
        place = parent or f"{tempfile.gettempdir()}, which TMPDIR chooses"
        raise SetupError(f"Cannot make a working copy of the store in {place}: {error}.") from None
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _open_copy(folder: Path, key_file: Path | None, scratch: Path, damage: Damage) -> EmbeddedStore:
    signs = ("fanq.db", "fanq.db-wal", "fanq.key", "fanq.created")
    if not any((folder / name).exists() for name in signs):
        raise SetupError(f"There is no store in {folder}. Name one with --data-dir.")
    names = [FINDINGS_FILE]
    with ExitStack() as resources:
        try:
            lock_folder(folder, resources)
            names += ["fanq.db", "fanq.db-wal", "fanq.db-moving", UNSYNCED_LOG_MARKER, MARK_FILE]
        except FolderInUse:
            copy_store(folder, scratch)
        for name in names:
            if (folder / name).exists():
                shutil.copyfile(folder / name, scratch / name)
    if not any(path.stat().st_size for path in scratch.glob("fanq.db*")):
        raise SetupError(f"The store in {folder} is damaged: fanq.db is empty or missing.")
    key_file, options = key_file or folder / "fanq.key", StoreOptions(damage=damage)
    try:
        return EmbeddedStore.in_folder(
            scratch, key_file, system_clock(serving=False), options, thorough=True
        )
    except SetupError as error:
        raise SetupError(str(error).replace(str(scratch), str(folder))) from None
