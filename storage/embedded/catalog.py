"""The catalog's rows in the file."""

import sqlite3
from collections.abc import Callable

from fanq.core.runtime.catalog import Catalog, Row
from fanq.storage.embedded.sqlite.database import SqliteDatabase


def read_catalog(database: SqliteDatabase) -> Catalog:
    catalog, rows = Catalog(), database.rows("SELECT kind, key, id, data FROM catalog")
    catalog.apply(
        (database.reader.definition(*row) for row in rows), database.meta("catalog_version")
    )
    return catalog


async def write_catalog(
    database: SqliteDatabase, rows: list[Row], version: int, synced: Callable[[], None]
) -> None:
    """`synced` is called once the rows are on disk, even if the caller is cancelled."""

    def write(connection: sqlite3.Connection) -> None:
        for kind, key, id, data in rows:
            if data is None:
                connection.execute("DELETE FROM catalog WHERE (kind, key) = (?, ?)", (kind, key))
            else:
                sealed = database.cipher.seal(data)
                connection.execute(
                    "REPLACE INTO catalog VALUES (?, ?, ?, ?)", (kind, key, id, sealed)
                )
        # Unlike `set_meta`, this leaves the index alone, and so writes one page less.
        connection.execute("UPDATE meta SET value = ? WHERE name = 'catalog_version'", (version,))

    await database.write(write, synced)
