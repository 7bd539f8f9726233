"""Brings a database to the present format. Only the daemon changes a file; other commands read it as it is."""

import sqlite3

from watchdog.store.migration import history
from watchdog.store.schema import FORMAT, TABLES, create_tables, format_of

# Giving up would leave the daemon without its file until a restart, so another writer is waited for.
_PATIENCE_MILLISECONDS = 30_000


def migrate(connection: sqlite3.Connection) -> None:
    """Creates or converts the tables in one transaction, so a kill at any moment leaves the old format whole."""
    if format_of(connection) == FORMAT and history.is_complete(connection):
        connection.execute("PRAGMA journal_mode = WAL")  # A restored backup has another.
        return
    [(patience,)] = connection.execute("PRAGMA busy_timeout")
    connection.execute(f"PRAGMA busy_timeout = {_PATIENCE_MILLISECONDS}")
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another command may have created the tables since the look above.
        if format_of(connection) == 0:
            create_tables(connection, TABLES)
        elif format_of(connection) == 1:
            from watchdog.store.migration import format_1

            format_1.convert_in_place(connection)
        if not history.is_complete(connection):
            history.complete_in_place(connection)
        connection.execute(f"PRAGMA user_version = {FORMAT}")
    connection.execute(f"PRAGMA busy_timeout = {patience}")
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def show_as_present_format(connection: sqlite3.Connection) -> None:
    """Makes an older file read as the present format through this connection, without changing the file."""
    if format_of(connection) == 1:
        from watchdog.store.migration import format_1

        format_1.convert_to_temporary(connection)
    if format_of(connection) and not history.is_complete(connection):
        history.show_as_complete(connection)
