"""One discovery and one sweep, with nothing sent and no clock kept."""

from contextlib import AsyncExitStack, aclosing

import anyio

from watchdog import clock
from watchdog.config.load import Config
from watchdog.daemon import sources as lanes
from watchdog.daemon import view
from watchdog.daemon.view import View
from watchdog.model import Sample, Snapshot, Workload
from watchdog.policy.judge import State, judge
from watchdog.policy.limits import priced
from watchdog.probe.sampler import Sampler
from watchdog.store.database import Database
from watchdog.store.pins import StoredPins
from watchdog.transport.pool import Pool


async def scan(config: Config) -> tuple[list[View], list[View]]:
    """The lanes and the workloads. Host keys are pinned where the daemon pins them."""
    snapshots: dict[str, Snapshot] = {}
    rows: list[View] = []

    async def discover(source: lanes.Source) -> None:
        snapshots[source.key] = await source.discover()

    def on_sample(workload: Workload, sample: Sample) -> None:
        limits = config.rules.limits_for(workload)
        workload = priced(workload, limits)
        state, _ = judge(State(), workload, sample, limits, clock.now())
        rows.append(view.of_workload(workload, state, limits, timed=False))

    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(aclosing(await Database.open(config.settings.state_dir)))
        pool = Pool(StoredPins(database), config.settings.sample_every)
        stack.callback(pool.close)
        sources = await lanes.build(config, pool, stack)
        async with anyio.create_task_group() as tasks:
            for source in sources:
                tasks.start_soon(discover, source)
        workloads = {each.id: each for snapshot in snapshots.values() for each in snapshot.workloads}
        await Sampler(pool, config.settings.sample_every).sweep(workloads.values(), on_sample)
    return [view.of_lane(source.lane, source.name, snapshots[source.key]) for source in sources], rows
