"""Deletes history that is older than the config keeps, a little at a time, so that no alert waits for it."""

import sqlite3
from functools import partial

import anyio

from watchdog.store.database import Database

# This many take a few milliseconds, and about a megabyte of the write-ahead log.
_ROWS_AT_ONCE = 2000
# Other processes get their turn to write in between.
_PAUSE_SECONDS = 0.01
# The log cannot be emptied while something reads, such as a backup. With 4 kB pages this is 16 MB.
_MOST_LOG_PAGES = 4000
_READER_SECONDS = 0.5
_DELETE = """
    DELETE FROM {table} WHERE {time} <= (
        SELECT max({time}) FROM (SELECT {time} FROM {table} WHERE {time} < ? ORDER BY {time} LIMIT ?)
    )
"""


async def prune(database: Database, now: float, keep_samples: float, keep_totals: float) -> None:
    hour = (now - keep_totals) / 3600 - 1
    for table, time, oldest in (
        ("samples", "time", (now - keep_samples) * 1000),
        ("totals", "hour", hour),
        ("causes", "hour", hour),
        ("waits", "hour", hour),
        ("runs", "ended", now - max(keep_samples, keep_totals) - 2 * 3600),  # Last, as the others name them.
    ):
        delete = partial(_delete_some, _DELETE.format(table=table, time=time), oldest)
        while await database.run(delete) >= _ROWS_AT_ONCE:
            await anyio.sleep(_PAUSE_SECONDS)
            while await database.run(_log_is_held_up):
                await anyio.sleep(_READER_SECONDS)


def _delete_some(statement: str, oldest: float, connection: sqlite3.Connection) -> int:
    return connection.execute(statement, (oldest, _ROWS_AT_ONCE)).rowcount


def _log_is_held_up(connection: sqlite3.Connection) -> bool:
    [(_, pages, copied)] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
    return bool(pages > _MOST_LOG_PAGES and copied < pages)
