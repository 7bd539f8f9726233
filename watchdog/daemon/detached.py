"""Follows one project's detached runs after each listing, and remembers them after their VMs are gone."""

import glob
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import anyio
import structlog
from pydantic import TypeAdapter

from watchdog import clock
from watchdog.daemon.sources import Project
from watchdog.errors import WatchdogError
from watchdog.frozen import replace
from watchdog.lanes.gcp.bucket import RunFile, read_run_file
from watchdog.model import EVERYTHING, Alert, Kind, Machine, Snapshot, Workload
from watchdog.policy import detached
from watchdog.policy.detached import Files, Finding, Presence
from watchdog.policy.limits import Rulebook
from watchdog.reports import run_story
from watchdog.store.ledger import Ledger, fact

log = structlog.get_logger()

# A run file stays until the next launch there. One that is older than this is history, not news.
NEWS_SECONDS = 7 * 86400
_REMEMBER_SECONDS = 30 * 86400
_PARALLEL = 8


@dataclass(frozen=True)
class Run:
    name: str
    zone: str
    noticed: float
    machine: Machine | None = None
    """As it was last seen."""
    absences: int = 0
    settled: float | None = None
    ended: float | None = None
    again: bool = False
    """Its VM was started again after a marker, perhaps only to be looked at. It cannot vanish."""
    unread_since: float | None = None
    unread_told: bool = False


_RUNS = TypeAdapter(dict[str, Run])


def locate(prefix: str, name: str, zone: str, snapshot: Snapshot) -> tuple[Machine | None, Presence]:
    named = [m for m in snapshot.machines if m.run_prefix == prefix]
    named = named or [
        m
        for m in snapshot.machines
        if m.workload.name == name and not m.run_prefix and zone in ("", m.workload.scope)
    ]
    if named:
        machine = max(named, key=lambda each: (each.presence != "halted", each.workload.started or 0))
        return machine, machine.presence
    # A row that could not be read may be this VM's.
    hidden = any(scope in (EVERYTHING, zone) or ":" in scope or not zone for scope in snapshot.unseen)
    return None, "unknown" if hidden else "gone"


def _add_launched(runs: dict[str, Run], snapshot: Snapshot, now: float) -> None:
    """The runs that VMs name, if they are new or have a new VM."""
    for prefix in {machine.run_prefix for machine in snapshot.machines if machine.run_prefix}:
        machine, known = locate(prefix, "", "", snapshot)[0], runs.get(prefix)
        assert machine
        relaunched = known and known.machine and known.machine.workload.lineage != machine.workload.lineage
        # A VM that was halted before it was ever seen may have been so for months.
        old = machine.presence == "halted" and now - (machine.workload.started or now) > NEWS_SECONDS
        if (known is None and not old) or (relaunched and machine.presence != "halted"):
            runs[prefix] = Run(machine.workload.name, machine.workload.scope, now)


def _reopen_restarted(runs: dict[str, Run], snapshot: Snapshot, now: float) -> None:
    for prefix, run in runs.items():
        machine = locate(prefix, run.name, run.zone, snapshot)[0]
        if run.settled and machine and machine.presence == "running":
            if (machine.workload.started or 0) > (run.ended or run.settled):
                runs[prefix] = Run(run.name, run.zone, now, again=run.again or bool(run.ended))
            elif run.machine is None:
                runs[prefix] = replace(run, machine=machine)


