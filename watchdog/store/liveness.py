"""Whether a daemon is running on a state folder, and sweeping."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from watchdog.store.schema import StoreError, unusable

# `is_running` holds the lock for an instant, so a daemon that finds it taken tries again.
_TRIES = 10


@contextlib.contextmanager
def daemon_lock(folder: Path) -> Iterator[None]:
    """Keeps out a second daemon, which would send every alert again. The kernel frees the lock however we end."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Locking the folder itself takes no write, so it works on a full disk too.
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        yield  # There is no state here to guard, and opening it will say why.
        return
    try:
        for _ in range(_TRIES):
            if _try_lock(descriptor, fcntl.LOCK_EX):
                break
            time.sleep(0.05)
        else:
            raise StoreError(
                f"another gpu-watchdog is running on {folder}. End it, or use another state_dir."
            )
        yield
    finally:
        os.close(descriptor)


def is_running(folder: Path) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise unusable(folder, error) from None
    try:
        return not _try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return kind == fcntl.LOCK_EX  # Some network file systems cannot lock a folder. Assume the best.
    return True
