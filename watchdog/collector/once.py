"""One listing and one sweep, judged by an engine of their own. Nothing is sent, and no clock is kept."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace

import anyio

from watchdog import clock
from watchdog.collector import open_files
from watchdog.collector.cluster_nodes import without_cluster_nodes
from watchdog.collector.sources import Lister, configured, open_sources, scrapers_of
from watchdog.config.load import Config
from watchdog.config.schema import LaneTable
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.lanes.spec import LaneContext
from watchdog.model import Listing, Sample, Workload
from watchdog.probe.sampler import Sampler
from watchdog.store.database import Database
from watchdog.store.liveness import is_running
from watchdog.store.pins import StoredPins
from watchdog.store.reader import StateReader
from watchdog.transport.pool import Pool
from watchdog.wording.status import Row, source_row, workload_row


@asynccontextmanager
async def lane_context(config: Config, first_wait: float = 0) -> AsyncIterator[LaneContext]:
    """Gives a command what it needs to open lanes. Host keys are pinned where the daemon pins them."""
    async with (
        aclosing(await Database.open(config.settings.state_dir)) as database,
        AsyncExitStack() as stack,
    ):
        pool = Pool(StoredPins(database), first_wait)
        stack.callback(pool.close)
        yield LaneContext(config, pool, stack)


async def look(context: LaneContext, listers: Sequence[Lister], listings: Mapping[str, Listing]) -> Engine:
    """Samples what is in the listings, and returns the engine that has judged it."""
    engine, samples = Engine(one_look=True), dict[str, Sample]()
    engine.handle(configured(context.config, listers), clock.now())
    for lister in listers:
        listing = listings[lister.source.key]
        samples |= listing.samples
        engine.handle(events.Listed(lister.source.key, replace(listing, samples={})), clock.now())

    def keep(workload: Workload, sample: Sample) -> None:
        samples[workload.id] = sample

    await Sampler(context.pool, 0, scrapers_of(listers)).sweep(
        [e.listed for e in engine.workloads.values()], keep
    )
    engine.handle(events.Sampled({key: samples.get(key, Sample()) for key in engine.workloads}), clock.now())
    return engine


async def scan(config: Config) -> tuple[list[Row], list[Row]]:
    """Returns the rows of the sources and of the workloads."""
    open_files.raise_limit()
    listings: dict[str, Listing] = {}

    async def discover(lister: Lister) -> None:
        listings[lister.source.key] = await lister.discover()

    async with lane_context(config, config.settings.sample_every) as context:
        listers = open_sources(context)
        async with anyio.create_task_group() as tasks:
            for lister in listers:
                tasks.start_soon(discover, lister)
        for source in (each.source for each in listers):
            # A cluster may have been listed after the cloud that it runs on.
            listings[source.key] = without_cluster_nodes(listings[source.key], context.cluster_nodes)
        engine = await look(context, listers, listings)
    listed = [(each.source, listings[each.source.key]) for each in listers]
    sources = [source_row(source, listing) for source, listing in listed]
    return sources, [workload_row(each, timed=False) for each in engine.workloads.values()]


async def current_rows(config: Config, tables: Iterable[LaneTable]) -> dict[str, Row]:
    """Returns the row of each workload, by id: the running daemon's, which has watched them, else one sample's."""
    folder = config.settings.state_dir
    if is_running(folder):
        with StateReader(folder) as reader:
            rows = reader.workload_rows()
    else:
        _, rows = await scan(config.only(tables))
    return {row["id"]: row for row in rows}


async def current_states(config: Config, tables: Iterable[LaneTable]) -> dict[str, str]:
    return {key: row["state"] for key, row in (await current_rows(config, tables)).items()}
