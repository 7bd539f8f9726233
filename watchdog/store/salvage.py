"""Copies all that can still be read of a damaged database into a new one."""

import contextlib
import sqlite3
from collections.abc import Collection

from watchdog.store.schema import HISTORY_TABLES, TABLES

# What is of no use without a row of another table, and could be mistaken for a later row's.
_ORPHANS = {
    "workloads": ("DELETE FROM states WHERE id NOT IN (SELECT id FROM workloads)",),
    "alerts": ("DELETE FROM deliveries WHERE alert_id NOT IN (SELECT id FROM alerts)",),
    "runs": tuple(
        f"DELETE FROM {each} WHERE run NOT IN (SELECT key FROM runs)" for each in ("totals", "samples")
    ),
}


def salvage(source: sqlite3.Connection, target: sqlite3.Connection, tables: Collection[str]) -> list[str]:
    """Returns the tables that could not be copied whole. The samples go last, since they may fill the disk."""
    order = sorted(tables, key=lambda table: (table == "samples", table in HISTORY_TABLES, table))
    damaged = [table for table in order if not _copy(source, target, table)]
    for statement in (each for table in damaged for each in _ORPHANS.get(table, ())):
        target.execute(statement)
    return damaged


def _copy(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> bool:
    """A bad page ends a scan, so the rows beyond it are then read from the other end."""
    columns = target.execute(f"SELECT name, pk FROM pragma_table_info('{table}') ORDER BY pk").fetchall()
    keys = [name for name, place in columns if place] if "WITHOUT ROWID" in TABLES[table] else ["rowid"]
    insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"
    for order in ("", "ORDER BY " + ", ".join(f"{key} DESC" for key in keys)):
        whole = False
        with contextlib.suppress(sqlite3.Error), target:
            target.execute("BEGIN")
            with contextlib.suppress(sqlite3.Error):
                target.executemany(insert, source.execute(f"SELECT * FROM {table} {order}"))
                whole = True
        if whole:
            return not order
    return False
