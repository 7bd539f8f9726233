"""Runs of one family keep ending without having used their GPUs, each too soon for an advisory.

A family is a job array, the pods of one controller, or else one source's workloads of one owner and name.
"""

import math

from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Subject, Workload
from watchdog.model.facts import UnusedRuns
from watchdog.policy.detection import ActiveCondition, Detection, UnusedRun
from watchdog.policy.gaps import elapsed
from watchdog.policy.state import WorkloadState
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import Cost, Schedule

# Runs count together within this time, and an episode is over after as long without another.
WINDOW = 6 * 3600


def family_of(source: str, workload: Workload) -> str:
    """Returns the id of a workload's family."""
    which = f"#{workload.family.id}" if workload.family else f"={workload.name}"
    return f"{source}/family {workload.owner or ''} {which}"


def is_on(thresholds: Thresholds) -> bool:
    return bool(thresholds.unused_runs) and not thresholds.ignore


def unused(workload: Workload, state: WorkloadState, now: Moment) -> UnusedRun | None:
    """Takes a run that has ended. It counts if it was watched from its start, was only idle, and drew no alert."""
    idle = state.timers.get(Condition.IDLE)
    if not (idle and idle.seconds and state.from_start and state.last_usable and state.last_seen):
        return None
    if state.busy_samples or idle.announced or state.in_crash_loop or state.remainder:
        return None
    if elapsed(state.last_usable, state.last_seen) > idle.seconds:
        return None  # Most of it is unknown.
    held = max(idle.seconds, state.last_usable.epoch - (workload.started or now.epoch))
    return UnusedRun(workload.id, now.epoch, held, Cost(idle.seconds, idle.gpu_seconds, idle.usd))


def check(
    key: str, workload: Workload, thresholds: Thresholds, run: UnusedRun, known: ActiveCondition | None
) -> Detection:
    """Adds a run to its family. Once that has been announced, it keeps its totals and no longer each run."""
    runs = [each for each in (known.runs if known else ()) if run.ended - each.ended <= WINDOW]
    runs = [*(each for each in runs if each.id != run.id), run]
    count, costs = len(runs), [each.cost for each in runs]
    declared = min(workload.idle_ok or 0, thresholds.idle_ok_cap)
    held = sum(each.held for each in runs)
    is_due = count >= thresholds.unused_runs and held >= declared + thresholds.advisory_after
    if known and known.timer.announced and isinstance(known.facts, UnusedRuns):
        so_far = Cost(known.timer.seconds, known.timer.gpu_seconds, known.timer.usd)
        count, costs, runs, is_due = known.facts.count + 1, [so_far, run.cost], [], True
    total = Cost(*map(sum, zip(*costs, strict=True)))
    return Detection(
        _subject(key, workload),
        UnusedRuns(count, workload.provider_id or workload.name),
        thresholds.waste_schedule(0) if is_due else Schedule(math.inf),
        age=total.seconds,
        threshold=WINDOW,
        spent=total,
        runs=tuple(runs),
    )


def _subject(key: str, workload: Workload) -> Subject:
    """A family takes its owner, labels, size and place from its latest run."""
    name = workload.family.name if workload.family else workload.name
    family = replace(workload.as_subject(), id=key, lineage=key, name=name, type="family")
    return replace(family, provider_id=None, deadline=None, link=None)
