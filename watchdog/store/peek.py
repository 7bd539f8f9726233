"""A read-only look at the daemon's state, for commands that run beside it."""

import json
import sqlite3
import time
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from watchdog.store.schema import FILE_NAME, StoreError, missing, refuse_newer, unusable

# Polling is tried again at least once a minute, so a conflict that lasts is seen again within this long.
_CONFLICT_SECONDS = 180


class Peek:
    """Everything read through one of these is of the same instant."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder.absolute() / FILE_NAME
        try:
            if not path.exists():
                raise missing(folder)
            self.connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
            try:
                self.connection.execute("BEGIN")
                refuse_newer(self.connection, path)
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
        if isinstance(error, sqlite3.Error):
            raise unusable(self._folder, error) from None

    def fact(self, name: str) -> Any:
        row = self.connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def views(self) -> list[dict[str, Any]]:
        rows = [json.loads(view) for (view,) in self.connection.execute("SELECT view FROM states")]
        # The shell can snooze while no daemon is running.
        query = """
            SELECT id, until, who FROM snoozes CROSS JOIN workloads USING (lineage) WHERE topic = '' AND until > ?
        """
        found = self.connection.execute(query, (time.time(),))
        snoozes = {key: {"snoozed_until": int(until), "snoozed_by": who} for key, until, who in found}
        return [row | snoozes[row["id"]] if row["id"] in snoozes else row for row in rows]

    def waiting(self) -> tuple[int, str | None]:
        """How many alerts are undelivered, and why, if a try has failed."""
        query = "SELECT count(*), max(json_extract(message, '$.error')) FROM outbox WHERE status = 'pending'"
        number, why = self.connection.execute(query).fetchone()
        return number, why

    def conflict(self) -> str | None:
        """Why buttons and commands cannot be heard, if another program has lately taken them."""
        last = self.fact("conflict")
        return last["error"] if last and abs(time.time() - last["epoch"]) < _CONFLICT_SECONDS else None
