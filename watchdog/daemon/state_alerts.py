"""Alerts about the daemon's own state."""

from collections.abc import Callable

import anyio

from watchdog import clock
from watchdog.model import Alert, Kind, Workload
from watchdog.store.ledger import Ledger

_SELF = Workload("gpu-watchdog", "gpu-watchdog", "", "gpu-watchdog", collective=True)
# A disk that is all but full takes some writes and not others, so it takes a few good checks to be over.
_CHECKS_TO_MEND = 5


def _alert(kind: Kind, since: float, detail: str, *lines: str) -> Alert:
    return Alert(
        kind,
        kind is Kind.STATE,
        clock.now().epoch,
        _SELF,
        topic="state",
        since=since,
        detail=detail,
        lines=lines,
    )


def set_aside(where: str) -> Alert:
    lost = "Idle clocks, snoozes, pinned host keys and history start afresh, so alerts may repeat."
    return _alert(Kind.STATE, 0, "its state was corrupt, and was set aside", lost, f"The old file is {where}")


class Saving:
    def __init__(self, ledger: Ledger, on_alert: Callable[[Alert], None]) -> None:
        self._ledger = ledger
        self._on_alert = on_alert
        self._since: float | None = None

    async def watch(self, interval: float) -> None:
        bad = good = 0
        while True:
            trouble = self._ledger.trouble
            bad, good = (bad + 1, 0) if trouble else (0, good + 1)
            # One failed commit can be another command holding the file for a moment.
            if trouble and bad > 1 and self._since is None:
                self._since = clock.now().epoch
                risk = "Alerts still go out, but a restart would lose idle clocks and repeat some."
                self._on_alert(_alert(Kind.STATE, self._since, "its state is not being saved", trouble, risk))
            elif good >= _CHECKS_TO_MEND and self._since is not None:
                self._on_alert(_alert(Kind.RESOLVED, self._since, "its state is being saved again"))
                self._since = None
            await anyio.sleep(min(interval, 15))
