"""Gathers changes in memory and commits them together.

Whatever is staged without an `await` in between lands in one transaction. That is how a state change
and its alerts are never parted.
"""

from collections.abc import Callable, Hashable
from typing import Any

import anyio
import structlog

from watchdog.store.database import Database, Statement
from watchdog.store.schema import StoreError

log = structlog.get_logger()

# The samples of a sweep arrive one by one. Waiting this long turns them into a few transactions.
_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 2
# A statement takes about 1 kB while it waits.
_BACKLOG = 5000


class WriteBuffer:
    """The statements that wait for the next commit. They stay here while the disk refuses them."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.error: str | None = database.unsaved
        """Why changes are not being saved."""
        self.max_delay = 0.0
        """How long a change with no alert may go unsaved."""
        self._staged: dict[Hashable, Statement] = {}
        self._callbacks: list[Callable[[], None]] = []
        self._changed = anyio.Event()
        self._urgent = anyio.Event()
        self._committing = anyio.Lock()

    def stage(self, key: Hashable, statement: str, *values: Any) -> None:
        """Replaces whatever was staged under the same key."""
        self._staged[key] = (statement, values)
        self._changed.set()

    def set_row(self, table: str, key: tuple[object, ...], *values: object) -> None:
        """Stages a whole row, which starts with its key."""
        marks = ", ".join("?" * (len(key) + len(values)))
        self.stage((table, *key), f"REPLACE INTO {table} VALUES ({marks})", *key, *values)

    def drop_row(self, table: str, **key: object) -> None:
        where = " AND ".join(f"{column} = ?" for column in key)
        self.stage((table, *key.values()), f"DELETE FROM {table} WHERE {where}", *key.values())

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Has a function called after the next commit, even a failed one: a full disk must not hold back an alert."""
        self._callbacks.append(callback)
        self._urgent.set()

    async def commit(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._committing:
                staged, callbacks = self._staged, self._callbacks
                self._staged, self._callbacks = {}, []
                if self._urgent.is_set():  # Otherwise `run` may be waiting on it.
                    self._urgent = anyio.Event()
                try:
                    if staged:
                        await self._write(staged)
                finally:
                    for callback in callbacks:
                        callback()

    async def keep_up(self) -> None:
        """Yields to the other loops, and waits for a commit if much is staged. Call it between batches of work."""
        await anyio.sleep(0)
        if len(self._staged) > _BACKLOG and not self.error:
            await self.commit()

    async def run(self) -> None:
        while True:
            with anyio.move_on_after(_RETRY_SECONDS if self.error else None):
                await self._changed.wait()
            # An alert is committed promptly. Mere samples can wait for more of their kind.
            with anyio.move_on_after(self.max_delay - _GATHER_SECONDS):
                await self._urgent.wait()
            await anyio.sleep(_GATHER_SECONDS)
            self._changed = anyio.Event()
            await self.commit()

    async def _write(self, staged: dict[Hashable, Statement]) -> None:
        try:
            await self.database.write(staged.values())
        except StoreError as error:
            if not self.error:
                log.error("state is not being saved", error=str(error))
            self._staged, self.error = staged | self._staged, str(error)
        else:
            if self.error and not self.database.unsaved:
                log.info("state is being saved again")
            self.error = self.database.unsaved
