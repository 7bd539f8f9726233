"""Opens the SQLite file, and keeps every use of it off the event loop's thread."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import anyio

from watchdog.model.facts import StateRestored, StateSetAside
from watchdog.store.migration import migrate
from watchdog.store.schema import (
    FILE_NAME,
    StoreError,
    format_of,
    is_corrupt,
    missing,
    refuse_newer,
    unusable,
)

T = TypeVar("T")
Statement = tuple[str, Sequence[Any]]

# The write-ahead log grows while something reads for long, and is cut back to this afterwards.
_LOG_BYTES_KEPT = 16 * 2**20


class Database:
    """A connection that can write. It leaves an older format as it is, since an older daemon may be using it."""

    def __init__(self, connection: sqlite3.Connection, path: Path, unsaved: str | None = None) -> None:
        self.unsaved = unsaved
        """Why this database is only in memory, if it is."""
        self.repairs: list[StateRestored | StateSetAside] = []
        """Each time that its file has had to be written again."""
        self._connection = connection
        self.path = path
        self._turn = anyio.CapacityLimiter(1)

    @classmethod
    async def open(cls, folder: Path, *, create: bool = True) -> Self:
        path = folder / FILE_NAME
        return cls(await anyio.to_thread.run_sync(connect, path, create), path)

    async def rows(self, query: str, *values: Any) -> list[Any]:
        return await self.run(lambda connection: connection.execute(query, values).fetchall())

    async def write(self, statements: Iterable[Statement]) -> None:
        """Runs the statements in one transaction."""

        def transaction(connection: sqlite3.Connection) -> None:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for statement in statements:
                    connection.execute(*statement)

        await self.run(transaction)

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await anyio.to_thread.run_sync(self._work, work, limiter=self._turn)
        except sqlite3.Error as error:
            fix = (
                "Restart the daemon to set it aside."
                if is_corrupt(error)
                else "Check the disk, and its free space."
            )
            raise StoreError(f"{self.path} cannot be used: {error}. {fix}") from None

    async def repair(self) -> None:
        """Is told that the file is damaged. Only the daemon's database does anything about that."""

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(lambda: self._connection.close(), limiter=self._turn)

    def _work(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return work(self._connection)


def connect(path: Path, create: bool) -> sqlite3.Connection:
    try:
        if create:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
        elif not path.exists():
            raise missing(path.parent)
        # Writes take milliseconds, and a longer wait would hold up SIGTERM.
        connection = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
        try:
            # One damaged byte must not keep the other rows of a query from being read.
            connection.text_factory = partial(bytes.decode, errors="replace")
            refuse_newer(connection, path)
            if not format_of(connection):
                migrate(connection)
            # A power cut can then lose the last commits, but a state change and its alerts only together.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA temp_store = MEMORY")  # A read-only container has no /tmp to write to.
            # Some builds overwrite each page that is freed, which sends all that is pruned through the log.
            connection.execute("PRAGMA secure_delete = FAST")
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
        except BaseException:
            connection.close()
            raise
    except (OSError, sqlite3.Error) as error:
        raise unusable(path.parent, error) from None
    return connection
