"""Opens the state for the daemon, which must go on alerting whatever has happened to it."""

import contextlib
import sqlite3
import time
from pathlib import Path

import anyio

from watchdog.store.database import Database
from watchdog.store.migration import migrate, show_as_present_format
from watchdog.store.schema import (
    FILE_NAME,
    HISTORY_TABLES,
    TABLES,
    Corrupt,
    FromNewerRelease,
    StoreError,
    is_corrupt,
    refuse_newer,
)


async def open_or_recover(folder: Path) -> tuple[Database, str | None]:
    """Returns the database in the present format, and where a corrupt file was put, if there was one.

    If the file cannot be used, the database is a copy in memory. Only state from a newer release is refused.
    """
    aside = None
    try:
        try:
            return await _open_checked(folder), None
        except Corrupt:
            aside = await anyio.to_thread.run_sync(_set_aside, folder)
            return await _open_checked(folder), aside
    except FromNewerRelease:
        raise
    except (StoreError, OSError) as error:
        why = (
            str(error) if isinstance(error, StoreError) else f"{folder} is corrupt, and cannot be set aside."
        )
        connection = await anyio.to_thread.run_sync(_copy_to_memory, folder.absolute() / FILE_NAME)
        return Database(connection, folder / FILE_NAME, f"{why} Then restart the daemon."), aside


def _is_whole(connection: sqlite3.Connection) -> bool:
    try:
        return bool(connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except sqlite3.Error as error:
        if is_corrupt(error):
            return False
        raise


async def _open_checked(folder: Path) -> Database:
    database = await Database.open(folder)
    try:
        if not await database.run(_is_whole):
            raise Corrupt(f"the state in {folder} is corrupt.")
        await database.run(migrate)
    except StoreError:
        await database.aclose()
        raise
    return database


def _set_aside(folder: Path) -> str:
    aside = folder / f"{FILE_NAME}.corrupt-{time.strftime('%Y%m%dT%H%M%S')}-{time.time_ns() % 10**6}"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            (folder / f"{FILE_NAME}{suffix}").rename(f"{aside}{suffix}")
    return str(aside)


def _copy_to_memory(path: Path) -> sqlite3.Connection:
    """Copies whatever can still be read, so that clocks go on and nothing is repeated. The history is too large."""
    memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    migrate(memory)
    # On a read-only file system SQLite may be unable to read the write-ahead log. "immutable" does without.
    for mode in ("mode=ro", "immutable=1"):
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as disk,
        ):
            disk.execute("PRAGMA temp_store = MEMORY")
            refuse_newer(disk, path)
            if not _is_whole(disk):
                break
            show_as_present_format(disk)
            for table in TABLES.keys() - HISTORY_TABLES:
                for row in disk.execute(f"SELECT * FROM {table}"):
                    memory.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
            break
    return memory
