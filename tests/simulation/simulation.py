"""Drives the real engine, store, routing and dispatchers through days of a random fleet, in virtual time."""

import asyncio
import logging
import random
import traceback
from dataclasses import asdict
from unittest import mock

import anyio
import structlog

from tests.simulation.destinations import Chat, Hook, Mail
from tests.simulation.fleet import DAY, HOUR, MINUTE, Fleet, length
from tests.simulation.promises import Broken, Promises
from tests.simulation.virtual_time import InlineDatabase, VirtualLoop
from watchdog import clock
from watchdog.daemon.driver import Driver
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.model import Moment, Sample
from watchdog.notify.dispatcher import Dispatcher
from watchdog.policy.thresholds import Layer, Rule, Rulebook
from watchdog.store.store import Store

START = 1_800_000_000


class Simulation:
    """One seed. A third of them are calm: no crash, snooze or reload, and no clock set back.

    What happens to the fleet, the daemon and the destinations does not depend on what the watchdog does. A seed
    therefore plays the same days after a change of the code.
    """

    def __init__(self, seed, days):
        self.seed, self.days, self.rng = seed, days, random.Random(seed)
        self.step = MINUTE * (1 if seed % 50 == 1 else 5 if seed % 5 == 0 else 10)
        self.is_calm = seed % 3 == 0
        self.fleet = Fleet(random.Random(f"{seed} fleet"), self.step)
        self.database = InlineDatabase()
        self.destinations = [Chat(self), Hook(self), *[Mail(self)] * (seed % 2)]
        self.downtimes = []
        self.promises = Promises(self)
        self.skew = self.boot = 0
        self.policy, self.ignored = {}, None
        self.tasks = []

    def now(self):
        time = self.loop.time()
        return Moment(START + time + self.skew, time, f"boot {self.boot}")

    def run(self):
        """Returns the counts of what happened, or raises `Broken` with the seed and the last of the timeline."""
        structlog.configure(
            processors=[_no_crash], wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR)
        )
        with asyncio.Runner(loop_factory=VirtualLoop) as runner, mock.patch.object(clock, "now", self.now):
            self.loop = runner.get_loop()
            try:
                runner.run(self._play())
            except Broken:
                raise
            except Exception as error:
                raise Broken(f"seed {self.seed}: {traceback.format_exc()}") from error
            finally:
                runner.run(self._stop())
        return self.promises.counts

    async def _play(self):
        await self._start()
        for number in range(int(self.days * DAY / self.step)):
            if (time := number * self.step) < self.loop.time():
                self._advance(time)  # The daemon is down.
                continue
            await anyio.sleep_until(time)
            self._advance(time)
            await self._meddle(time)
            sweep = await self._sweep(time, number)
            crashes = not self.is_calm and self._chance(3)
            if not crashes or self.rng.random() < 0.7:
                await self.driver.store.writes.commit()
                self.promises.check_sweep(time, *sweep)
            if crashes:
                await self._crash()
        self.promises.check_replay()
        await self._wind_up()
        self.promises.check_outbox()

    def _chance(self, per_day):
        return self.rng.random() < per_day * self.step / DAY

    def _advance(self, time):
        for site in self.fleet.sites:
            site.advance(time, START + time + self.skew)

    async def _meddle(self, time):
        rng, note = self.rng, self.promises.note
        for destination in self.destinations:
            if self._chance(0.7):
                destination.go_down(time, length(rng))
                note(f"{destination.name} is down", disturbs=False)
        if self._chance(0.5):
            # A clock that is set back by whole sweeps would give two episodes the very same start.
            steps = (
                (HOUR, 5 * HOUR) if self.is_calm else (-3 * HOUR - rng.random(), -90 - rng.random(), 90, DAY)
            )
            self.skew += (seconds := rng.choice(steps))
            note(f"the clock is stepped by {seconds:.0f} s")
        if self.is_calm:
            return
        if self._chance(1.5):
            self._change_config()
        if self._chance(1.5):
            run, seconds = rng.choice(self.fleet.running), length(rng)
            tracked = (each.listed for each in self.driver.engine.workloads.values())
            lineages = [each.lineage for each in tracked if each.name == run.name]
            await self.driver.store.snoozes.snooze(lineages, seconds, "ada", self.now().epoch)
            note(f"{run.name} is snoozed")

    def _change_config(self):
        rng, cluster = self.rng, self.fleet.sites[1]
        if (change := rng.choice(("rename", "rename", "ignore", "policy"))) == "rename":
            cluster.name = f"cluster-{rng.randrange(10**6)}"
        elif change == "ignore":
            self.ignored = None if self.ignored else rng.choice(("cloud-0", "cluster-0", "host-0"))
        else:
            self.policy = rng.choice(({}, {"advisory_after": 20 * MINUTE}, {"remind_after": HOUR}))
        self._configure()
        self.promises.note(f"reload: {change}")

    def rules(self):
        ignore = [Rule(Layer("rule", {"ignore": True}), {"name": self.ignored})] if self.ignored else []
        return Rulebook([Layer("policy", self.policy)], ignore)

    def _configure(self, sources=None):
        sources = [site.source for site in self.fleet.sites] if sources is None else sources
        settings = events.Configured(self.rules(), sources, self.step, self.step)
        self.driver.configure(settings, [each.table for each in self.destinations])

    async def _start(self):
        store, records, unreadable = await Store.load(self.database)
        assert not unreadable
        self.driver = driver = Driver(Engine(records), store)
        await driver.read_silences()
        self._configure()
        dispatchers = (
            Dispatcher(each.table, each, store.outbox, self.step, driver.engine.is_silenced)
            for each in self.destinations
        )
        self.tasks = [asyncio.create_task(dispatcher.run()) for dispatcher in dispatchers]

    async def _stop(self):
        for task in self.tasks:
            task.cancel()
        for result in await asyncio.gather(*self.tasks, return_exceptions=True):
            if not isinstance(result, asyncio.CancelledError):
                raise Broken(f"seed {self.seed}: {''.join(traceback.format_exception(result))}")

    async def _crash(self):
        """Kills the daemon, often in the middle of sending, and starts it again: perhaps after a reboot."""
        if self.promises.last_sweep == round(self.loop.time()):
            await anyio.sleep(self.rng.uniform(0, 5))
        await self._stop()
        seconds = self.rng.choice((1, 1, 1, 4 * MINUTE, 45 * MINUTE, 3 * HOUR))
        self.promises.note_crash(seconds)
        self.downtimes.append((self.loop.time(), self.loop.time() + seconds))
        await anyio.sleep(seconds)
        self.boot += self.rng.random() < 0.2
        await self._start()

    async def _sweep(self, time, number):
        """Does what the daemon's loops do in one interval. Returns the listings and samples."""
        driver, fleet = self.driver, self.fleet
        await driver.read_silences()
        listings, samples = {site: site.list(time) for site in fleet.sites}, {}
        for site, listing in listings.items():
            driver.take(events.Listed(site.source.key, listing))
        for key, each in list(driver.engine.workloads.items()):
            run = fleet.runs[each.listed.provider_id]
            gone = Sample(problem="there is no route to it.", interval=self.step)
            if sample := gone if run.end is not None else run.sample(time, self.step):
                samples[run] = sample
                driver.take(events.Sampled({key: sample}))
        driver.take(events.Tick())
        driver.store.metadata.set("swept", asdict(self.now()) | {"every": self.step})
        if number % 5 == 0:
            driver.store.history.flush()
        if time % HOUR == 0:
            driver.take(events.Pruned())
        return listings, samples

    async def _wind_up(self):
        """Every source leaves the config, which must end every episode, and every destination comes back."""
        await anyio.sleep(2 * HOUR)
        self.skew += DAY
        self._configure([])
        self.driver.take(events.Tick())
        await self.driver.store.writes.commit()
        for destination in self.destinations:
            destination.down_until = 0
        await anyio.sleep(10 * HOUR)  # Quiet hours end too.
        await self._stop()


def _no_crash(_logger, _method, event):
    if event.get("exc_info"):
        raise RuntimeError(f"the log has a crash: {event}")
    raise structlog.DropEvent
