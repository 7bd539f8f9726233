"""Starts the daemon's loops, keeps them running, and obeys signals."""

import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from http import HTTPStatus
from importlib.metadata import version

import anyio
import structlog

from watchdog import clock
from watchdog.collector import open_files
from watchdog.collector.sources import configured
from watchdog.config.load import Config
from watchdog.config.schema import AudienceTable, Settings
from watchdog.daemon import systemd, web
from watchdog.daemon.digest import send_digests
from watchdog.daemon.driver import Driver
from watchdog.daemon.garbage import GarbageCollector
from watchdog.daemon.health import Health
from watchdog.daemon.setup import Setup
from watchdog.daemon.signals import Signals
from watchdog.daemon.start_up import open_state
from watchdog.daemon.watch import Watch
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.errors import ConfigError, WatchdogError
from watchdog.model.facts import ReloadRefused
from watchdog.notify.destination import Interactive
from watchdog.notify.dispatcher import Dispatcher
from watchdog.notify.owners import UnreachableOwners
from watchdog.plugins import destination_advice, load_config
from watchdog.probe.sampler import Sampler
from watchdog.store.liveness import daemon_lock
from watchdog.store.pins import StoredPins
from watchdog.store.pruning import prune
from watchdog.store.recovery import check_history
from watchdog.store.store import Store
from watchdog.transport.pool import Pool
from watchdog.wording.policy import early_escalation

log = structlog.get_logger()

# With the last commit after it, this keeps an exit within five seconds.
LAST_SEND_SECONDS = 2.5
RESTART_SECONDS = 5
PRUNE_SECONDS = 3600
STORE_CHECK_SECONDS = 15
REPAIR_CHECK_SECONDS = 2

Loop = Callable[[], Awaitable[None]]


async def serve(config: Config) -> None:
    """Runs until SIGTERM or SIGINT. SIGHUP reloads the config."""
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as received,
        ExitStack() as locks,
    ):
        locks.enter_context(daemon_lock(config.settings.state_dir))
        open_files.raise_limit()
        signals = Signals(received)
        if not (database := await open_state(config.settings.state_dir, signals)):
            return
        async with aclosing(database):
            store, records, unreadable = await Store.load(database)
            daemon = Daemon(Driver(Engine(records), store), config, signals, locks)
            await daemon.run(config, [events.Announced(unreadable)] if unreadable else [])


