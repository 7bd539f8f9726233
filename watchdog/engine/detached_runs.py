"""Follows detached runs from their launch to their result, and remembers them after their VMs are gone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from watchdog.engine.conditions import Conditions
from watchdog.engine.context import Context
from watchdog.engine.events import RunRead
from watchdog.engine.records import DetachedRun, DetachedRunChanged
from watchdog.frozen import replace
from watchdog.model import Alert, Condition, Listing, Moment, RunFile, Subject, Tier
from watchdog.model.alert import RUN_KINDS
from watchdog.model.facts import RunEnded
from watchdog.policy.checks import run_unreadable
from watchdog.policy.run_verdict import CONFIRMING_LISTINGS, NEWS_SECONDS, RunQuery, decide, locate

_REMEMBER_SECONDS = 30 * 86400


class DetachedRuns:
    """The detached runs of each source, by prefix."""

    def __init__(
        self, context: Context, conditions: Conditions, saved: Mapping[tuple[str, str], DetachedRun]
    ) -> None:
        self._context = context
        self._conditions = conditions
        self._runs: dict[str, dict[str, DetachedRun]] = defaultdict(dict)
        for (source, prefix), run in saved.items():
            self._runs[source][prefix] = run

    def take_listing(self, source: str, files: Iterable[RunFile], now: Moment) -> None:
        """Notes the runs that are new, and what the latest listing shows of each run's VM."""
        listing, runs = self._context.listings[source], self._runs[source]
        for file in files:
            if file.prefix not in runs:
                self._keep(source, file.prefix, DetachedRun(file.name, file.zone))
        for prefix in sorted({machine.run_prefix for machine in listing.machines if machine.run_prefix}):
            self._keep(source, prefix, _launched(prefix, runs.get(prefix), listing, now))
        for prefix, run in list(runs.items()):
            self._keep(source, prefix, _located(prefix, run, listing, now))

    def unsettled(self, source: str) -> list[RunQuery]:
        listing = self._context.listings[source]
        return [
            RunQuery(prefix, locate(prefix, run.name, run.zone, listing)[1], run.absences, run.machine)
            for prefix, run in self._runs[source].items()
            if run.settled is None
        ]

    def endings(self, source: str) -> dict[str, float]:
        """Returns when the run on each finished VM ended, by the VM's id."""
        runs = self._runs[source].values()
        return {run.machine.workload.id: run.ended for run in runs if run.machine and run.ended}

    def take_files(self, event: RunRead, now: Moment) -> None:
        context, source, prefix = self._context, event.source, event.run.prefix
        run, verdict = self._runs[source][prefix], decide(event.run, event.files, now.epoch)
        subject = self._subject(source, prefix, run)
        thresholds = context.rules.thresholds_for(subject)
        subject = replace(subject, owner=thresholds.owner or subject.owner)
        answer = run_unreadable.check(subject, event.files, thresholds)
        self._conditions.review_listing(
            Condition.RUN_UNREADABLE, {prefix: answer}, source, now, complete=False
        )
        if verdict.result == "vanished" and run.again:
            self._keep(source, prefix, replace(run, settled=now.epoch))
        elif verdict.result in RUN_KINDS:
            self._keep(source, prefix, replace(run, settled=now.epoch, ended=verdict.ended))
            if not thresholds.ignore:
                tier = Tier.QUIET if verdict.result == "done" else Tier.LOUD
                facts = RunEnded(verdict, event.files, event.log)
                context.output.append(Alert(now.epoch, subject, facts, tier, since=now.epoch))
        elif verdict.result == "running":
            self._keep(source, prefix, replace(run, ended=verdict.ended))

    def hand_out_all(self) -> None:
        for source, runs in self._runs.items():
            self._context.output += (DetachedRunChanged(source, *each) for each in runs.items())

    def _subject(self, key: str, prefix: str, run: DetachedRun) -> Subject:
        if run.machine:
            return run.machine.workload.as_subject()
        source = self._context.sources[key]
        place = f"{source.lane_title} {run.zone}"
        return Subject(prefix, prefix, source.lane, run.name or prefix, place, type="detached-run")

    def _keep(self, source: str, prefix: str, run: DetachedRun | None) -> None:
        if run != self._runs[source].get(prefix):
            if run:
                self._runs[source][prefix] = run
            else:
                del self._runs[source][prefix]
            self._context.output.append(DetachedRunChanged(source, prefix, run))


def _launched(prefix: str, known: DetachedRun | None, listing: Listing, now: Moment) -> DetachedRun | None:
    """Returns a fresh run for a prefix that a VM names, if the prefix or the VM is new."""
    machine = locate(prefix, "", "", listing)[0]
    assert machine
    workload, halted = machine.workload, machine.presence == "halted"
    relaunched = known and known.machine and known.machine.workload.lineage != workload.lineage
    # A VM that was halted before it was ever seen may have been so for months.
    old = halted and now.epoch - (workload.started or now.epoch) > NEWS_SECONDS
    is_new = (known is None and not old) or (relaunched and not halted)
    return DetachedRun(workload.name, workload.scope) if is_new else known


def _located(prefix: str, run: DetachedRun, listing: Listing, now: Moment) -> DetachedRun | None:
    """Returns a run with what a listing shows of its VM, or `None` once it can be forgotten."""
    machine, presence = locate(prefix, run.name, run.zone, listing)
    if run.settled and machine and presence == "running":
        if (machine.workload.started or 0) <= (run.ended or run.settled):
            return replace(run, machine=run.machine or machine)
        run = DetachedRun(run.name, run.zone, again=run.again or bool(run.ended))
    if run.settled:
        return None if presence == "gone" and now.epoch - run.settled > _REMEMBER_SECONDS else run
    if machine and not (presence == "halted" and run.machine):  # Halting wipes its time limit.
        run = replace(run, machine=machine)
    if presence in ("gone", "halted"):
        return replace(run, absences=min(run.absences + 1, CONFIRMING_LISTINGS))
    return run if presence == "unknown" else replace(run, absences=0)
