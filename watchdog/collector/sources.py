"""Opens the configured lanes, and lists each without letting its failure spread."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import anyio
import structlog

from watchdog.collector.cluster_nodes import without_cluster_nodes
from watchdog.config.load import Config
from watchdog.config.schema import LaneTable
from watchdog.config.secrets import PROMETHEUS_TOKEN
from watchdog.engine.events import Configured
from watchdog.errors import WatchdogError
from watchdog.lanes import ClusterLane, Lane, LoginLane
from watchdog.lanes.registry import lane_specs
from watchdog.lanes.spec import LaneContext
from watchdog.model import EVERYTHING, Endpoint, Listing, Source
from watchdog.probe.prometheus import Prometheus
from watchdog.text import span
from watchdog.transport.http import BearerToken, Reader
from watchdog.transport.stream import Unreachable

log = structlog.get_logger()

# Each request has a limit of its own. This one is for a listing of very many.
LISTING_SECONDS = 10 * 60


@dataclass(frozen=True)
class Lister:
    """A source that has been opened."""

    source: Source
    lane: Lane
    scrapers: Mapping[str, Prometheus]
    """The servers that its workloads may be sampled through, by key."""
    cluster_nodes: dict[str, frozenset[str]]
    """Shared with the other sources, as in `LaneContext`."""

    @property
    def login(self) -> Endpoint | None:
        """A connection that it needs kept, whether or not anything runs."""
        return self.lane.login if isinstance(self.lane, LoginLane) else None

    async def discover(self, *, with_queue: bool = False) -> Listing:
        """Never raises: a failure is a listing in which nothing could be seen."""
        listing = await self._list(with_queue)
        if listing.cluster:
            title = f"{self.source.lane_title} {self.source.name}"
            self.cluster_nodes[title] = frozenset(node.name for node in listing.cluster.nodes)
        return without_cluster_nodes(listing, self.cluster_nodes)

    async def _list(self, with_queue: bool) -> Listing:
        try:
            with anyio.move_on_after(LISTING_SECONDS):
                if with_queue and isinstance(self.lane, ClusterLane):
                    return await self.lane.discover_with_queue()
                return await self.lane.discover()
            why = f"the listing took over {span(LISTING_SECONDS)}."
        except WatchdogError as error:
            barrier = error.barrier if isinstance(error, Unreachable) else None
            return Listing(errors={EVERYTHING: str(error)}, barrier=barrier)
        except Exception as error:
            log.exception("listing crashed", lane=self.source.lane, name=self.source.name)
            why = f"the listing crashed ({type(error).__name__}); the log has the details."
        return Listing(errors={EVERYTHING: why})


def tables_by_source(config: Config) -> dict[tuple[str, str], list[LaneTable]]:
    """Returns the tables that make each source, by its lane and name. Most sources have one."""
    specs, sources = lane_specs(), dict[tuple[str, str], list[LaneTable]]()
    for table in config.lanes:
        sources.setdefault((table.section, specs[table.section].listed_as or table.title), []).append(table)
    return sources


def open_source(name: str, tables: list[LaneTable], context: LaneContext) -> Lister:
    """Opens the lane and the Prometheus clients for one entry of `tables_by_source`."""
    first, scrapers = tables[0], {}
    for table in tables:
        options, key = context.config.prometheus_for(table), context.config.prometheus_key(table)
        if options and key and key not in scrapers:
            token = PROMETHEUS_TOKEN.read(options.token_file) if options.token_file else None
            reader = context.closing(
                Reader(options.url, BearerToken(token, options.tenant), Prometheus.ALLOWED)
            )
            scrapers[key] = Prometheus(reader, options.selector or "")
    spec = lane_specs()[first.section]
    lane, from_config = spec.open(first, context), bool(spec.listed_as)
    blind_after = None if from_config else first.blind_after
    source = Source(first.section, name, spec.title, blind_after, isinstance(lane, LoginLane), from_config)
    return Lister(source, lane, scrapers, context.cluster_nodes)


def open_sources(context: LaneContext) -> list[Lister]:
    return [
        open_source(name, tables, context) for (_, name), tables in tables_by_source(context.config).items()
    ]


def scrapers_of(listers: Iterable[Lister]) -> dict[str, Prometheus]:
    return {key: scraper for lister in listers for key, scraper in lister.scrapers.items()}


def configured(config: Config, listers: Iterable[Lister]) -> Configured:
    """Returns the event that tells an engine of a config."""
    settings = config.settings
    return Configured(
        config.rules, [each.source for each in listers], settings.sample_every, settings.discover_every
    )
