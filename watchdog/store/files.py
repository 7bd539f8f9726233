"""The files of the database: which they are, and putting new ones in their place."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The write-ahead log, and its index.
SIDE_FILES = ("-wal", "-shm")
# Where a file's header says which journal it uses, and the value for any but a write-ahead log.
_JOURNAL_BYTE, _NO_LOG = 18, 1


class Identity(NamedTuple):
    """Tells a database's files from others under the same names. What is absent is `None`."""

    file: int | None
    log: int | None
    written: int | None
    """When the file itself last changed."""


def identity(path: Path) -> Identity:
    file = log = None
    with contextlib.suppress(OSError):
        file = path.stat()
    with contextlib.suppress(OSError):
        log = Path(f"{path}-wal").stat()
    return Identity(file and file.st_ino, log and log.st_ino, file and file.st_mtime_ns)


def set_aside(path: Path, label: str, suffixes: tuple[str, ...] = (*SIDE_FILES, "")) -> str:
    """Renames a database's files, and returns the new name. Nothing is ever deleted that may hold something."""
    aside = f"{path}.{label}-{time.strftime('%Y%m%dT%H%M%S')}-{time.time_ns() % 10**6}"
    for suffix in suffixes:
        with contextlib.suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def set_aside_foreign_log(path: Path) -> None:
    """A backup has no log. One that lies beside it was left by the file that it replaced, and would corrupt it.

    The database must not be open in this process: closing any descriptor of it would drop SQLite's locks.
    """
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(_JOURNAL_BYTE + 1)[_JOURNAL_BYTE:] == bytes([_NO_LOG]):
            set_aside(path, "replaced", SIDE_FILES)


@contextlib.contextmanager
def draft(path: Path) -> Iterator[tuple[Path, sqlite3.Connection]]:
    """Opens an empty database beside `path`, to be renamed to it. If the block fails, it is removed."""
    new = path.with_name(f"{path.name}.new")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for suffix in (*SIDE_FILES, ""):
        Path(f"{new}{suffix}").unlink(missing_ok=True)
    new.touch(mode=0o600)
    try:
        with contextlib.closing(sqlite3.connect(new, isolation_level=None)) as connection:
            yield new, connection
    except BaseException:
        new.unlink(missing_ok=True)
        raise
