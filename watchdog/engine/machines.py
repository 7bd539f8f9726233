"""Runs the checks on a cloud's VMs: those that linger or are stuck, and the quotas that wasteful ones fill."""

from collections.abc import Sequence

from watchdog.engine.conditions import Conditions
from watchdog.engine.context import Context
from watchdog.engine.detached_runs import DetachedRuns
from watchdog.engine.events import QuotasRead
from watchdog.engine.fleet import Fleet
from watchdog.model import Condition, Machine, Moment, Outcome
from watchdog.policy.checks import lingering, quota_full, stuck_stopping
from watchdog.policy.detection import Detections
from watchdog.policy.timer import DoesNotHold


class Machines:
    """Works on the `machines` of each source's latest listing."""

    def __init__(self, context: Context, fleet: Fleet, conditions: Conditions, runs: DetachedRuns) -> None:
        self._context = context
        self._fleet = fleet
        self._conditions = conditions
        self._runs = runs

    def stopping(self, source: str) -> list[Machine]:
        return list(filter(stuck_stopping.applies_to, self._context.listings[source].machines))

    def wasteful(self, source: str) -> list[tuple[Machine, Condition]]:
        """Returns the VMs that have an announced condition which wastes their quota, each with that condition."""
        machines = self._context.listings[source].machines
        return [(machine, waste) for machine in machines if (waste := self._waste(machine))]

    def review(self, source: str, stopping: Sequence[Machine], now: Moment) -> None:
        listing, rules, endings = (
            self._context.listings[source],
            self._context.rules,
            self._runs.endings(source),
        )
        finished: Detections = {}
        stuck: Detections = {}
        for machine in listing.machines:
            tracked, ended = self._fleet.tracked.get(machine.workload.id), endings.get(machine.workload.id)
            state, thresholds = tracked.state if tracked else None, rules.thresholds_for(machine.workload)
            runs, stops = machine.presence == "running", machine.presence == "stopping"
            went_on = Outcome.CLEARED if thresholds.linger_after else Outcome.TURNED_OFF
            finished[machine.workload.id] = DoesNotHold(went_on if runs else Outcome.ENDED)
            stuck[machine.workload.lineage] = DoesNotHold(Outcome.TURNED_OFF if stops else Outcome.CLEARED)
            if is_finished := lingering.is_finished(machine, ended, state, thresholds):
                silences = self._context.silences.get(machine.workload.lineage, ())
                finished |= lingering.check(machine, ended, state, thresholds, silences, now)
            if tracked:
                self._fleet.set_finished(tracked, is_finished)
        for condition, found in (
            (Condition.LINGERING, finished),
            (Condition.STUCK_STOPPING, stuck | stuck_stopping.check(stopping, rules)),
        ):
            active = self._conditions.of(condition, source).items()
            hidden: Detections = {key: None for key, a in active if listing.hides(a.scope, a.subject.lineage)}
            self._conditions.review_listing(condition, hidden | found, source, now, gone=Outcome.ENDED)

    def review_quotas(self, event: QuotasRead, now: Moment) -> None:
        context = self._context
        waste = {machine.workload.id: condition for machine, condition in self.wasteful(event.source)}
        found = quota_full.check(context.sources[event.source], event.quotas, waste, context.rules)
        complete = event.complete and context.listings[event.source].is_whole
        self._conditions.review_listing(Condition.QUOTA_FULL, found, event.source, now, complete=complete)

    def _waste(self, machine: Machine) -> Condition | None:
        workload, tracked = machine.workload, self._fleet.tracked.get(machine.workload.id)
        if self._conditions.is_announced(Condition.LINGERING, workload.id):
            return Condition.LINGERING
        if self._conditions.is_announced(Condition.STUCK_STOPPING, workload.lineage):
            return Condition.STUCK_STOPPING
        return Condition.IDLE if tracked and tracked.state.has_announced(Condition.IDLE) else None
