"""The config, the state folder and each lane, in that order."""

import tempfile
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from watchdog import clock
from watchdog.config.load import Config
from watchdog.daemon import sources as lanes
from watchdog.daemon.once import sample_once
from watchdog.doctor import telegram
from watchdog.doctor.findings import Findings
from watchdog.errors import WatchdogError
from watchdog.model import Sample, Workload
from watchdog.policy.judge import glance
from watchdog.policy.phase import is_cpu_only
from watchdog.store.database import Database
from watchdog.store.liveness import is_running
from watchdog.store.pins import StoredPins
from watchdog.text import count, when
from watchdog.transport.pool import Pool

# Enough to show whether a lane can be reached, and few enough not to lock an account if it cannot.
TRIED_PER_LANE = 2


async def examine(config: Config, findings: Findings, send_test: bool) -> None:
    findings.ok("config", str(config.path))
    for warning in config.rules.warnings:
        findings.note("config", warning)
    async with AsyncExitStack() as stack:
        pool = Pool(StoredPins(await _open_state(config.settings.state_dir, findings, stack)), 0)
        stack.callback(pool.close)
        for step, make in lanes.makers(config, pool, stack):
            try:
                await _check_lane(step, await make(), config, pool, findings)
            except WatchdogError as error:
                findings.fail(step, str(error))
    await telegram.check(config, findings, send_test)


async def _open_state(folder: Path, findings: Findings, stack: AsyncExitStack) -> Database:
    try:
        database = await stack.enter_async_context(aclosing(await Database.open(folder)))
        await database.write([("DELETE FROM facts WHERE name = ''", ())])
    except WatchdogError as error:
        findings.fail("state", str(error))
        spare = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return await stack.enter_async_context(aclosing(await Database.open(spare)))
    findings.ok(
        "state", f"{folder} is writable" + when(is_running(folder), ", and a daemon is running on it")
    )
    return database


async def _check_lane(
    step: str, source: lanes.Source, config: Config, pool: Pool, findings: Findings
) -> None:
    snapshot = await source.discover()
    for why in dict.fromkeys(snapshot.unseen.values()):
        findings.fail(step, why)
    running = [workload for workload in snapshot.workloads if workload.stage == "running"]
    if snapshot.workloads or not snapshot.unseen:
        findings.ok(step, f"listed {count(len(snapshot.workloads), 'GPU workload')}")
    if not running and not snapshot.unseen:
        findings.note(step, "nothing is running, so SSH and nvidia-smi could not be tried.")
    for remark in snapshot.remarks:
        findings.note(step, remark)
    tried = running[:TRIED_PER_LANE]
    samples = await sample_once(pool, tried, snapshot.samples, [source])
    for workload in tried:
        _check_workload(
            f"{step}, {workload.name}", workload, samples.get(workload.id, Sample()), config, findings
        )
    if len(running) > len(tried):
        findings.note(
            step, f"{len(running) - len(tried)} more were not tried; `gpu-watchdog scan` tries all."
        )


def _check_workload(
    step: str, workload: Workload, sample: Sample, config: Config, findings: Findings
) -> None:
    limits = config.rules.limits_for(workload)
    state = glance(workload, sample, limits, clock.now())
    if state.last_usable is None or state.status == "fault":
        (findings.note if state.status == "starting" or workload.barrier else findings.fail)(
            step, state.reason
        )
        return
    findings.ok(step, f"its GPUs can be read: {state.reason}")
    if phase := state.phase.name:
        kind = "CPU-only" if is_cpu_only(phase, limits.gpu_phases) else "not CPU-only"
        findings.ok(step, f"phase {phase} ({kind})")
        return
    mend = (
        f"Print [phase=NAME] to {workload.phase_log}" if workload.phase_log else "Set phase_log to read one"
    )
    if workload.stated_phase is not None:
        mend += ", or write the guest attribute"
    findings.note(step, f"no phase, so a loud alert waits for backstop_after. {mend}.")
