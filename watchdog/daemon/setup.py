"""What one configuration opens. A reload opens the new one whole before it lets go of the old."""

from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, Self

from watchdog.collector.sources import Lister, open_sources
from watchdog.config.load import Config
from watchdog.config.schema import DestinationTable
from watchdog.daemon.web import Web
from watchdog.destinations.registry import destination_specs
from watchdog.destinations.spec import DestinationContext
from watchdog.errors import WatchdogError
from watchdog.lanes.spec import LaneContext
from watchdog.notify.destination import Destination
from watchdog.store.store import Store
from watchdog.transport.pool import Pool


@dataclass
class Setup:
    """A config, with its sources, destinations and web server open."""

    config: Config
    listers: list[Lister]
    destinations: list[tuple[DestinationTable, Destination]]
    web: Web | None
    clients: AsyncExitStack
    kept: defaultdict[str, dict[str, Any]]
    """What each destination keeps across reloads, by its name."""

    @classmethod
    async def open(cls, config: Config, pool: Pool, store: Store, old: "Setup | None" = None) -> Self:
        settings, kept = config.settings, old.kept if old else defaultdict(dict)
        if old and settings.state_dir != old.config.settings.state_dir:
            raise WatchdogError("state_dir cannot change in a reload. Restart the daemon for that.")
        async with AsyncExitStack() as clients:
            listers, specs = open_sources(LaneContext(config, pool, clients)), destination_specs()
            destinations = [
                (
                    table,
                    specs[table.section].open(
                        table, DestinationContext(config, store, clients, kept[table.title])
                    ),
                )
                for table in config.destinations
            ]
            web = old.web if old and old.web and old.web.address == settings.listen else None
            if settings.listen and not web:
                web = await Web.open(settings.listen)
            return cls(config, listers, destinations, web, clients.pop_all(), kept)

    async def close(self, successor: "Setup | None") -> None:
        if self.web and not (successor and successor.web is self.web):
            self.web.close()
        await self.clients.aclose()
