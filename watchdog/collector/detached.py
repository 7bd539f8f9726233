"""After each listing of a lane with detached runs: reads what the engine wants to know of its runs and VMs."""

from collections.abc import Callable

import anyio

from watchdog import clock
from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.lanes import DetachedRunLane
from watchdog.policy.run_verdict import RunQuery

_PARALLEL = 8


async def follow_runs(
    source: str, lane: DetachedRunLane, engine: Engine, take: Callable[[events.Event], None]
) -> None:
    """Reads the runs, sizes and quotas that matter, and gives each to `take`, which hands it to `engine`."""
    limiter = anyio.Semaphore(_PARALLEL)

    async def read(run: RunQuery) -> None:
        async with limiter:
            take(events.RunRead(source, run, *await lane.read_run(run, clock.now().epoch)))

    take(events.RunsNamed(source, await lane.run_files(clock.now().epoch)))
    # The buckets are read after the listing, so a marker that was written just before its VM went is seen.
    async with anyio.create_task_group() as tasks:
        for run in engine.runs_to_read(source):
            tasks.start_soon(read, run)
    take(events.MachinesRead(source, await lane.with_sizes(engine.stopping_machines(source))))
    wasteful = engine.wasteful_machines(source)
    take(events.QuotasRead(source, *(await lane.quotas_held(wasteful) if wasteful else ([], True))))
