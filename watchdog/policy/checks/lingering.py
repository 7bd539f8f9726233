"""A VM is still running after its detached run has ended, or after its phase says so."""

import math
from collections.abc import Sequence

from watchdog.model import Condition, Machine, Moment
from watchdog.model.facts import Lingering
from watchdog.policy.detection import Detection, Detections
from watchdog.policy.silences import Silence, is_silenced
from watchdog.policy.state import WorkloadState
from watchdog.policy.thresholds import Thresholds, priced
from watchdog.policy.timer import Cost

_FINISHED_PHASES = ("done", "failed")


def is_finished(
    machine: Machine, ended: float | None, state: WorkloadState | None, thresholds: Thresholds
) -> bool:
    """Whether this check takes the place of the idle check for a VM. `ended` is when its run ended."""
    said = ended or _phase(state) in _FINISHED_PHASES
    return bool(said and machine.presence == "running" and thresholds.linger_after)


def check(
    machine: Machine,
    ended: float | None,
    state: WorkloadState | None,
    thresholds: Thresholds,
    silences: Sequence[Silence],
    now: Moment,
) -> Detections:
    """Says whether a VM that `is_finished` lingers. One without GPUs has no `state`.

    It carries an idle episode on: that one's totals are its own, and so is an "On it" for it.
    """
    workload = machine.workload
    if not ended:
        # A phase is only text, and busy GPUs outrank it.
        if state is None or Condition.IDLE not in state.timers:
            return {}
        if state.status != "idle":
            return {workload.id: None}
    working = state is not None and state.status in ("busy", "partial")
    idle = state.timers.get(Condition.IDLE) if state else None
    spent = Cost(0, idle.gpu_seconds, idle.usd) if idle and idle.since < (ended or math.inf) else None
    return {
        workload.id: Detection(
            priced(workload, thresholds),
            Lingering(None if ended else _phase(state), working),
            thresholds.waste_schedule(thresholds.linger_after, loud=True),
            age=max(0, now.epoch - ended) if ended else None,
            scope=workload.scope,
            spent=spent,
            silenced=is_silenced(silences, Condition.IDLE, idle, now.epoch),
        )
    }


def _phase(state: WorkloadState | None) -> str:
    return (state.phase.name or "").lower() if state else ""
