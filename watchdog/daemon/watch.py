"""The discovery and sampling loops, under one configuration."""

from collections import Counter
from dataclasses import asdict, replace

import anyio
import structlog
from anyio.lowlevel import checkpoint

from watchdog import clock, logs
from watchdog.collector import open_files
from watchdog.collector.detached import follow_runs
from watchdog.collector.sources import LISTING_SECONDS, Lister, scrapers_of
from watchdog.config.load import Config
from watchdog.daemon.driver import WORKLOADS_PER_TURN, Driver
from watchdog.engine import events
from watchdog.lanes import DetachedRunLane
from watchdog.model import Listing, Sample, Source, Workload
from watchdog.policy.gaps import patience
from watchdog.policy.state import as_seen
from watchdog.probe.batches import in_batches
from watchdog.probe.sampler import Sampler
from watchdog.transport.pool import Pool
from watchdog.wording.status import source_row

log = structlog.get_logger()

# The first sweep waits this long for the first listings, so that it has something to sample.
FIRST_LISTING_SECONDS = 5
# Hourly totals are added up in memory for this many sweeps, which is what a crash can lose of them.
SWEEPS_PER_TOTAL = 5
# In a log that people read, a sweep that finds nothing new gets a line this often, as a sign of life.
QUIET_SWEEP_SECONDS = 15 * 60


