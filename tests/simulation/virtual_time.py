"""An event loop that never waits, and a database without threads, so that a day takes a fraction of a second."""

import asyncio
import selectors
import sqlite3
from pathlib import Path

from watchdog.store.database import Database
from watchdog.store.migration import migrate
from watchdog.store.reader import StateReader


class _Skipping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_Skipping())
        self._clock_resolution = 1e-6  # A float that counts days cannot hold nanoseconds.

    def time(self):
        return self._selector.now


class InlineDatabase(Database):
    """The real schema and statements, in memory. What was committed outlives a simulated crash."""

    def __init__(self):
        self.connection = sqlite3.connect(":memory:", isolation_level=None)
        migrate(self.connection)
        super().__init__(self.connection, Path("state.db"))

    async def run(self, work):
        return work(self.connection)

    def reader(self):
        reader = StateReader.__new__(StateReader)
        reader.connection = self.connection
        return reader
