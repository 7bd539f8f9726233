"""The discovery and sampling loops, under one configuration."""

import contextlib
from collections.abc import Callable
from dataclasses import asdict, dataclass

import anyio
import structlog

from watchdog import clock
from watchdog.config.load import Config
from watchdog.daemon import open_files, view
from watchdog.daemon.blind_spots import BlindSpots
from watchdog.daemon.clusters import Clusters
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.leftovers import Leftovers
from watchdog.daemon.sources import LISTING_SECONDS, Source, scrapers_of
from watchdog.lanes import ClusterLane
from watchdog.model import Alert, Moment, Sample, Snapshot, Workload
from watchdog.policy.turn import gap
from watchdog.probe.sampler import Sampler
from watchdog.store.history import History
from watchdog.store.ledger import Ledger
from watchdog.store.liveness import sweep_patience
from watchdog.store.schema import StoreError
from watchdog.store.snoozes import Snoozes
from watchdog.transport.pool import Pool

log = structlog.get_logger()

# The first sweep waits this long for the first listings, so that it has something to sample.
FIRST_LISTING_SECONDS = 5
# Hourly totals are added up in memory for this many sweeps, which is what a crash can lose of them.
SWEEPS_PER_TOTAL = 5


@dataclass(frozen=True)
class Core:
    """What outlasts a reload: the clocks, the connections and the store."""

    ledger: Ledger
    history: History
    fleet: Fleet
    blind_spots: BlindSpots
    pool: Pool
    sampler: Sampler
    on_alert: Callable[[Alert], None]

    async def read_snoozes(self) -> None:
        with contextlib.suppress(StoreError):
            self.fleet.hushes = await Snoozes(self.ledger.database).current(clock.now().epoch)


class Watch:
    def __init__(self, config: Config, sources: list[Source], core: Core) -> None:
        self._config = config
        self._sources = {source.key: source for source in sources}
        self._core = core
        self._listings: dict[str, Snapshot] = {}
        self._all_tried = anyio.Event()
        self._rules_checked = False
        self._sweeps = 0
        self._few_files = False
        self._swept_at = anyio.current_time()
        self._listed_at = dict.fromkeys(self._sources, anyio.current_time())
        self.interval = config.settings.sample_every
        self.swept = anyio.Event()
        self.sweep_seconds: float | None = None
        self.sweep_epoch: float | None = None
        self.lanes = {source.key: view.of_lane(source.lane, source.name, None) for source in sources}
        core.ledger.set_fact("lanes", list(self.lanes.values()))

    def stalled(self) -> str | None:
        """Which loop has stopped going round, if any. A listing that fails is still progress."""
        now = anyio.current_time()
        if now - self._swept_at > sweep_patience(self.interval):
            return "sweeps have stopped."
        patience = self._config.settings.discover_every + 2 * LISTING_SECONDS
        return next(
            (f"{key} is no longer listed." for key, at in self._listed_at.items() if now - at > patience),
            None,
        )

    def stopped(self) -> list[tuple[str, float]]:
        return [machine for listing in self._listings.values() for machine in listing.stored]

    async def discover(self, source: Source) -> None:
        core = self._core
        reviewer: Leftovers | Clusters | None = None
        if source.project:
            reviewer = Leftovers(source.project, self._config, core.ledger, core.fleet, core.on_alert)
        elif isinstance(source.lister, ClusterLane):
            reviewer = Clusters(source, self._config, core.ledger, core.fleet, core.on_alert)
        surveyed: Moment | None = None
        while True:
            snapshot = await source.discover()
            if snapshot.samples:
                await core.read_snoozes()
            core.fleet.take_listing(source.key, snapshot, now := clock.now())
            if snapshot.cluster:
                seconds = gap(surveyed, now, self._config.settings.discover_every).observed
                core.history.count_queue(source.name, snapshot.cluster.waiting, seconds, surveyed := now)
            self._log_listing(source, snapshot)
            self._listings[source.key], self._listed_at[source.key] = snapshot, anyio.current_time()
            if len(self._listings) == len(self._sources):
                self._all_tried.set()
                self._check_rules()
            if snapshot.unseen:
                self._review()
            if reviewer:
                # Whatever was not reached in time is taken up after the next listing.
                with anyio.move_on_after(LISTING_SECONDS / 2):
                    await core.read_snoozes()
                    await reviewer.review(snapshot)
            await anyio.sleep(self._config.settings.discover_every)

    async def sample(self) -> None:
        self._core.sampler.start_over(self.interval, scrapers_of(self._sources.values()))
        with anyio.move_on_after(min(FIRST_LISTING_SECONDS, self.interval)):
            await self._all_tried.wait()
        async with anyio.create_task_group() as sweeps:
            while True:
                # Sweeps start on time even while a slow host keeps an earlier one open.
                sweeps.start_soon(self._sweep)
                await anyio.sleep(self.interval)

    async def _sweep(self) -> None:
        core, began = self._core, anyio.current_time()
        await core.read_snoozes()
        workloads = [each.listed for each in core.fleet.tracked.values()]
        logins = {source.login for source in self._sources.values() if source.login}
        endpoints = logins | {
            share.endpoint for workload in workloads if not workload.prometheus for share in workload.shares
        }
        core.pool.keep(endpoints)
        self._few_files = self._few_files or open_files.warn_if_too_few(
            sum(not each.via for each in endpoints)
        )
        await core.sampler.sweep(workloads, self._judge)
        self._review()
        self._sweeps += 1
        if self._sweeps % SWEEPS_PER_TOTAL == 0:
            core.history.flush()
        now, self._swept_at = clock.now(), anyio.current_time()
        core.ledger.set_fact("swept", {**asdict(now), "every": self.interval})
        self.sweep_epoch, self.sweep_seconds = now.epoch, round(self._swept_at - began, 3)
        self.swept.set()
        log.info(
            "sweep", workloads=len(core.fleet.tracked), **core.fleet.counts(), seconds=self.sweep_seconds
        )

    def _judge(self, workload: Workload, sample: Sample) -> None:
        try:
            self._core.fleet.take_sample(workload, sample, clock.now())
        except Exception:
            log.exception("judging crashed", workload=workload.name)

    def _review(self) -> None:
        self._core.blind_spots.review(
            self._sources, self._listings, self._config.rules.base, clock.now(), self.interval
        )

    def _log_listing(self, source: Source, snapshot: Snapshot) -> None:
        before, lane = self._listings.get(source.key), view.of_lane(source.lane, source.name, snapshot)
        if lane != self.lanes[source.key]:
            self.lanes[source.key] = lane
            self._core.ledger.set_fact("lanes", list(self.lanes.values()))
            if lane["ok"]:
                log.info("listed", lane=source.lane, name=source.name, workloads=len(snapshot.workloads))
            else:
                # A later failure may pass. If it does not, its alert is the line that needs a person.
                (log.info if before else log.warning)(
                    "listing failed", lane=source.lane, name=source.name, error=lane["error"]
                )
        for remark in set(snapshot.remarks) - set(before.remarks if before else ()):
            (log.info if before else log.warning)(
                "check the lane", lane=source.lane, name=source.name, detail=remark
            )

    def _check_rules(self) -> None:
        if not self._rules_checked:
            self._rules_checked = True
            used = {each.limits.rule for each in self._core.fleet.tracked.values()}
            for rule in self._config.rules.rules:
                if rule.layer.origin not in used:
                    log.warning(
                        "a rule matches nothing at present",
                        rule=rule.layer.origin,
                        match={**rule.fields, **rule.labels},
                    )
