"""One look at one detached run, with no daemon and nothing remembered."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import anyio

from watchdog.config.load import Config
from watchdog.errors import WatchdogError
from watchdog.lanes.gcp import run_log
from watchdog.lanes.gcp.project import Project
from watchdog.lanes.gcp.settings import GcpTable
from watchdog.model import EVERYTHING, Kind, Listing, Machine, Presence, RunFile, RunFiles, RunVerdict
from watchdog.model.alert import RUN_KINDS
from watchdog.policy.run_verdict import CONFIRMING_LISTINGS, RunQuery, decide, locate
from watchdog.policy.thresholds import Rulebook, priced
from watchdog.text import dollars, scrub_lookalikes, span, when
from watchdog.wording import runs

_LINES_SHOWN = 40


@dataclass(frozen=True)
class _Look:
    """What one listing and one reading of the bucket showed of a run."""

    run: RunFile
    project: Project
    machine: Machine | None
    presence: Presence
    files: RunFiles
    doubts: list[str]
    """Why its presence is unknown."""


async def triage(run: RunFile, tables: Sequence[GcpTable], config: Config) -> dict[str, Any]:
    """The public JSON form of the verdict. With no `tables`, only the bucket is read."""
    async with AsyncExitStack() as stack:
        projects = [Project(table, config, stack) for table in tables or [GcpTable(project="none")]]
        for absences in range(1, CONFIRMING_LISTINGS + 1):
            look = await _look(run, projects, listed=bool(tables))
            run, files = look.run, look.files
            verdict = decide(RunQuery(run.prefix, look.presence, absences, look.machine), files, time.time())
            if verdict.result != "unknown" or files.problem or look.presence == "unknown":
                break
            await anyio.sleep(1)
        wants_log = files.has_log and verdict.result != "done"
        tail = await look.project.bucket.log_tail(run.prefix) if wants_log else []
    table = look.project.table
    notes = runs.consequences(verdict, files, run_log.summarise(tail, run.prefix, table)) + look.doubts
    if look.presence == "gone":
        notes.append(f"Its VM was looked for in {', '.join(each.project for each in tables)}.")
    leftover, note = _leftover(look, verdict, config.rules)
    return {
        "schema": 1,
        "prefix": run.prefix,
        "vm": look.machine.workload.name if look.machine else run.name or None,
        "vm_state": look.presence,
        "outcome": verdict.result,
        "kinds": [kind for kind in (RUN_KINDS.get(verdict.result), leftover) if kind],
        "reason": runs.result(verdict, files)
        + when(verdict.result == "vanished", f". {runs.causes(verdict)}".rstrip()),
        "exit_code": files.exit_code,
        "has_results": None if files.problem else files.has_results,
        "hint": run_log.hint(tail, table),
        "notes": [*notes, note] if note else notes,
        "log_url": run_log.log_link(run.prefix, table) if files.has_log else None,
        "log_tail": [_printable(scrub_lookalikes(line)[:500]) for line in tail[-_LINES_SHOWN:]],
    }


async def _look(run: RunFile, projects: Sequence[Project], *, listed: bool) -> _Look:
    unlisted = Listing(errors={EVERYTHING: "Give --project."})
    listings = [await _listing(project) if listed else unlisted for project in projects]
    listing = Listing(
        machines=tuple(machine for each in listings for machine in each.machines),
        errors={scope: why for each in listings for scope, why in each.errors.items()},
    )
    run = run if run.prefix else _run_of(run.name, listing)
    machine, presence = locate(run.prefix, run.name, run.zone, listing)
    homes = (project for project, each in zip(projects, listings, strict=True) if machine in each.machines)
    project = next(homes, projects[0])
    files = await project.bucket.files(run.prefix, machine.workload.started if machine else None)
    doubts = list(listing.errors.values()) if presence == "unknown" else []
    if presence == "gone" and not run.name and (files.is_empty or not project.table.run_prefix_key):
        # Nothing shows that a VM was ever there to go.
        empty = ", and it holds no files of a run" if files.is_empty else ""
        presence, doubts = "unknown", [f"No VM names this prefix{empty}. Check it."]
    return _Look(run, project, machine, presence, files, doubts)


async def _listing(project: Project) -> Listing:
    try:
        return await project.vms.machines()
    except WatchdogError as error:
        return Listing(errors={EVERYTHING: str(error)})


def _run_of(name: str, listing: Listing) -> RunFile:
    named = [machine for machine in listing.machines if machine.workload.name == name]
    if prefix := next((machine.run_prefix for machine in named if machine.run_prefix), None):
        return RunFile(prefix, name, "", "")
    absent = next(iter(listing.errors.values()), "there is no such VM now")
    why = "its metadata names no run prefix like gs://bucket/runs/1234" if named else absent
    raise WatchdogError(f"{name}: {why.rstrip('.')}. Give its run file or its gs:// prefix instead.")


def _leftover(look: _Look, verdict: RunVerdict, rules: Rulebook) -> tuple[Kind | None, str | None]:
    """What there is to say of a VM that has outlasted its run."""
    if not look.machine or not verdict.ended or look.presence not in ("running", "stopping"):
        return None, None
    thresholds, since = rules.thresholds_for(look.machine.workload), max(0, time.time() - verdict.ended)
    still = f"Its VM is still {look.presence} {span(since)} later"
    if not 0 < thresholds.linger_after <= since:
        return None, f"{still}. That is normal: wait before you launch again."
    if look.presence == "stopping":
        return Kind.STUCK_STOPPING, f"{still}."
    price = priced(look.machine.workload, thresholds).usd_per_hour
    cost = f", which has cost about {dollars(price * since / 3600)}" if price else ""
    return Kind.RUN_LINGERING, f"{still}{cost}."


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else " " for character in line)
