"""What one configuration opens. A reload opens the new one whole before it lets go of the old."""

from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import Self

from watchdog.config.load import Config
from watchdog.config.secrets import TELEGRAM_TOKEN
from watchdog.daemon import sources as lanes
from watchdog.daemon.web import Web
from watchdog.errors import WatchdogError
from watchdog.notify.telegram import Telegram
from watchdog.transport.pool import Pool


@dataclass
class Setup:
    config: Config
    sources: list[lanes.Source]
    telegram: Telegram | None
    web: Web | None
    clients: AsyncExitStack

    @classmethod
    async def open(cls, config: Config, pool: Pool, old: "Setup | None" = None) -> Self:
        settings = config.settings
        if old and settings.state_dir != old.config.settings.state_dir:
            raise WatchdogError("state_dir cannot change in a reload. Restart the daemon for that.")
        async with AsyncExitStack() as clients:
            sources = await lanes.build(config, pool, clients)
            telegram = None
            if table := settings.telegram:
                telegram = Telegram(table.api_url, TELEGRAM_TOKEN.read(table.token_file))
                await clients.enter_async_context(aclosing(telegram))
            web = old.web if old and old.web and old.web.address == settings.listen else None
            if settings.listen and not web:
                web = await Web.open(settings.listen)
            return cls(config, sources, telegram, web, clients.pop_all())

    async def close(self, successor: "Setup | None") -> None:
        if self.web and not (successor and successor.web is self.web):
            self.web.close()
        await self.clients.aclose()
