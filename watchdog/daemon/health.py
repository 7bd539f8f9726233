"""Who watches the watchdog: its verdict on itself, told to systemd, `health` and a dead-man switch."""

from collections.abc import Sequence

import anyio
import structlog

from watchdog import clock
from watchdog.daemon import systemd
from watchdog.daemon.watch import Watch
from watchdog.errors import WatchdogError
from watchdog.notify.dispatcher import Dispatcher
from watchdog.store.store import Store
from watchdog.text import count, when
from watchdog.transport import heartbeat

log = structlog.get_logger()

# Alerts that have failed to go out for this many sweeps are stuck, not just late.
STUCK_SWEEPS = 5
_CHECK_SECONDS = 5


class Health:
    """The daemon is healthy while it sweeps, delivers its alerts and saves its state."""

    def __init__(self, watch: Watch, store: Store, dispatchers: Sequence[Dispatcher]) -> None:
        self._watch = watch
        self._store = store
        self._dispatchers = dispatchers

    def problems(self) -> list[str]:
        unsaved = self._store.writes.error and f"state is not being saved: {self._store.writes.error}"
        stuck = map(self._stuck, self._dispatchers)
        return [problem for problem in (self._watch.stalled(), *stuck, unsaved) if problem]

    async def report(self) -> None:
        seconds = min(_CHECK_SECONDS, self._watch.interval, (systemd.watchdog_seconds() or 60) / 3)
        known = None
        while True:
            problems = self.problems()
            if problems != known:
                if problems:
                    log.error("unhealthy", problems=" ".join(problems))
                elif known:
                    log.info("healthy again")
                self._store.metadata.set("problems", known := problems)
            # A restart can fix a loop that has stopped. It cannot fix a destination or a full disk.
            alive = () if self._watch.stalled() else ("WATCHDOG=1",)
            systemd.notify(f"STATUS={self._status(problems)}", *alive)
            await anyio.sleep(seconds)

    async def beat(self, url: str) -> None:
        await self._watch.swept.wait()
        failing = False
        async with heartbeat.Heartbeat(url) as switch:
            while True:
                try:
                    if not self.problems():
                        await switch.ping()
                        failing = False
                except WatchdogError as error:
                    if not failing:
                        log.warning("heartbeat failed", error=str(error))
                    failing = True
                await anyio.sleep(self._watch.interval)

    def _stuck(self, dispatcher: Dispatcher) -> str | None:
        why = dispatcher.problem(clock.now().epoch - STUCK_SWEEPS * self._watch.interval)
        return why and f"alerts are not being delivered: {why}"

    def _status(self, problems: list[str]) -> str:
        counts = self._watch.counts()
        states = ", ".join(f"{number} {state}" for state, number in sorted(counts.items()))
        blind = ", ".join(key for key, lane in self._watch.sources.items() if not lane["ok"])
        watching = f"Watching {count(sum(counts.values()), 'workload')}" + when(states, f": {states}")
        return "; ".join([watching + when(blind, f"; not listed: {blind}"), *problems])
