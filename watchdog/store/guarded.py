"""The daemon's database, which notices when its file is deleted, replaced or damaged, and writes it again."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self, TypeVar

from watchdog.model.facts import StateRestored, StateSetAside
from watchdog.store import files
from watchdog.store.database import Database, Statement, connect
from watchdog.store.migration import migrate
from watchdog.store.salvage import salvage
from watchdog.store.schema import ENGINE_TABLES, TABLES, is_corrupt, unusable

T = TypeVar("T")


class GuardedDatabase(Database):
    """Looks at its files before each use. What it repairs is in `repairs`, for the daemon to act on."""

    _files: files.Identity | None = None
    _version = 0
    _in_memory: tuple[str, ...] = ()
    """The tables that need no salvaging. Until the daemon first writes, it may not have loaded them."""

    @classmethod
    async def open(cls, folder: Path, *, create: bool = True) -> Self:
        database = await super().open(folder, create=create)
        await database.run(lambda _: None)  # The first use notes which files are its own.
        return database

    async def write(self, statements: Iterable[Statement]) -> None:
        self._in_memory = ENGINE_TABLES
        await super().write(statements)

    async def repair(self) -> None:
        await self.run(lambda _: self._replace_corrupt())

    def _work(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._check_files()
        try:
            return work(self._connection)
        except sqlite3.Error as error:
            if not is_corrupt(error):
                raise
            self._replace_corrupt()
            return work(self._connection)
        finally:
            assert self._files
            self._files = self._files._replace(
                written=files.identity(self.path).written
            )  # By our checkpoint.

    def _check_files(self) -> None:
        ours, now, version = self._files, files.identity(self.path), self._version
        with contextlib.suppress(sqlite3.Error):
            [(version,)] = self._connection.execute("PRAGMA data_version")
        # Another SQLite client that writes to the file also changes its version. A plain copy does not.
        overwritten = bool(ours and now.file == ours.file and now.written != ours.written)
        overwritten &= version == self._version
        if ours and (overwritten or (now.file, now.log) != (ours.file, ours.log)):
            self._restore(ours, now, overwritten=overwritten)
        else:
            self._files, self._version = ours or files.identity(self.path), version

    def _restore(self, ours: files.Identity, now: files.Identity, *, overwritten: bool) -> None:
        try:
            with files.draft(self.path) as (new, target):
                if overwritten:
                    migrate(target)
                    salvage(self._connection, target, TABLES.keys() - ENGINE_TABLES)
                    target.execute("DELETE FROM deliveries WHERE status = 'pending'")
                else:
                    self._connection.backup(target)
            for suffix in files.SIDE_FILES if now.log == ours.log else ():
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)  # They would corrupt any other file.
            is_strange = now.file is not None and (overwritten or now.file != ours.file)
            aside = files.set_aside(
                self.path, "replaced", ("", *files.SIDE_FILES) if is_strange else files.SIDE_FILES
            )
            self._switch_to(new)
        except (OSError, sqlite3.Error) as error:
            raise unusable(self.path.parent, error) from None
        self.repairs.append(StateRestored(str(self.path), aside if is_strange else None, overwritten))

    def _replace_corrupt(self) -> None:
        try:
            with files.draft(self.path) as (new, target):
                migrate(target)
                damaged = salvage(self._connection, target, TABLES.keys() - self._in_memory)
            aside = files.set_aside(self.path, "corrupt")
            self._switch_to(new)
        except OSError as error:
            raise unusable(self.path.parent, error) from None
        self.repairs.append(StateSetAside(aside, tuple(damaged)))

    def _switch_to(self, new: Path) -> None:
        new.replace(self.path)
        # SQLite sees that its file has moved, and so neither writes to it nor deletes a log by its name.
        old, self._connection = self._connection, connect(self.path, create=True)
        old.close()
        self._files = None
        self._check_files()
