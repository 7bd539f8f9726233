"""Checks the config, the state folder, each source and each destination, in that order."""

import tempfile
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path

from watchdog.collector.once import look
from watchdog.collector.sources import Lister, open_source, tables_by_source
from watchdog.config.filters import takes_all
from watchdog.config.load import Config
from watchdog.destinations.registry import destination_specs
from watchdog.errors import WatchdogError
from watchdog.findings import Findings
from watchdog.lanes.registry import lane_specs
from watchdog.lanes.spec import LaneContext
from watchdog.plugins import destination_advice
from watchdog.policy.phase import is_cpu_only
from watchdog.policy.state import Tracked
from watchdog.store.database import Database
from watchdog.store.liveness import is_running
from watchdog.store.pins import StoredPins
from watchdog.text import count, source_name, when
from watchdog.transport.pool import Pool
from watchdog.wording import reasons
from watchdog.wording.policy import early_escalation

# Enough to show whether a lane can be reached, and few enough not to lock an account if it cannot.
TRIED_PER_SOURCE = 2


async def examine(config: Config, findings: Findings, send_test: bool) -> None:
    findings.ok("config", str(config.path))
    for early in config.rules.early_escalations:
        findings.note("config", early_escalation(early))
    async with AsyncExitStack() as stack:
        pool = Pool(StoredPins(await _open_state(config.settings.state_dir, findings, stack)), 0)
        stack.callback(pool.close)
        await _check_sources(LaneContext(config, pool, stack), findings)
        await _check_ssh(pool, findings)
    for table in config.destinations:
        try:
            await destination_specs()[table.section].doctor(table, config, findings, send_test)
        except WatchdogError as error:
            findings.fail(table.title, str(error))
    if config.destinations and not any(map(takes_all, config.destinations)):
        findings.note(
            "destinations", "each has a filter. What passes none goes to the log alone, even a blind spot."
        )
    if not config.destinations:
        alone = f"alerts go to the log alone. {destination_advice()} and run this again."
        (findings.fail if send_test else findings.note)("destinations", alone)


async def _open_state(folder: Path, findings: Findings, stack: AsyncExitStack) -> Database:
    try:
        database = await stack.enter_async_context(aclosing(await Database.open(folder)))
        await database.write([("DELETE FROM pins WHERE identity = ''", ())])
    except WatchdogError as error:
        findings.fail("state", str(error))
        spare = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return await stack.enter_async_context(aclosing(await Database.open(spare)))
    findings.ok(
        "state", f"{folder} is writable" + when(is_running(folder), ", and a daemon is running on it")
    )
    return database


async def _check_ssh(pool: Pool, findings: Findings) -> None:
    try:
        why = await pool.why_no_ssh()
    except WatchdogError as error:
        findings.fail("ssh", str(error))
        return
    if why:
        findings.note(
            "ssh",
            f"{why}, so asyncssh reads the ssh config instead. It reads some lines differently, and ignores "
            "/etc/ssh/ssh_config, KnownHostsCommand and RevokedHostKeys. If you rely on those, install a "
            "current OpenSSH client, and run as a user that has a name.",
        )


async def _check_sources(context: LaneContext, findings: Findings) -> None:
    for (lane, name), tables in tables_by_source(context.config).items():
        spec = lane_specs()[lane]
        step = spec.listed_as or source_name(lane, name)
        try:
            await _check_source(step, lister := open_source(name, tables, context), context, findings)
            if spec.doctor:
                await spec.doctor(tables[0], lister.lane, findings)
        except WatchdogError as error:
            findings.fail(step, str(error))


async def _check_source(step: str, lister: Lister, context: LaneContext, findings: Findings) -> None:
    listing = await lister.discover()
    for why in dict.fromkeys(listing.errors.values()):
        findings.fail(step, why)
    running = [workload for workload in listing.workloads if workload.stage == "running"]
    if listing.workloads or not listing.errors:
        findings.ok(step, f"listed {count(len(listing.workloads), 'GPU workload')}")
    if not running and not listing.errors:
        findings.note(step, "nothing is running, so SSH and nvidia-smi could not be tried.")
    for remark in listing.remarks:
        findings.note(step, remark)
    tried = replace(listing, workloads=tuple(running[:TRIED_PER_SOURCE]))
    for each in (await look(context, [lister], {lister.source.key: tried})).workloads.values():
        _check_workload(f"{step}, {each.listed.name}", each, findings)
    if untried := len(running) - len(tried.workloads):
        findings.note(step, f"{untried} more were not tried; `gpu-watchdog scan` tries all.")


def _check_workload(step: str, each: Tracked, findings: Findings) -> None:
    state, access, reason = each.state, each.listed.access, reasons.say(each.state.reason)
    if state.last_usable is None or state.status == "fault":
        (findings.note if state.status == "starting" or access.barrier else findings.fail)(step, reason)
        return
    findings.ok(step, f"its GPUs can be read: {reason}")
    if phase := state.phase.name:
        kind = "CPU-only" if is_cpu_only(phase, each.thresholds.gpu_phases) else "not CPU-only"
        findings.ok(step, f"phase {phase} ({kind})")
        return
    fix = f"Print [phase=NAME] to {access.phase_log}" if access.phase_log else "Set phase_log to read one"
    if each.listed.stated_phase is not None:
        fix += ", or write the guest attribute"
    findings.note(step, f"no phase, so a loud alert waits for backstop_after. {fix}.")