class Daemon:
    """Holds what outlasts a reload: the engine, the store and the SSH connections."""

    def __init__(self, driver: Driver, config: Config, signals: Signals, locks: ExitStack) -> None:
        self._signals = signals
        self._locks = locks
        self._driver = driver
        self._store = driver.store
        self._pool = Pool(StoredPins(driver.store.writes.database), config.settings.sample_every)
        self._sampler = Sampler(self._pool, 0)
        self._history_checked = False
        self._garbage = GarbageCollector(driver.engine.workloads)

    async def run(self, config: Config, news: Sequence[events.Event]) -> None:
        """`news` is what happened while the state was opened."""
        await self._driver.read_silences()  # Before anything that is waiting can ring.
        setup: Setup | None = await Setup.open(config, self._pool, self._store)
        try:
            while setup:
                self._apply(setup, news)
                successor, news = await self._run_under(setup), ()
                await setup.close(successor)
                setup = successor
        finally:
            self._pool.close()
            self._store.history.flush()
            await self._store.writes.commit()
            await self._driver.read_silences()
            if self._driver.take_repairs():
                await self._store.writes.commit()
        log.info("ended", alerts_waiting=self._store.outbox.undelivered())

    def _apply(self, setup: Setup, news: Sequence[events.Event]) -> None:
        config, settings = setup.config, setup.config.settings
        self._pool.reset_backoff(settings.sample_every)
        self._store.writes.max_delay = min(settings.sample_every / 2, 1.0)
        self._store.history.keeps_samples = bool(settings.keep_samples)
        self._driver.configure(configured(config, setup.listers), config.destinations, config.people)
        self._store.metadata.set("reload refused", None)
        self._driver.take_repairs()
        for event in news:
            self._driver.take(event)

    async def _run_under(self, setup: Setup) -> Setup | None:
        settings, driver, store = setup.config.settings, self._driver, self._store
        watch = Watch(setup.config, setup.listers, driver, self._pool, self._sampler)
        unreachable = UnreachableOwners(store.metadata, driver.announce)
        dispatchers = [
            Dispatcher(
                table,
                destination,
                store.outbox,
                settings.sample_every,
                driver.engine.is_silenced,
                unreachable,
            )
            for table, destination in setup.destinations
        ]
        health = Health(watch, store, dispatchers)
        loops: list[Loop] = [store.writes.run, watch.sample, health.report, self._garbage.run]
        loops += (partial(each, settings) for each in (self._prune, self._check_store, self._follow_repairs))
        loops += (partial(watch.discover, lister) for lister in setup.listers)
        loops += (dispatcher.run for dispatcher in dispatchers)
        for table, destination in setup.destinations:
            loops += destination.loops() if isinstance(destination, Interactive) else ()
            if isinstance(table, AudienceTable) and table.digest:
                loops.append(partial(send_digests, table, driver, watch))
        loops.append(partial(self._check_history, watch))
        if settings.heartbeat_url:
            loops.append(partial(health.beat, settings.heartbeat_url))
        if setup.web:
            setup.web.pages = dict(self._pages(watch, health))
        if setup.web and settings.page:
            from watchdog.daemon.live_page import LivePage

            page = LivePage(settings.state_dir, store.outbox)
            setup.web.pages["/"] = page.get
            loops.append(partial(page.keep_ready, watch.swept))
        async with anyio.create_task_group() as tasks:
            for loop in loops:
                tasks.start_soon(_supervise, loop)
            _announce(setup)
            successor = await self._signals.unless_ending(partial(self._reload, setup, watch))
            if not successor:
                systemd.notify("STOPPING=1")
            async with anyio.create_task_group() as finishing:
                for dispatcher in dispatchers:
                    finishing.start_soon(dispatcher.finish, LAST_SEND_SECONDS)
            tasks.cancel_scope.cancel()
        return successor

    async def _reload(self, setup: Setup, watch: Watch) -> Setup:
        """Returns the next set-up, once a reload has been asked for and its config is good."""
        read = partial(load_config, setup.config.path, lanes=True, destinations=True)
        while True:
            await self._signals.next_reload(watch.first_round)
            try:
                config = await anyio.to_thread.run_sync(read, abandon_on_cancel=True)
                successor = await Setup.open(config, self._pool, self._store, setup)
            except (ConfigError, WatchdogError) as error:
                self._refuse_reload(str(error))
            else:
                log.info("reloaded")
                return successor

    def _refuse_reload(self, error: str) -> None:
        line, metadata = " ".join(error.splitlines()), self._store.metadata
        log.error("reload refused; the old config runs on", error=line)
        if metadata.get("reload refused", dict[str, object]()).get("error") != line:
            self._driver.take(events.Announced(ReloadRefused(error)))
        metadata.set("reload refused", {"time": int(clock.now().epoch), "error": line})

    def _pages(self, watch: Watch, health: Health) -> dict[str, Callable[[], web.Page]]:
        from watchdog.daemon.metrics import CONTENT_TYPE, Metrics

        def healthz() -> web.Page:
            problems = health.problems()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
            return status, web.TEXT, ("\n".join(problems or ["ok"]) + "\n").encode()

        metrics = Metrics(self._driver, watch, health)
        return {"/healthz": healthz, "/metrics": lambda: (HTTPStatus.OK, CONTENT_TYPE, metrics.page())}

    async def _check_store(self, settings: Settings) -> None:
        interval = min(settings.sample_every, STORE_CHECK_SECONDS)
        while True:
            self._driver.take(events.StoreChecked(self._store.writes.error, interval))
            await anyio.sleep(interval)

    async def _follow_repairs(self, settings: Settings) -> None:
        while True:
            await anyio.sleep(min(settings.sample_every, REPAIR_CHECK_SECONDS))
            with suppress(WatchdogError):
                await self._store.writes.database.run(lambda _: None)  # Any use looks at its files.
            if self._driver.take_repairs():
                self._locks.close()  # Its folder may be a new one too.
                self._locks.enter_context(daemon_lock(settings.state_dir))

    async def _check_history(self, watch: Watch) -> None:
        await watch.swept.wait()
        if not self._history_checked:
            self._history_checked = True
            await check_history(self._store.writes.database)
        await anyio.sleep_forever()

    async def _prune(self, settings: Settings) -> None:
        while True:
            now = clock.now()
            self._store.outbox.prune(now.epoch)
            with suppress(
                WatchdogError
            ):  # A disk that refuses this refuses the next commit too, which is reported.
                await prune(
                    self._store.writes.database, now.epoch, settings.keep_samples, settings.keep_totals
                )
            await anyio.sleep(min(PRUNE_SECONDS, settings.keep_samples / 4 or PRUNE_SECONDS))
            self._driver.take(events.Pruned())


def _announce(setup: Setup) -> None:
    config, lanes = setup.config, " ".join(lister.source.key for lister in setup.listers)
    log.info(
        "watching", version=version("gpu-idle-watchdog"), lanes=lanes, state=str(config.settings.state_dir)
    )
    if not config.destinations:
        log.warning("alerts go to this log alone", fix=f"{destination_advice()}.")
    for early in config.rules.early_escalations:
        log.warning("threshold raised", detail=early_escalation(early))
    systemd.notify("READY=1")


async def _supervise(loop: Loop) -> None:
    while True:
        try:
            await loop()
        except Exception:
            log.exception("a loop crashed and will start again")
        await anyio.sleep(RESTART_SECONDS)
