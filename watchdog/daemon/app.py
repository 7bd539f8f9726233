"""Starts the daemon's loops, keeps them running, and ends them on a signal."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from functools import partial
from importlib.metadata import version

import anyio
import structlog

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.secrets import TELEGRAM_TOKEN
from watchdog.daemon import sources as lanes
from watchdog.daemon.fleet import Fleet
from watchdog.daemon.watch import Watch
from watchdog.model import Alert
from watchdog.notify.sender import Sender
from watchdog.notify.telegram import Telegram
from watchdog.notify.wording import headline
from watchdog.policy.limits import Limits
from watchdog.store.database import Database, daemon_lock
from watchdog.store.ledger import Ledger
from watchdog.store.outbox import Outbox
from watchdog.store.pins import StoredPins
from watchdog.store.records import Records
from watchdog.transport.pool import Pool

log = structlog.get_logger()

# With the last commit after it, this keeps an exit within five seconds.
LAST_SEND_SECONDS = 2.5
RESTART_SECONDS = 5
PRUNE_SECONDS = 3600

Loop = Callable[[], Awaitable[None]]


async def serve(config: Config) -> None:
    """Runs until SIGTERM or SIGINT."""
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals,
        daemon_lock(config.settings.state_dir),
    ):
        async with aclosing(await Database.open(config.settings.state_dir)) as database:
            ledger = Ledger(database)
            daemon = Daemon(config, ledger, await Outbox.load(ledger))
            await daemon.run(partial(anext, signals))


class Daemon:
    def __init__(self, config: Config, ledger: Ledger, outbox: Outbox) -> None:
        self._config = config
        self._ledger = ledger
        self._outbox = outbox
        self._fleet = Fleet(Records(ledger), self._raise)
        self._pool = Pool(StoredPins(ledger.database), config.settings.sample_every)

    async def run(self, until: Callable[[], Awaitable[object]]) -> None:
        await self._fleet.load()
        try:
            await self._watch(until)
        finally:
            self._pool.close()
            await self._ledger.commit()
        log.info("ended", alerts_waiting=len(self._outbox.pending))

    async def _watch(self, until: Callable[[], Awaitable[object]]) -> None:
        config = self._config
        async with AsyncExitStack() as stack:
            sources = await lanes.build(config, self._pool, stack)
            sender = await self._sender(stack)
            self._fleet.configure(config.rules, {source.key for source in sources})
            watch = Watch(config, sources, self._fleet, self._pool, self._ledger)
            self._announce(sources)
            loops: list[Loop] = [
                self._ledger.run,
                watch.sample,
                self._prune,
                *(partial(watch.discover, s) for s in sources),
            ]
            async with anyio.create_task_group() as tasks:
                for loop in [*loops, sender.run] if sender else loops:
                    tasks.start_soon(_supervise, loop)
                await until()
                if sender:
                    await sender.finish(LAST_SEND_SECONDS)
                tasks.cancel_scope.cancel()

    async def _sender(self, stack: AsyncExitStack) -> Sender | None:
        table = self._config.settings.telegram
        if table is None:
            return None
        telegram = Telegram(table.api_url, TELEGRAM_TOKEN.read(table.token_file))
        await stack.enter_async_context(aclosing(telegram))
        return Sender(self._ledger, self._outbox, telegram, table.chat_id, self._config.rules.chats)

    def _announce(self, sources: list[lanes.Source]) -> None:
        config = self._config
        log.info(
            "watching",
            version=version("gpu-idle-watchdog"),
            lanes=" ".join(source.key for source in sources),
            state_dir=str(config.settings.state_dir),
        )
        if config.settings.telegram is None:
            log.warning("alerts go to this log alone", mend="Add a [telegram] table to get them on a phone.")
        for warning in config.rules.warnings:
            log.warning("threshold raised", detail=warning)

    def _raise(self, alert: Alert, limits: Limits) -> None:
        self._outbox.add(alert, limits.chat_id, headline(alert), deliver=bool(self._config.settings.telegram))

    async def _prune(self) -> None:
        while True:
            await anyio.sleep(PRUNE_SECONDS)
            self._fleet.prune(clock.now())
            self._outbox.prune(clock.now().epoch)


async def _supervise(loop: Loop) -> None:
    while True:
        try:
            await loop()
        except Exception:
            log.exception("a loop crashed and will start again")
        await anyio.sleep(RESTART_SECONDS)