class Changes:
    """Tells when a value is worth saying again: it has changed, or has not been said for `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._said: tuple[object, float] | None = None

    def is_due(self, value: object, now: float) -> bool:
        if self._said and self._said[0] == value and now - self._said[1] < self._seconds:
            return False
        self._said = value, now
        return True


class Watch:
    """Lists each source and samples the fleet, over and over, and tells the engine what it finds."""

    def __init__(
        self, config: Config, listers: list[Lister], driver: Driver, pool: Pool, sampler: Sampler
    ) -> None:
        self._config = config
        self._listers = listers
        self._driver = driver
        self._pool = pool
        self._sampler = sampler
        self._all_tried = anyio.Event()
        self._sweeps = 0
        self._sweep_lines = Changes(QUIET_SWEEP_SECONDS)
        self._few_files = False
        self._swept_at = anyio.current_time()
        self._listed_at = {each.source.key: anyio.current_time() for each in listers}
        self.interval = config.settings.sample_every
        self.swept = anyio.Event()
        self.sweep_seconds: float | None = None
        self.sweep_epoch: float | None = None
        self.sources = {each.source.key: source_row(each.source, None) for each in listers}
        """The row of each source in `status --json`."""
        driver.store.metadata.set("lanes", list(self.sources.values()))

    def stalled(self) -> str | None:
        """Says which loop has stopped going round, if any. A listing that fails is still progress."""
        now = anyio.current_time()
        if now - self._swept_at > patience(self.interval):
            return "sweeps have stopped."
        longest = self._config.settings.discover_every + 2 * LISTING_SECONDS
        return next(
            (f"{key} is no longer listed." for key, at in self._listed_at.items() if now - at > longest),
            None,
        )

    async def first_round(self) -> None:
        """Returns once every source has been tried, and a sweep has ended."""
        await self._all_tried.wait()
        await self.swept.wait()

    def counts(self) -> dict[str, int]:
        """Returns the number of workloads in each state."""
        return dict(Counter(each.state.status for each in self._driver.engine.workloads.values()))

    async def discover(self, lister: Lister) -> None:
        driver, key = self._driver, lister.source.key
        while True:
            listing = await self._with_known(await lister.discover())
            await driver.read_silences()
            await self._take_newcomers(key, listing)
            before = driver.engine.listings.get(key)
            driver.take(events.Listed(key, listing))
            self._log_listing(lister.source, listing, before)
            self._listed_at[key] = anyio.current_time()
            if len(driver.engine.listings) == len(self._listers) and not self._all_tried.is_set():
                self._all_tried.set()
                await self._warn_of_unused_rules()
            if isinstance(lister.lane, DetachedRunLane):
                # Whatever was not reached in time is taken up after the next listing.
                with anyio.move_on_after(LISTING_SECONDS / 2):
                    await follow_runs(key, lister.lane, driver.engine, driver.take)
            await anyio.sleep(self._config.settings.discover_every)

    async def sample(self) -> None:
        self._sampler.reconfigure(self.interval, scrapers_of(self._listers))
        await self._driver.save_put_off()
        with anyio.move_on_after(min(FIRST_LISTING_SECONDS, self.interval)):
            await self._all_tried.wait()
        async with anyio.create_task_group() as sweeps:
            while True:
                # Sweeps start on time even while a slow host keeps an earlier one open.
                sweeps.start_soon(self._sweep)
                await anyio.sleep(self.interval)

    async def _sweep(self) -> None:
        driver, began = self._driver, anyio.current_time()
        await driver.read_silences()
        workloads = [each.listed for each in driver.engine.workloads.values()]
        endpoints = {login for each in self._listers if (login := each.login)} | {
            share.endpoint for each in workloads if not each.access.prometheus for share in each.access.shares
        }
        self._pool.close_unused(endpoints)
        self._few_files = self._few_files or open_files.warn_if_too_few(
            sum(not each.via for each in endpoints)
        )
        await self._sampler.sweep(workloads, self._take_sample, driver.store.writes.keep_up)
        driver.take(events.Tick())
        self._sweeps += 1
        if self._sweeps % SWEEPS_PER_TOTAL == 0:
            await driver.store.history.flush_in_turns()
        now, self._swept_at = clock.now(), anyio.current_time()
        driver.store.metadata.set("swept", {**asdict(now), "every": self.interval})
        self.sweep_epoch, self.sweep_seconds = now.epoch, round(self._swept_at - began, 3)
        self.swept.set()
        await checkpoint()
        fleet = driver.engine.workloads
        steady = Counter(each.state.steady_status for each in fleet.values())
        if self._sweep_lines.is_due(steady, self._swept_at) or not logs.is_for_people():
            log.info("sweep", workloads=len(fleet), **self.counts(), seconds=self.sweep_seconds)

    async def _with_known(self, listing: Listing) -> Listing:
        """Swaps each unchanged workload for the one that is held, which spares a second copy and a long comparison."""
        fleet, workloads = self._driver.engine.workloads, list[Workload]()
        async for batch in in_batches(listing.workloads, checkpoint):
            for each in batch:
                known = fleet.get(each.id)
                workloads.append(known.listed if known and known.listed == each else each)
        return replace(listing, workloads=tuple(workloads))

    async def _take_newcomers(self, source: str, listing: Listing) -> None:
        """Hands over a listing's new machines and jobs a few at a time, as thousands would hold up the other loops.

        A new run of a known one is left to the listing, which ends the run before it.
        """
        newcomers = self._driver.engine.newcomers(source, listing)
        await checkpoint()
        for number, workload in enumerate(newcomers if len(newcomers) > WORKLOADS_PER_TURN else (), 1):
            self._driver.take(events.Appeared(source, workload))
            if number % WORKLOADS_PER_TURN == 0:
                await self._driver.store.writes.keep_up()

    def _take_sample(self, workload: Workload, sample: Sample) -> None:
        try:
            self._driver.take(events.Sampled({workload.id: sample}))
        except Exception:
            log.exception("judging crashed", workload=workload.name)

    def _log_listing(self, source: Source, listing: Listing, before: Listing | None) -> None:
        # A later failure may pass. If it does not, its alert is the line that needs a person.
        row, complain = source_row(source, listing), log.info if before else log.warning
        if row != self.sources[source.key]:
            self.sources[source.key] = row
            self._driver.store.metadata.set("lanes", list(self.sources.values()))
            if row["ok"]:
                log.info("listed", lane=source.lane, name=source.name, workloads=len(listing.workloads))
            else:
                complain("listing failed", lane=source.lane, name=source.name, error=row["error"])
        for remark in set(listing.remarks) - set(before.remarks if before else ()):
            complain("check the lane", lane=source.lane, name=source.name, detail=remark)

    async def _warn_of_unused_rules(self) -> None:
        if not (rules := self._config.rules).rules:
            return
        fleet = [as_seen(each.listed, each.state) for each in self._driver.engine.workloads.values()]
        for rule, earlier in await anyio.to_thread.run_sync(rules.unused, fleet, abandon_on_cancel=True):
            if earlier:
                fix = f"Add continue = true to {earlier.layer.origin}, or change their order."
                log.warning("a rule is hidden by an earlier one", rule=rule.layer.origin, detail=fix)
            else:
                log.warning(
                    "a rule matches nothing at present", rule=rule.layer.origin, match=rule.conditions
                )
