"""Gives an older history what format 1 did not record: each hour's lane, owner and spend, and the causes of waste.

Spend is worked out from the run's last price, but for the idle part, whose cost was recorded. Low use stays NULL, and
the causes stay empty, which reports show as unknown.
"""

import sqlite3

from watchdog.store.migration.progress import log_progress
from watchdog.store.schema import ADDED_TO_TOTALS, create_index, create_tables

_HOURS_AT_ONCE = 30 * 24


def _of_run(key: str) -> str:
    return f"CASE WHEN json_valid(workload) THEN json_extract(workload, '$.{key}') END"


_USD_PER_GPU_SECOND = f"({_of_run('usd_per_hour')} / 3600.0 / {_of_run('gpu_count')})"
_WORKED_OUT = {
    "lane": _of_run("lane"),
    "owner": _of_run("owner"),
    "spent_usd": f"wasted_usd + max(held - idle, 0) * coalesce({_USD_PER_GPU_SECOND}, 0)",
    "unpriced": f"CASE WHEN {_USD_PER_GPU_SECOND} IS NULL THEN held - (idle - unpriced_idle) ELSE unpriced_idle END",
    "low_use": "NULL",
}
_FILL = f"""
    UPDATE totals SET ({", ".join(_WORKED_OUT)}) = (
        SELECT {", ".join(_WORKED_OUT.values())} FROM (SELECT 1) LEFT JOIN runs ON key = run
    ) WHERE hour >= ? AND hour < ?
"""
_VIEW = f"""
    CREATE TEMP VIEW totals AS
    SELECT old.*, {", ".join(f"{value} AS {column}" for column, value in _WORKED_OUT.items())}
    FROM main.totals AS old LEFT JOIN main.runs ON key = run
"""


def is_complete(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA main.table_info(causes)").fetchall())


def complete_in_place(connection: sqlite3.Connection) -> None:
    create_tables(connection, ["causes"])
    for column in ADDED_TO_TOTALS:
        connection.execute(f"ALTER TABLE totals ADD COLUMN {column}")
    [(rows,)] = connection.execute("SELECT count(*) FROM totals")
    done, hour = 0, _first_hour(connection, 0)
    while hour is not None:
        done += connection.execute(_FILL, (hour, hour + _HOURS_AT_ONCE)).rowcount
        log_progress("hourly totals", done, rows)
        hour = _first_hour(connection, hour + _HOURS_AT_ONCE)
    create_index(connection, "runs_by_end")


def show_as_complete(connection: sqlite3.Connection) -> None:
    """SQLite looks a table up among the temporary ones first, so the view hides the file's own."""
    create_tables(connection, ["causes"], "temp")
    connection.execute(_VIEW)


def _first_hour(connection: sqlite3.Connection, start: int) -> int | None:
    first: int | None = connection.execute(
        "SELECT min(hour) FROM totals WHERE hour >= ?", (start,)
    ).fetchone()[0]
    return first
