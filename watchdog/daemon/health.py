"""Who watches the watchdog: its verdict on itself, told to systemd, `health` and a dead-man switch."""

import anyio
import structlog

from watchdog import clock
from watchdog.daemon import systemd
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.watch import Watch
from watchdog.errors import WatchdogError
from watchdog.notify.sender import Sender
from watchdog.store.ledger import Ledger
from watchdog.store.outbox import Outbox
from watchdog.text import count, when
from watchdog.transport import heartbeat

log = structlog.get_logger()

# Alerts that have failed to go out for this many sweeps are stuck, not just late.
STUCK_SWEEPS = 5
_CHECK_SECONDS = 5


class Health:
    def __init__(
        self, watch: Watch, fleet: Fleet, outbox: Outbox, sender: Sender | None, ledger: Ledger
    ) -> None:
        self._watch = watch
        self._fleet = fleet
        self._outbox = outbox
        self._sender = sender
        self._ledger = ledger

    def problems(self) -> list[str]:
        unsaved = self._ledger.trouble and f"state is not being saved: {self._ledger.trouble}"
        return [problem for problem in (self._watch.stalled(), self._stuck(), unsaved) if problem]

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
                self._ledger.set_fact("problems", known := problems)
            # A restart can mend a loop that has stopped. It cannot mend Telegram or a full disk.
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

    def _stuck(self) -> str | None:
        if self._sender is None:
            return None
        oldest = clock.now().epoch - STUCK_SWEEPS * self._watch.interval
        late = (m.error for m in self._outbox.pending.values() if m.error and m.alert.time < oldest)
        why = next(iter(self._sender.held.values()), None) or next(late, None)
        return why and f"alerts are not being delivered: {why}"

    def _status(self, problems: list[str]) -> str:
        counts = self._fleet.counts()
        states = ", ".join(f"{number} {state}" for state, number in sorted(counts.items()))
        blind = ", ".join(key for key, lane in self._watch.lanes.items() if not lane["ok"])
        watching = f"Watching {count(sum(counts.values()), 'workload')}" + when(states, f": {states}")
        return "; ".join([watching + when(blind, f"; not listed: {blind}"), *problems])
