"""Opens the state for the daemon, which must go on alerting whatever has happened to it."""

import contextlib
import sqlite3
from collections.abc import Collection
from functools import partial
from pathlib import Path

import anyio

from watchdog.model.facts import StateSetAside
from watchdog.store import files
from watchdog.store.database import Database, connect
from watchdog.store.guarded import GuardedDatabase
from watchdog.store.migration import migrate, show_as_present_format
from watchdog.store.salvage import salvage
from watchdog.store.schema import (
    FILE_NAME,
    HISTORY_TABLES,
    TABLES,
    Corrupt,
    FromNewerRelease,
    StoreError,
    is_corrupt,
    refuse_newer,
    unusable,
)

# A file of up to this many bytes is checked in a moment. Of a larger one, only what follows the live fleet is.
_CHECKED_AT_ONCE = 32 * 2**20
_GROWING = (*HISTORY_TABLES, "alerts", "deliveries", "outbox")


async def open_or_recover(folder: Path) -> Database:
    """Returns the database in the present format. A corrupt file is set aside, and noted in its `repairs`.

    If the file cannot be used, the database is a copy in memory. Only state from a newer release is refused.
    """
    path, repairs = folder.absolute() / FILE_NAME, []
    try:
        try:
            database = await _open_checked(folder)
        except Corrupt:
            repairs.append(await anyio.to_thread.run_sync(_replace_corrupt, path, abandon_on_cancel=True))
            database = await _open_checked(folder)
    except FromNewerRelease:
        raise
    except (StoreError, OSError, sqlite3.Error) as error:
        why = (
            str(error) if isinstance(error, StoreError) else f"{folder} is corrupt, and cannot be set aside."
        )
        connection = await anyio.to_thread.run_sync(_copy_to_memory, path)
        database = Database(connection, path, f"{why} Then restart the daemon.")
    database.repairs += repairs
    return database


async def check_history(database: Database) -> None:
    """Looks at what was too large for that at start-up, beside the daemon's work, and repairs the file."""

    def read_pages() -> None:
        uri = f"{database.path.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA cell_size_check = ON")
            # Counting finds a damaged page for a fraction of the CPU of quick_check, which reads each value too.
            for table in TABLES.keys() & _GROWING if _is_large(connection) else ():
                for how in ("NOT INDEXED", ""):
                    connection.execute(f"SELECT count(*) FROM {table} {how}").fetchone()

    repairs = len(database.repairs)
    try:
        await anyio.to_thread.run_sync(read_pages, abandon_on_cancel=True)
    except sqlite3.Error as error:
        if is_corrupt(error) and not database.unsaved and repairs == len(database.repairs):
            with contextlib.suppress(
                StoreError
            ):  # With no room for a copy, it goes on with the file that it has.
                await database.repair()


async def _open_checked(folder: Path) -> Database:
    with contextlib.suppress(OSError):  # Opening it will say why.
        files.set_aside_foreign_log(folder / FILE_NAME)
    # A migration is safe to kill, so the daemon need not wait for one when it is told to end.
    await anyio.to_thread.run_sync(_check_and_migrate, folder / FILE_NAME, abandon_on_cancel=True)
    return await GuardedDatabase.open(folder)


def _check_and_migrate(path: Path) -> None:
    with contextlib.closing(connect(path, create=True)) as connection:
        try:
            parts = ["1"]
            if _is_large(connection):
                tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
                parts = [f"'{name}'" for (name,) in tables if name not in _GROWING]
            if not all(_passes(connection, part) for part in parts):
                raise Corrupt(f"the state in {path.parent} is corrupt.")
            connection.execute("PRAGMA temp_store = FILE")  # An index of the history is sorted there.
            migrate(connection)
        except sqlite3.Error as error:
            if is_corrupt(error):
                raise unusable(path.parent, error) from None
            raise StoreError(f"{path} cannot be used: {error}. Check the disk, and its free space.") from None


def _is_large(connection: sqlite3.Connection) -> bool:
    [(size,)] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return bool(size > _CHECKED_AT_ONCE)


def _passes(connection: sqlite3.Connection, part: str) -> bool:
    """`part` is a table's name in quotes, or 1 for the whole file up to its first fault."""
    return bool(connection.execute(f"PRAGMA quick_check({part})").fetchone() == ("ok",))


def _replace_corrupt(path: Path) -> StateSetAside:
    """The new file is made first, so that a kill at any moment leaves one of the two to start from."""
    with files.draft(path) as (new, target):
        damaged = _salvage_file(path, target, TABLES)
    aside = files.set_aside(path, "corrupt")
    new.replace(path)
    return StateSetAside(aside, None if damaged is None else tuple(damaged))


def _copy_to_memory(path: Path) -> sqlite3.Connection:
    """Copies whatever can still be read, so that clocks go on and nothing is repeated. The history is too large."""
    memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    _salvage_file(path, memory, TABLES.keys() - HISTORY_TABLES)
    return memory


def _salvage_file(path: Path, target: sqlite3.Connection, tables: Collection[str]) -> list[str] | None:
    """Returns the tables that lost rows, or `None` if the file cannot be read at all."""
    migrate(target)
    # On a read-only file system SQLite may be unable to read the write-ahead log. "immutable" does without.
    for mode in ("mode=ro", "immutable=1"):
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as disk,
        ):
            disk.text_factory = partial(bytes.decode, errors="replace")
            disk.execute("PRAGMA temp_store = MEMORY")
            disk.execute(
                "PRAGMA writable_schema = ON"
            )  # Without this, a file that is cut short is refused whole.
            refuse_newer(disk, path)
            show_as_present_format(disk)
            return salvage(disk, target, tables)
    return None
