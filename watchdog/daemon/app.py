"""Starts the daemon's loops, keeps them running, and obeys signals."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from http import HTTPStatus
from importlib.metadata import version

import anyio
import structlog

from watchdog import clock
from watchdog.config.load import Config, load
from watchdog.console.charts import Charts
from watchdog.console.listener import Listener
from watchdog.daemon import open_files, state_alerts, systemd, web
from watchdog.daemon.blind_spots import BlindSpots
from watchdog.daemon.digest import send_digests
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.health import Health
from watchdog.daemon.setup import Setup
from watchdog.daemon.watch import Core, Watch
from watchdog.errors import ConfigError, WatchdogError
from watchdog.model import Alert
from watchdog.notify.chats import Chats
from watchdog.notify.pace import Pace
from watchdog.notify.sender import Sender
from watchdog.notify.wording import headline
from watchdog.probe.sampler import Sampler
from watchdog.store.history import History
from watchdog.store.ledger import Ledger
from watchdog.store.liveness import daemon_lock
from watchdog.store.outbox import Outbox
from watchdog.store.pins import StoredPins
from watchdog.store.records import Records
from watchdog.store.rescue import open_come_what_may
from watchdog.transport.pool import Pool

log = structlog.get_logger()

# With the last commit after it, this keeps an exit within five seconds.
LAST_SEND_SECONDS = 2.5
RESTART_SECONDS = 5
PRUNE_SECONDS = 3600

Loop = Callable[[], Awaitable[None]]
Signals = AsyncIterator[signal.Signals]


async def serve(config: Config) -> None:
    """Runs until SIGTERM or SIGINT. SIGHUP reloads the config."""
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
        daemon_lock(config.settings.state_dir),
    ):
        open_files.raise_limit()
        database, set_aside = await open_come_what_may(config.settings.state_dir)
        async with aclosing(database):
            ledger = Ledger(database)
            await Daemon(config, ledger, await Outbox.load(ledger)).run(signals, set_aside)


class Daemon:
    def __init__(self, config: Config, ledger: Ledger, outbox: Outbox) -> None:
        self._config = config
        self._ledger = ledger
        self._outbox = outbox
        self._pace = Pace()
        self._saving = state_alerts.Saving(ledger, self._raise)
        self._history = History(ledger)
        self._fleet = Fleet(Records(ledger), self._history, self._raise)
        self._pool = Pool(StoredPins(ledger.database), config.settings.sample_every)
        blind_spots, sampler = BlindSpots(ledger, self._fleet, self._raise), Sampler(self._pool, 0)
        self._core = Core(ledger, self._history, self._fleet, blind_spots, self._pool, sampler, self._raise)

    async def run(self, signals: Signals, set_aside: str | None) -> None:
        if set_aside:
            self._raise(state_alerts.set_aside(set_aside))
        await self._fleet.load()
        await self._core.blind_spots.load()
        await self._core.read_snoozes()
        setup: Setup | None = await Setup.open(self._config, self._pool)
        try:
            while setup:
                successor = await self._run_under(setup, signals)
                await setup.close(successor)
                setup = successor
        finally:
            self._pool.close()
            self._history.flush()
            await self._ledger.commit()
        log.info("ended", alerts_waiting=len(self._outbox.pending))

    async def _run_under(self, setup: Setup, signals: Signals) -> Setup | None:
        config = self._config = setup.config
        self._pool.try_afresh(config.settings.sample_every)
        self._fleet.configure(config.rules, {source.key for source in setup.sources}, clock.now())
        self._ledger.patience = min(config.settings.sample_every / 2, 1.0)
        self._history.keeps_samples = bool(config.settings.keep_samples)
        watch = Watch(config, setup.sources, self._core)
        sender, telegram_loops = await self._telegram(setup, watch)
        health = Health(watch, self._fleet, self._outbox, sender, self._ledger)
        loops: list[Loop] = [self._ledger.run, watch.sample, health.report, self._prune]
        loops.append(partial(self._saving.watch, config.settings.sample_every))
        loops += (partial(watch.discover, source) for source in setup.sources)
        loops += telegram_loops
        if url := config.settings.heartbeat_url:
            loops.append(partial(health.beat, url))
        if setup.web:
            setup.web.pages = self._pages(watch, health)
        async with anyio.create_task_group() as tasks:
            for loop in loops:
                tasks.start_soon(_supervise, loop)
            _announce(setup)
            successor = await self._await_orders(setup, signals)
            if sender:
                await sender.finish(LAST_SEND_SECONDS)
            tasks.cancel_scope.cancel()
        return successor

    async def _telegram(self, setup: Setup, watch: Watch) -> tuple[Sender | None, list[Loop]]:
        config, table = setup.config, setup.config.settings.telegram
        if not table or not setup.telegram:
            return None, []
        chats = Chats(setup.telegram, self._pace, self._ledger)
        await chats.load()
        charts = Charts(chats, config.settings.state_dir, table.zone)
        sender = Sender(self._outbox, chats, config, charts.follow, self._fleet.is_silenced)
        loops: list[Loop] = [sender.run, partial(charts.run, sender.is_busy)]
        if table.commands:
            loops.append(Listener(config, chats, charts, self._outbox, self._ledger).run)
        if table.digest:
            loops.append(partial(send_digests, config, self._core, watch, self._raise))
        return sender, loops

    async def _await_orders(self, setup: Setup, signals: Signals) -> Setup | None:
        """Returns the next set-up after a good reload, or `None` to end."""
        while await anext(signals) == signal.SIGHUP:
            try:
                read = partial(load, setup.config.path, lanes=True, telegram=True)
                successor = await Setup.open(await anyio.to_thread.run_sync(read), self._pool, setup)
            except (ConfigError, WatchdogError) as error:
                log.error("reload refused; the old config runs on", error=" ".join(str(error).splitlines()))
            else:
                log.info("reloaded")
                return successor
        systemd.notify("STOPPING=1")
        return None

    def _pages(self, watch: Watch, health: Health) -> dict[str, Callable[[], web.Page]]:
        from watchdog.daemon.metrics import CONTENT_TYPE, Metrics

        def healthz() -> web.Page:
            problems = health.problems()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
            return status, web.TEXT, ("\n".join(problems or ["ok"]) + "\n").encode()

        metrics = Metrics(self._fleet, watch, self._outbox, health)
        return {"/healthz": healthz, "/metrics": lambda: (HTTPStatus.OK, CONTENT_TYPE, metrics.page())}

    def _raise(self, alert: Alert) -> None:
        limits = self._config.rules.limits_for(alert.workload)
        self._outbox.add(
            alert,
            limits.chat_id,
            headline(alert),
            deliver=bool(self._config.settings.telegram),
            topic=limits.message_thread_id,
        )

    async def _prune(self) -> None:
        while True:
            settings, now = self._config.settings, clock.now()
            self._history.prune(now, settings.keep_samples, settings.keep_totals)
            self._outbox.prune(now.epoch)
            await anyio.sleep(min(PRUNE_SECONDS, settings.keep_samples / 4 or PRUNE_SECONDS))
            self._fleet.prune(clock.now())


def _announce(setup: Setup) -> None:
    config, lanes = setup.config, " ".join(source.key for source in setup.sources)
    log.info(
        "watching", version=version("gpu-idle-watchdog"), lanes=lanes, state=str(config.settings.state_dir)
    )
    if config.settings.telegram is None:
        log.warning("alerts go to this log alone", mend="Add a [telegram] table to get them on a phone.")
    for warning in config.rules.warnings:
        log.warning("threshold raised", detail=warning)
    systemd.notify("READY=1")


async def _supervise(loop: Loop) -> None:
    while True:
        try:
            await loop()
        except Exception:
            log.exception("a loop crashed and will start again")
        await anyio.sleep(RESTART_SECONDS)
