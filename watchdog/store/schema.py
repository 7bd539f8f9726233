"""The database's tables. Its `user_version` is the number of its format.

The JSON columns have the forms in `store.forms`. A released format never changes: `store.migration` takes an
older one to this.
"""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from watchdog.errors import WatchdogError

FILE_NAME = "state.db"
FORMAT = 2
# The columns of `totals` that format 1 lacked.
ADDED_TO_TOTALS = (
    "lane TEXT",  # These two are the run's at that hour. With them here, a year adds up without reading its runs.
    "owner TEXT",
    "spent_usd REAL",
    "unpriced REAL",  # GPU-seconds held with no price.
    "low_use REAL",  # GPU-seconds. NULL where it was not measured.
)
TABLES = {
    "workloads": """(
        id TEXT PRIMARY KEY, lineage TEXT NOT NULL, source TEXT NOT NULL,
        workload TEXT NOT NULL, thresholds TEXT NOT NULL
    )""",
    "states": """(
        id TEXT PRIMARY KEY,
        state TEXT NOT NULL,
        view TEXT NOT NULL, -- its row in `status --json`
        sample BLOB -- the latest
    )""",
    "previous_runs": "(lineage TEXT PRIMARY KEY, record TEXT NOT NULL)",
    "conditions": "(condition TEXT, id TEXT, record TEXT NOT NULL, PRIMARY KEY (condition, id))",
    "detached_runs": "(source TEXT, prefix TEXT, record TEXT NOT NULL, PRIMARY KEY (source, prefix))",
    "metadata": "(name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "alerts": "(id INTEGER PRIMARY KEY, lineage TEXT NOT NULL, raised REAL NOT NULL, alert TEXT NOT NULL)",
    "deliveries": """(
        alert_id INTEGER,
        destination TEXT,
        recipient TEXT, -- empty for the operators' usual channel
        status TEXT NOT NULL,
        message_id TEXT,
        progress TEXT NOT NULL,
        PRIMARY KEY (alert_id, destination, recipient)
    )""",
    "snoozes": """(
        lineage TEXT,
        condition TEXT, -- empty for a snooze. For "On it", this and the next name the episode
        since REAL NOT NULL,
        until REAL NOT NULL,
        who TEXT NOT NULL,
        PRIMARY KEY (lineage, condition)
    )""",
    "set_aside": """(
        name TEXT NOT NULL, -- the table and key that it had
        record BLOB NOT NULL, -- its columns, one a line
        reported INTEGER NOT NULL DEFAULT 0
    )""",
    "pins": "(identity TEXT PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL)",
    "runs": "(key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, workload TEXT NOT NULL, ended REAL)",
    "samples": """(
        time INTEGER, -- epoch milliseconds, and first in the key so that rows are only ever appended
        run INTEGER,
        sample BLOB NOT NULL,
        PRIMARY KEY (time, run)
    ) WITHOUT ROWID""",
    "totals": f"""(
        hour INTEGER, -- since 1970
        run INTEGER,
        held REAL NOT NULL, -- GPU-seconds, like the next three
        idle REAL NOT NULL,
        unobserved REAL NOT NULL,
        unpriced_idle REAL NOT NULL,
        wasted_usd REAL NOT NULL,
        {", ".join(ADDED_TO_TOTALS)},
        PRIMARY KEY (hour, run)
    ) WITHOUT ROWID""",
    "causes": """(
        hour INTEGER,
        cause TEXT,
        gpu_seconds REAL NOT NULL, -- of the whole fleet
        unpriced REAL NOT NULL, -- those of them that have no price
        usd REAL NOT NULL,
        PRIMARY KEY (hour, cause)
    ) WITHOUT ROWID""",
    "waits": """(
        hour INTEGER, cluster TEXT, owner TEXT, gpu_seconds REAL NOT NULL, PRIMARY KEY (hour, cluster, owner)
    ) WITHOUT ROWID""",
}
# The engine holds all of these in memory.
ENGINE_TABLES = ("workloads", "states", "previous_runs", "conditions", "detached_runs")
HISTORY_TABLES = ("runs", "samples", "totals", "causes", "waits")
_INDEXES = {
    "workloads_by_lineage": ("workloads", "(lineage)"),
    "alerts_by_lineage": ("alerts", "(lineage)"),
    "deliveries_by_message": ("deliveries", "(message_id)"),
    "deliveries_pending": ("deliveries", "(alert_id) WHERE status = 'pending'"),
    "runs_by_end": ("runs", "(ended)"),
}


class StoreError(WatchdogError):
    """The state cannot be read or written."""


class Corrupt(StoreError):
    """The state file is damaged."""


class FromNewerRelease(StoreError):
    """The state file has a format that this release does not know."""


def is_corrupt(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def missing(folder: Path) -> StoreError:
    return StoreError(
        f"there is no state in {folder}. Start `gpu-watchdog run`, or give the --config it uses."
    )


def unusable(folder: Path, error: Exception) -> StoreError:
    if is_corrupt(error):
        return Corrupt(
            f"the state in {folder} is corrupt ({error}). The daemon sets it aside when it starts."
        )
    why = getattr(error, "strerror", None) or error
    return StoreError(f"the state in {folder} cannot be opened ({why}). Check state_dir and its owner.")


def format_of(connection: sqlite3.Connection) -> int:
    """Returns the format of a database; 0 if it is empty."""
    return int(connection.execute("PRAGMA main.user_version").fetchone()[0])


def refuse_newer(connection: sqlite3.Connection, path: Path) -> None:
    if format_of(connection) > FORMAT:
        raise FromNewerRelease(
            f"{path} is from a newer gpu-watchdog and was left untouched. Upgrade this one."
        )


def create_tables(connection: sqlite3.Connection, names: Iterable[str], schema: str = "main") -> None:
    for name in names:
        connection.execute(f"CREATE TABLE {schema}.{name} {TABLES[name]}")
        for index, (table, _) in _INDEXES.items():
            if table == name:
                create_index(connection, index, schema)


def create_index(connection: sqlite3.Connection, name: str, schema: str = "main") -> None:
    table, columns = _INDEXES[name]
    connection.execute(f"CREATE INDEX {schema}.{name} ON {table} {columns}")


def set_aside(name: str, *columns: object) -> tuple[str, tuple[str, bytes]]:
    """Returns the statement that keeps a record which cannot be read, until a person looks at it."""
    record = b"\n".join(each if isinstance(each, bytes) else str(each).encode() for each in columns)
    return "INSERT INTO set_aside (name, record) VALUES (?, ?)", (name, record)
