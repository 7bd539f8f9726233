"""Opens the state for the daemon, which must go on alerting whatever has happened to it."""

import contextlib
import sqlite3
import time
from pathlib import Path

import anyio
from pydantic import ValidationError

from watchdog.store.database import Database
from watchdog.store.ledger import Ledger
from watchdog.store.outbox import Outbox
from watchdog.store.records import Records
from watchdog.store.schema import (
    FILE_NAME,
    Corrupt,
    FromNewerRelease,
    StoreError,
    is_corrupt,
    migrate,
    refuse_newer,
)

# All but the history, which is large and not needed for alerts.
_CARRIED = ("workloads", "states", "pasts", "facts", "outbox", "pins", "snoozes")


async def open_come_what_may(folder: Path) -> tuple[Database, str | None]:
    """Also says where a corrupt file was put. Only state from a newer release is refused."""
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
        # Damage inside a value passes SQLite's own check.
        ledger = Ledger(database)
        await Records(ledger).workloads(), await Records(ledger).pasts(), await Outbox.load(ledger)
    except (StoreError, ValidationError) as error:
        await database.aclose()
        undecodable = isinstance(error, ValidationError) or "decode" in str(error)
        raise Corrupt(f"the state in {folder} is corrupt.") if undecodable else error from None
    return database


def _set_aside(folder: Path) -> str:
    aside = folder / f"{FILE_NAME}.corrupt-{time.strftime('%Y%m%dT%H%M%S')}-{time.time_ns() % 10**6}"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            (folder / f"{FILE_NAME}{suffix}").rename(f"{aside}{suffix}")
    return str(aside)


def _copy_to_memory(path: Path) -> sqlite3.Connection:
    """With whatever can still be read, so that clocks go on and nothing is repeated."""
    memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    migrate(memory, path)
    # On a read-only file system SQLite may be unable to read the write-ahead log. "immutable" does without.
    for mode in ("mode=ro", "immutable=1"):
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as disk,
        ):
            refuse_newer(disk, path)
            if not _is_whole(disk):
                break
            for table in _CARRIED:
                for row in disk.execute(f"SELECT * FROM {table}"):
                    memory.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
            break
    return memory
