"""Tells a `Stateful` destination again and again what is open, because it forgets."""

from collections.abc import Callable, Sequence

import anyio
import structlog

from watchdog import clock
from watchdog.errors import WatchdogError
from watchdog.model import Alert
from watchdog.notify.destination import Retryable, Stateful
from watchdog.transport.backoff import doubling

log = structlog.get_logger()

SECONDS = 60.0


class Renewal:
    """The loop that does so for one destination."""

    def __init__(self, name: str, destination: Stateful, active: Callable[[], Sequence[Alert]]) -> None:
        self._name = name
        self._destination = destination
        self._active = active
        self._failing_since: float | None = None
        self._error = ""
        self.turn = anyio.Lock()
        """Held for each post, so that an older state cannot arrive after a newer one."""

    def problem(self, overdue: float) -> str | None:
        """Says why renewals fail, if they have since before `overdue`."""
        return self._error if self._failing_since is not None and self._failing_since < overdue else None

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                async with self.turn:
                    await self._destination.refresh(self._active())
            except WatchdogError as error:
                self._error = str(error)
                if not failures:
                    self._failing_since = clock.now().epoch
                    log.warning("open alerts could not be renewed", destination=self._name, error=self._error)
                asked = error.retry_after if isinstance(error, Retryable) else 0
                await anyio.sleep(asked or doubling(SECONDS / 60, SECONDS / 2, failures))
                failures += 1
            else:
                failures, self._failing_since = 0, None
                await anyio.sleep(SECONDS)
