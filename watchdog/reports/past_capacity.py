"""Who held a cluster's GPUs at a past time, and who waited, from the daemon's history."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from watchdog.model import Workload
from watchdog.policy.gaps import LONGEST_STEP
from watchdog.policy.judge import judge
from watchdog.policy.state import WorkloadState
from watchdog.policy.thresholds import Rulebook
from watchdog.reports.capacity import FIGURES, holder, shares
from watchdog.store import holdings
from watchdog.store.reader import StateReader

_NOTHING = "the history has nothing of that time. The daemon was not running, no job held GPUs, or it is too long ago."
_NO_SAMPLES = "the samples of that time are not kept, so what was idle is the average of that hour."
_Held = tuple[Workload, str, int | None]
"""A workload, its state and its idle GPUs."""


def at(
    reader: StateReader, clusters: Iterable[tuple[str, str]], moment: float, rules: Rulebook, now: float
) -> list[dict[str, Any]]:
    """Returns a report for each lane and name, shaped like that of the present. What was free is not recorded."""
    hour, span = int(moment // 3600), holdings.sample_span(reader)
    by_sample = span is not None and moment >= span[0] - LONGEST_STEP
    runs: Sequence[object]
    if by_sample:
        runs = sampled = list(holdings.sampled_around(reader, moment, LONGEST_STEP))
        held = list(_from_samples(sampled, moment, rules))
    else:
        runs = counted = list(holdings.counted_in(reader, hour))
        held = list(_from_totals(counted, moment))
    seconds = min(3600, now - hour * 3600) or 1
    reports = []
    for lane, name in clusters:
        waiting = {owner: each / seconds for owner, each in holdings.waited_in(reader, hour, name).items()}
        holders = [
            holder(workload, workload.gpu_count, state, idle)
            for workload, state, idle in held
            if (workload.lane, workload.labels.get("cluster")) == (lane, name) and workload.gpu_count
        ]
        report: dict[str, Any] = {
            "lane": lane,
            "name": name,
            "error": None,
            "notes": [],
            **dict.fromkeys(FIGURES),
        }
        if runs or waiting:
            report |= shares(holders, waiting.items()) | {"allocated": sum(each["gpus"] for each in holders)}
            report["notes"] = [_NO_SAMPLES] if holders and not by_sample else []
        else:
            report |= {"error": _NOTHING, "owners": [], "holders": []}
        reports.append(report)
    return reports


def _from_samples(runs: Iterable[holdings.SampledRun], moment: float, rules: Rulebook) -> Iterator[_Held]:
    # Each restart of a container is a run, and all have their pod's start time. The one sampled last counts.
    latest: dict[str, holdings.SampledRun] = {}
    for run in sorted(runs, key=lambda run: run.before[1].epoch if run.before else 0):
        if _was_running(run, moment):
            latest[run.workload.lineage] = run
    for workload, _, before, _ in latest.values():
        state = WorkloadState()
        if before:
            state, _ = judge(
                state, workload, before[0], rules.thresholds_for(workload), before[1], one_look=True
            )
        yield workload, state.status, state.idle_gpus


def _was_running(run: holdings.SampledRun, moment: float) -> bool:
    if not run.before:
        return run.workload.started is not None and run.workload.started <= moment
    if run.after or run.ended is None:
        return True
    # Its end is on record only once that was confirmed. The samples stop sooner.
    sample, taken = run.before
    return moment < min(run.ended, taken.epoch + (sample.interval or LONGEST_STEP))


def _from_totals(runs: Iterable[holdings.CountedRun], moment: float) -> Iterator[_Held]:
    first: dict[str, _Held] = {}
    for workload, ended, idle_share in runs:
        if (workload.started or 0) <= moment and (ended is None or moment < ended):
            idle = None if idle_share is None else round(min(idle_share, 1) * (workload.gpu_count or 0))
            first.setdefault(workload.lineage, (workload, "unknown", idle))
    return iter(first.values())
