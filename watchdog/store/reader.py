"""A read-only look at the daemon's state, for commands that run beside it."""

import json
import sqlite3
import time
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from watchdog.store.migration import show_as_present_format
from watchdog.store.schema import FILE_NAME, StoreError, missing, refuse_newer, unusable

# A destination repeats a warning that still holds at least once a minute.
_WARNING_SECONDS = 180
_SCRATCH_KIB = 16 * 1024
# A reader writes nothing else.
_NO_SCRATCH = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_GETTEMPPATH")


class StateReader:
    """Reads a state file of any released format as the present one. All that it reads is of one instant."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder.absolute() / FILE_NAME
        try:
            if not path.exists():
                raise missing(folder)
            self.connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
            try:
                # Only what outgrows memory goes to a file, such as the sorting of a year's runs.
                self.connection.execute("PRAGMA temp_store = FILE")
                self.connection.execute(f"PRAGMA temp.cache_size = -{_SCRATCH_KIB}")
                self.connection.execute("BEGIN")
                refuse_newer(self.connection, path)
                show_as_present_format(self.connection)
            except (sqlite3.Error, StoreError):
                self.connection.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise unusable(folder, error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.connection.close()
        if getattr(error, "sqlite_errorname", "") in _NO_SCRATCH:
            raise StoreError(
                f"there is no room for a temporary file ({error}). Set SQLITE_TMPDIR to a folder that has some."
            ) from None
        if isinstance(error, sqlite3.Error):
            raise unusable(self._folder, error) from None

    def metadata(self, name: str) -> Any:
        query = "SELECT value FROM metadata WHERE name = ? AND json_valid(value)"
        row = self.connection.execute(query, (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def workload_rows(self) -> list[dict[str, Any]]:
        """Returns the fleet as `status --json` prints it."""
        views = self.connection.execute("SELECT view FROM states WHERE json_valid(view)")
        rows = [json.loads(view) for (view,) in views]
        # The shell can snooze while no daemon is running.
        query = """
            SELECT id, until, who FROM snoozes CROSS JOIN workloads USING (lineage) WHERE condition = '' AND until > ?
        """
        found = self.connection.execute(query, (time.time(),))
        snoozes = {key: {"snoozed_until": int(until), "snoozed_by": who} for key, until, who in found}
        return [row | snoozes[row["id"]] if row["id"] in snoozes else row for row in rows]

    def undelivered(self) -> tuple[int, str | None]:
        """Returns how many alerts are waiting, and why, if a try has failed."""
        query = """
            SELECT count(DISTINCT alert_id), max(json_extract(progress, '$.error')) FROM deliveries
            WHERE status = 'pending' AND json_valid(progress)
        """
        number, why = self.connection.execute(query).fetchone()
        return number, why

    def warnings(self) -> dict[str, str]:
        """Returns what destinations have lately warned of, by their names."""
        query = """
            SELECT substr(name, length('warning of ') + 1), json_extract(value, '$.text') FROM metadata
            WHERE name LIKE 'warning of %' AND json_valid(value) AND abs(json_extract(value, '$.epoch') - ?) < ?
        """
        return dict(self.connection.execute(query, (time.time(), _WARNING_SECONDS)))

    def unreadable(self) -> int:
        """Returns how many workloads or other records this reader has had to leave out."""
        query = """
            SELECT (SELECT count(*) FROM states WHERE NOT json_valid(view))
                + (SELECT count(*) FROM set_aside WHERE NOT reported)
        """
        return int(self.connection.execute(query).fetchone()[0])
