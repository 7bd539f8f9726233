"""Opens the state. That takes a while when a large one has to be migrated or salvaged."""

from pathlib import Path

import anyio

from watchdog.daemon import systemd
from watchdog.daemon.signals import Signals
from watchdog.store.database import Database
from watchdog.store.recovery import open_or_recover
from watchdog.store.schema import StoreError

_ASK_EVERY_SECONDS = 5
_MORE_SECONDS = 60


async def open_state(folder: Path, signals: Signals) -> Database | None:
    """Returns `None` if the daemon is told to end meanwhile. The next start then does the work again."""
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_ask_for_time)
            database = await signals.unless_ending(lambda: open_or_recover(folder))
            tasks.cancel_scope.cancel()
    except* StoreError as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
    return database


async def _ask_for_time() -> None:
    while True:
        await anyio.sleep(_ASK_EVERY_SECONDS)
        systemd.notify("STATUS=Opening the state", f"EXTEND_TIMEOUT_USEC={_MORE_SECONDS * 10**6}")
