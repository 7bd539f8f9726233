"""The database's tables. Its `user_version` counts the migrations that it has had.

A released migration never changes: add another. The JSON columns hold dataclasses, so a field that is
added to one needs a default.
"""

import sqlite3
from pathlib import Path

from watchdog.errors import WatchdogError

FILE_NAME = "state.db"
MIGRATIONS = (
    """
    CREATE TABLE workloads (
        id TEXT PRIMARY KEY, lineage TEXT NOT NULL, source TEXT NOT NULL, workload TEXT NOT NULL, limits TEXT NOT NULL
    );
    CREATE INDEX workloads_by_lineage ON workloads (lineage);
    CREATE TABLE snoozes (
        lineage TEXT,
        topic TEXT, -- empty for a snooze. For "On it", this and the next name the episode
        since REAL NOT NULL,
        until REAL NOT NULL,
        who TEXT NOT NULL,
        PRIMARY KEY (lineage, topic)
    );
    CREATE TABLE states (id TEXT PRIMARY KEY, state TEXT NOT NULL, view TEXT NOT NULL);
    CREATE TABLE pasts (lineage TEXT PRIMARY KEY, past TEXT NOT NULL);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY,
        subject TEXT NOT NULL, -- a lineage
        telegram_id INTEGER,
        raised REAL NOT NULL,
        status TEXT NOT NULL,
        message TEXT NOT NULL
    );
    CREATE INDEX outbox_by_subject ON outbox (subject);
    CREATE INDEX outbox_by_telegram_id ON outbox (telegram_id);
    CREATE INDEX outbox_pending ON outbox (id) WHERE status = 'pending';
    CREATE TABLE pins (identity TEXT PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL);
    CREATE TABLE runs (key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, workload TEXT NOT NULL, ended REAL);
    CREATE TABLE samples (
        time INTEGER, -- epoch milliseconds, and first in the key so that rows are only ever appended
        run INTEGER,
        sample BLOB NOT NULL,
        PRIMARY KEY (time, run)
    ) WITHOUT ROWID;
    CREATE TABLE totals (
        hour INTEGER, -- since 1970
        run INTEGER,
        held REAL NOT NULL, -- GPU-seconds, like the next three
        idle REAL NOT NULL,
        unobserved REAL NOT NULL,
        unpriced_idle REAL NOT NULL,
        wasted_usd REAL NOT NULL,
        PRIMARY KEY (hour, run)
    ) WITHOUT ROWID;
    CREATE TABLE waits (
        hour INTEGER, cluster TEXT, owner TEXT, gpu_seconds REAL NOT NULL, PRIMARY KEY (hour, cluster, owner)
    ) WITHOUT ROWID;
    """,
)


class StoreError(WatchdogError):
    pass


class Corrupt(StoreError):
    pass


class FromNewerRelease(StoreError):
    pass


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


def version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def refuse_newer(connection: sqlite3.Connection, path: Path) -> None:
    if version(connection) > len(MIGRATIONS):
        raise FromNewerRelease(
            f"{path} is from a newer gpu-watchdog and was left untouched. Upgrade this one."
        )


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    refuse_newer(connection, path)
    if version(connection) < len(MIGRATIONS):
        connection.execute("PRAGMA journal_mode = WAL")
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement in ";".join(MIGRATIONS[version(connection) :]).split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
