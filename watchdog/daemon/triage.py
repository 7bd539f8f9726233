"""One look at one detached run, with no daemon and nothing remembered."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import anyio

from watchdog.config.load import Config
from watchdog.config.schema import GcpTable
from watchdog.daemon.detached import locate
from watchdog.daemon.sources import Project, open_project
from watchdog.errors import WatchdogError
from watchdog.lanes.gcp.bucket import RunFile
from watchdog.model import EVERYTHING, Kind, Machine, Snapshot
from watchdog.policy import detached
from watchdog.policy.detached import Files, Finding, Presence
from watchdog.policy.limits import Rulebook, priced
from watchdog.reports import run_story
from watchdog.text import dollars, scrub, span

_LINES_SHOWN = 40


@dataclass(frozen=True)
class _Look:
    run: RunFile
    project: Project
    machine: Machine | None
    presence: Presence
    files: Files
    doubts: list[str]
    """Why its presence is unknown."""


async def triage(run: RunFile, tables: Sequence[GcpTable], config: Config) -> dict[str, Any]:
    """The public JSON form of the verdict. With no `tables`, only the bucket is read."""
    async with AsyncExitStack() as stack:
        projects = [
            await open_project(table, config, stack) for table in tables or [GcpTable(project="none")]
        ]
        for absences in range(1, detached.CONFIRMING_LISTINGS + 1):
            look = await _look(run, projects, listed=bool(tables))
            run, files = look.run, look.files
            finding = detached.find(files, look.presence, absences, look.machine, time.time())
            if finding.outcome != "unknown" or files.problem or look.presence == "unknown":
                break
            await anyio.sleep(1)
        wants_log = files.has_log and finding.outcome != "done"
        tail = await look.project.bucket.log_tail(run.prefix) if wants_log else []
    table = look.project.table
    notes = run_story.sentences(finding, files, run.prefix, tail, table) + look.doubts
    if look.presence == "gone":
        notes.append(f"Its VM was looked for in {', '.join(each.project for each in tables)}.")
    leftover, note = _leftover(look, finding, config.rules)
    return {
        "schema": 1,
        "prefix": run.prefix,
        "vm": look.machine.workload.name if look.machine else run.name or None,
        "vm_state": look.presence,
        "outcome": finding.outcome,
        "kinds": [kind for kind in (detached.KINDS.get(finding.outcome), leftover) if kind],
        "reason": finding.reason,
        "exit_code": files.exit_code,
        "has_results": None if files.problem else files.has_results,
        "hint": run_story.hint(tail, table),
        "notes": [*notes, note] if note else notes,
        "log_url": run_story.log_link(run.prefix, table) if files.has_log else None,
        "log_tail": [_printable(scrub(line[:500])) for line in tail[-_LINES_SHOWN:]],
    }


async def _look(run: RunFile, projects: Sequence[Project], *, listed: bool) -> _Look:
    unlisted = Snapshot(unseen={EVERYTHING: "Give --project."})
    listings = [await _listing(project) if listed else unlisted for project in projects]
    snapshot = Snapshot(
        machines=tuple(machine for each in listings for machine in each.machines),
        unseen={scope: why for each in listings for scope, why in each.unseen.items()},
    )
    run = run if run.prefix else _run_of(run.name, snapshot)
    machine, presence = locate(run.prefix, run.name, run.zone, snapshot)
    homes = (project for project, each in zip(projects, listings, strict=True) if machine in each.machines)
    project = next(homes, projects[0])
    files = await project.bucket.files(run.prefix, machine.workload.started if machine else None)
    doubts = list(snapshot.unseen.values()) if presence == "unknown" else []
    if presence == "gone" and not run.name and (files.is_empty or not project.table.run_prefix_key):
        # Nothing shows that a VM was ever there to go.
        empty = ", and it holds no files of a run" if files.is_empty else ""
        presence, doubts = "unknown", [f"No VM names this prefix{empty}. Check it."]
    return _Look(run, project, machine, presence, files, doubts)


async def _listing(project: Project) -> Snapshot:
    try:
        return await project.lane.machines()
    except WatchdogError as error:
        return Snapshot(unseen={EVERYTHING: str(error)})


def _run_of(name: str, snapshot: Snapshot) -> RunFile:
    named = [machine for machine in snapshot.machines if machine.workload.name == name]
    if prefix := next((machine.run_prefix for machine in named if machine.run_prefix), None):
        return RunFile(prefix, name, "", "")
    absent = next(iter(snapshot.unseen.values()), "there is no such VM now")
    why = "its metadata names no run prefix" if named else absent
    raise WatchdogError(f"{name}: {why.rstrip('.')}. Give its run file or its gs:// prefix instead.")


def _leftover(look: _Look, finding: Finding, rules: Rulebook) -> tuple[Kind | None, str | None]:
    """What there is to say of a VM that has outlasted its run."""
    if not look.machine or not finding.ended or look.presence not in ("running", "stopping"):
        return None, None
    limits, since = rules.limits_for(look.machine.workload), max(0, time.time() - finding.ended)
    still = f"Its VM is still {look.presence} {span(since)} later"
    if not 0 < limits.linger_after <= since:
        return None, f"{still}. That is normal: wait before you launch again."
    if look.presence == "stopping":
        return Kind.STUCK_STOPPING, f"{still}."
    price = priced(look.machine.workload, limits).usd_per_hour
    cost = f", which has cost about {dollars(price * since / 3600)}" if price else ""
    return Kind.RUN_LINGERING, f"{still}{cost}."


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else " " for character in line)