class DetachedRuns:
    def __init__(
        self, project: Project, rules: Rulebook, ledger: Ledger, on_alert: Callable[[Alert], None]
    ) -> None:
        self._project = project
        self._rules = rules
        self._ledger = ledger
        self._on_alert = on_alert
        self._key = f"runs of {project.table.project}"
        self._runs: dict[str, Run] | None = None
        self._complaints: set[str] = set()

    async def review(self, snapshot: Snapshot) -> dict[str, float]:
        """Returns when the run on each finished VM ended, by the VM's id."""
        if self._runs is None:
            self._runs = _RUNS.validate_python(await fact(self._ledger.database, self._key, {}))
        runs, now, limiter = self._runs, clock.now().epoch, anyio.Semaphore(_PARALLEL)
        before = dict(runs)
        for file in await anyio.to_thread.run_sync(self._run_files, now, abandon_on_cancel=True):
            runs.setdefault(file.prefix, Run(file.name, file.zone, now))
        _add_launched(runs, snapshot, now)
        _reopen_restarted(runs, snapshot, now)
        async with anyio.create_task_group() as tasks:
            for prefix, run in list(runs.items()):
                machine, presence = locate(prefix, run.name, run.zone, snapshot)
                if run.settled is None:
                    tasks.start_soon(self._follow, prefix, machine, presence, limiter)
                elif presence == "gone" and now - run.settled > _REMEMBER_SECONDS:
                    del runs[prefix]
        if runs != before:
            self._save()
        return {run.machine.workload.id: run.ended for run in runs.values() if run.machine and run.ended}

    def _save(self) -> None:
        self._ledger.set_fact(self._key, _RUNS.dump_python(self._runs or {}, mode="json"))

    def _run_files(self, now: float) -> list[RunFile]:
        table, files = self._project.table, []
        for name in glob.glob(str(table.run_files), recursive=True) if table.run_files else ():  # noqa: PTH207
            try:
                if now - Path(name).stat().st_mtime < NEWS_SECONDS:
                    files.append(read_run_file(Path(name)))
            except (OSError, WatchdogError) as error:
                if str(error) not in self._complaints:
                    log.warning("a run file was skipped", error=str(error))
                self._complaints.add(str(error))
        return [file for file in files if file.project in ("", table.project)]

    async def _follow(
        self, prefix: str, machine: Machine | None, presence: Presence, limiter: anyio.Semaphore
    ) -> None:
        assert self._runs is not None
        run, table = self._runs[prefix], self._project.table
        if machine and not (presence == "halted" and run.machine):  # Halting wipes its time limit.
            run = replace(run, machine=machine)
        if presence in ("gone", "halted"):
            run = replace(run, absences=min(run.absences + 1, detached.CONFIRMING_LISTINGS))
        elif presence != "unknown":
            run = replace(run, absences=0)
        async with limiter:
            # The bucket is read after the listing, so a marker written just before the VM went is seen.
            files = await self._project.bucket.files(
                prefix, run.machine.workload.started if run.machine else None
            )
            finding = detached.find(files, presence, run.absences, run.machine, now := clock.now().epoch)
            wanted = finding.outcome in ("failed", "vanished") and files.has_log
            tail = await self._project.bucket.log_tail(prefix) if wanted else []
        subject = (
            run.machine.workload
            if run.machine
            else Workload(prefix, prefix, "gcp", run.name or prefix, f"GCP {run.zone}")
        )
        run = self._follow_reading(run, subject, files, finding, now)
        if finding.outcome == "vanished" and run.again:
            run = replace(run, settled=now)
        elif kind := detached.KINDS.get(finding.outcome):
            lines = run_story.sentences(finding, files, prefix, tail, table)
            if table.send_log_tail:
                lines += [f"│ {line}" for line in run_story.scrubbed(tail)]
            if presence == "stopping":
                lines.append("Its VM is still stopping: wait before you launch again.")
            link = (table.log_file, run_story.log_link(prefix, table)) if wanted else None
            alert = Alert(kind, kind is not Kind.RUN_DONE, now, subject, topic="run", since=now)
            self._tell(replace(alert, detail=finding.reason, lines=tuple(lines), link=link))
            run = replace(run, settled=now, ended=finding.ended)
        elif finding.outcome == "running":
            run = replace(run, ended=finding.ended)
        if run.settled or run.unread_told != self._runs[prefix].unread_told:
            self._runs[prefix] = run
            self._save()  # In the same commit as its alert.
        self._runs[prefix] = run

    def _follow_reading(self, run: Run, subject: Workload, files: Files, finding: Finding, now: float) -> Run:
        since = run.unread_since or now
        alert = Alert(
            Kind.UNOBSERVABLE,
            False,
            now,
            subject,
            topic="run",
            since=since,
            detail="how its run stands is not known",
        )
        if not files.problem:
            if run.unread_told:
                self._tell(replace(alert, kind=Kind.RESOLVED, detail="its run's bucket can be read again"))
            return replace(run, unread_since=None, unread_told=False)
        due = 0 < self._rules.limits_for(subject).unobservable_after <= now - since
        if due and not run.unread_told:
            self._tell(replace(alert, lines=(f"Cause: {finding.reason}",)))
        return replace(run, unread_since=since, unread_told=run.unread_told or due)

    def _tell(self, alert: Alert) -> None:
        if not self._rules.limits_for(alert.workload).ignore:
            self._on_alert(alert)
