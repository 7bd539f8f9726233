"""One discovery and one sweep, with nothing sent and no clock kept."""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import anyio

from watchdog import clock
from watchdog.config.load import Config
from watchdog.config.schema import LANES, LaneTable
from watchdog.daemon import open_files, view
from watchdog.daemon import sources as lanes
from watchdog.daemon.view import View
from watchdog.model import Sample, Snapshot, Workload
from watchdog.policy.judge import glance
from watchdog.policy.limits import priced
from watchdog.policy.ownership import Owners
from watchdog.probe.sampler import Sampler
from watchdog.store.database import Database
from watchdog.store.liveness import is_running
from watchdog.store.peek import Peek
from watchdog.store.pins import StoredPins
from watchdog.transport.pool import Pool


async def sample_once(
    pool: Pool, workloads: Iterable[Workload], listed: dict[str, Sample], sources: Iterable[lanes.Source]
) -> dict[str, Sample]:
    """`listed` has the samples that came with the listings."""
    samples = dict(listed)
    await Sampler(pool, 0, lanes.scrapers_of(sources)).sweep(
        workloads, lambda workload, sample: samples.update({workload.id: sample})
    )
    return samples


async def scan(config: Config) -> tuple[list[View], list[View]]:
    """The lanes and the workloads. Host keys are pinned where the daemon pins them."""
    open_files.raise_limit()
    snapshots: dict[str, Snapshot] = {}

    async def discover(source: lanes.Source) -> None:
        snapshots[source.key] = await source.discover()

    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(aclosing(await Database.open(config.settings.state_dir)))
        pool = Pool(StoredPins(database), config.settings.sample_every)
        stack.callback(pool.close)
        sources = await lanes.build(config, pool, stack)
        async with anyio.create_task_group() as tasks:
            for source in sources:
                tasks.start_soon(discover, source)
        workloads = {each.id: each for snapshot in snapshots.values() for each in snapshot.workloads}
        listed = {key: sample for snapshot in snapshots.values() for key, sample in snapshot.samples.items()}
        samples = await sample_once(pool, workloads.values(), listed, sources)
    return [view.of_lane(s.lane, s.name, snapshots[s.key]) for s in sources], _rows(
        config, workloads, samples
    )


def _rows(config: Config, workloads: dict[str, Workload], samples: dict[str, Sample]) -> list[View]:
    owners, rows = Owners(), []
    limits = {key: config.rules.limits_for(workload) for key, workload in workloads.items()}
    for key, workload in workloads.items():
        owners.claim(
            priced(workload, limits[key]), [gpu.uuid for gpu in samples.setdefault(key, Sample()).gpus]
        )
    for key in workloads:
        workload, taken = owners.split(key)
        state = glance(workload, samples[key], limits[key], clock.now(), taken)
        rows.append(view.of_workload(workload, state, limits[key], timed=False))
    return rows


def only(config: Config, tables: Sequence[LaneTable]) -> Config:
    lanes = {lane: tuple(table for table in tables if table.lane == lane) for lane in LANES}
    return replace(config, settings=config.settings.model_copy(update=lanes))


async def current_states(config: Config, *tables: LaneTable) -> dict[str, str]:
    """The state of each workload, by id: the running daemon's, which has watched them, else one sample's."""
    folder = config.settings.state_dir
    if is_running(folder):
        with Peek(folder) as peek:
            rows = peek.views()
    else:
        _, rows = await scan(only(config, tables))
    return {row["id"]: row["state"] for row in rows}
