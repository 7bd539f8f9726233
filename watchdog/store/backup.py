"""Writes a copy of the state that is whole and of one instant, whether or not the daemon runs."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

from watchdog.store.schema import FILE_NAME, StoreError, is_corrupt, missing, unusable

_SQLITE = b"SQLite format 3\0"


def back_up(folder: Path, target: Path) -> None:
    """An earlier backup at `target` is replaced, and only once the new one is complete."""
    source = folder.absolute() / FILE_NAME
    try:
        if not source.exists():
            raise missing(folder)
        database = sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)
    except (OSError, sqlite3.Error) as error:
        raise unusable(folder, error) from None
    try:
        _refuse_to_overwrite(source, target)
        with contextlib.closing(database), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch, FILE_NAME)
            draft.touch(mode=0o600)
            database.execute("VACUUM INTO ?", (str(draft.absolute()),))
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        if is_corrupt(error):
            raise unusable(folder, error) from None
        why = getattr(error, "strerror", None) or error
        raise StoreError(
            f"{target} cannot be written ({why}). Check its folder, and the free space there."
        ) from None


def _refuse_to_overwrite(source: Path, target: Path) -> None:
    if target.resolve() in (Path(f"{source.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")):
        raise StoreError(f"{target} is the state itself. Name another file.")
    with contextlib.suppress(FileNotFoundError), target.open("rb") as file:
        if file.read(len(_SQLITE)) not in (b"", _SQLITE):
            raise StoreError(f"{target} exists, and is not a backup. Name another file, or remove it.")
