"""The discovery and sampling loops, under one configuration."""

from dataclasses import asdict
from typing import Any

import anyio
import structlog

from watchdog import clock
from watchdog.config.load import Config
from watchdog.daemon import view
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.sources import LISTING_SECONDS, Source
from watchdog.model import Sample, Workload
from watchdog.probe.sampler import Sampler
from watchdog.store.ledger import Ledger
from watchdog.store.liveness import sweep_patience
from watchdog.transport.pool import Pool

log = structlog.get_logger()

# The first sweep waits this long for the first listings, so that it has something to sample.
FIRST_LISTING_SECONDS = 5


class Watch:
    def __init__(
        self, config: Config, sources: list[Source], fleet: Fleet, pool: Pool, ledger: Ledger
    ) -> None:
        self._settings = config.settings
        self._sources = sources
        self._fleet = fleet
        self._pool = pool
        self._ledger = ledger
        self._sampler = Sampler(pool, config.settings.sample_every)
        self._listed = {source.key: anyio.Event() for source in sources}
        self.lanes: dict[str, dict[str, Any]] = {s.key: view.of_lane(s.lane, s.name, None) for s in sources}
        ledger.set_fact("lanes", list(self.lanes.values()))
        self.interval = config.settings.sample_every
        self.swept = anyio.Event()
        self.sweep_seconds: float | None = None
        self.sweep_epoch: float | None = None
        self._swept_at = anyio.current_time()
        self._listed_at = dict.fromkeys(self.lanes, anyio.current_time())

    def stalled(self) -> str | None:
        """Which loop has stopped going round, if any. A listing that fails is still progress."""
        now = anyio.current_time()
        if now - self._swept_at > sweep_patience(self.interval):
            return "sweeps have stopped."
        patience = self._settings.discover_every + 2 * LISTING_SECONDS
        return next(
            (f"{key} is no longer listed." for key, at in self._listed_at.items() if now - at > patience),
            None,
        )

    async def discover(self, source: Source) -> None:
        while True:
            snapshot = await source.discover()
            self._fleet.take_listing(source.key, snapshot, clock.now())
            before, lane = self.lanes[source.key], view.of_lane(source.lane, source.name, snapshot)
            if lane != before:
                if lane["ok"]:
                    log.info("listed", lane=source.lane, name=source.name, workloads=len(snapshot.workloads))
                else:
                    log.warning("listing failed", lane=source.lane, name=source.name, error=lane["error"])
                self.lanes[source.key] = lane
                self._ledger.set_fact("lanes", list(self.lanes.values()))
            self._listed[source.key].set()
            self._listed_at[source.key] = anyio.current_time()
            await anyio.sleep(self._settings.discover_every)

    async def sample(self) -> None:
        with anyio.move_on_after(min(FIRST_LISTING_SECONDS, self._settings.sample_every)):
            for listed in self._listed.values():
                await listed.wait()
        async with anyio.create_task_group() as sweeps:
            while True:
                # Sweeps start on time even while a slow host keeps an earlier one open.
                sweeps.start_soon(self._sweep)
                await anyio.sleep(self._settings.sample_every)

    async def _sweep(self) -> None:
        began = anyio.current_time()
        workloads = [each.workload for each in self._fleet.tracked.values()]
        logins = {source.login for source in self._sources if source.login}
        self._pool.keep(logins | {share.endpoint for workload in workloads for share in workload.shares})
        await self._sampler.sweep(workloads, self._judge)
        now, self._swept_at = clock.now(), anyio.current_time()
        self._ledger.set_fact("swept", {**asdict(now), "every": self.interval})
        seconds = round(self._swept_at - began, 3)
        self.sweep_epoch, self.sweep_seconds = now.epoch, seconds
        self.swept.set()
        log.info("sweep", workloads=len(self._fleet.tracked), **self._fleet.counts(), seconds=seconds)

    def _judge(self, workload: Workload, sample: Sample) -> None:
        try:
            self._fleet.take_sample(workload, sample, clock.now())
        except Exception:
            log.exception("judging crashed", workload=workload.name)
