"""Runs recorded samples through the policy that the daemon uses."""

from dataclasses import dataclass
from typing import Literal

from watchdog.model import Alert, Moment, Sample, Workload
from watchdog.policy import lifetime
from watchdog.policy.judge import judge
from watchdog.policy.limits import Limits, Rulebook, priced
from watchdog.policy.state import Past, State

Ending = Literal["gone", "restarted"]
Event = tuple[Workload, Sample | Ending, Moment]


@dataclass(slots=True)
class _Run:
    given: Workload
    workload: Workload
    limits: Limits
    state: State


class Replay:
    def __init__(self, rules: Rulebook) -> None:
        self._rules = rules
        self._runs: dict[str, _Run] = {}
        self._pasts: dict[str, Past | None] = {}
        self.alerts: list[Alert] = []

    def take(self, workload: Workload, sample: Sample | Ending, now: Moment) -> None:
        run = self._runs.get(workload.id)
        if isinstance(sample, str):
            if run:
                past, restarted = self._pasts.get(workload.lineage), sample == "restarted"
                self._pasts[workload.lineage], alerts = lifetime.depart(
                    run.state, run.workload, past, run.limits, now, restarted=restarted
                )
                self.alerts += alerts
                del self._runs[workload.id]
            return
        if run is None or run.given is not workload:
            limits = self._rules.limits_for(workload)
            state = run.state if run else lifetime.begin(self._pasts.get(workload.lineage), workload, now)
            run = self._runs[workload.id] = _Run(workload, priced(workload, limits), limits, state)
        run.state, alerts = judge(run.state, run.workload, sample, run.limits, now)
        self.alerts += alerts
