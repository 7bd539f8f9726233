"""Jobs wait for GPUs that others hold and do not use: idle, hung or leaked workloads, or the idle part of one."""

from collections.abc import Collection, Sequence

from watchdog.model import Cluster, Condition, Moment, Source, Subject, Workload
from watchdog.model.facts import MOST_NAMED, BlockedJob, Blocker, Contention
from watchdog.policy.detection import Detection, Detections
from watchdog.policy.placement import blocked, part_of
from watchdog.policy.state import Tracked, WorkloadState
from watchdog.policy.thresholds import Rulebook

_WASTE = frozenset({Condition.IDLE, Condition.HANG})
_Found = tuple[Blocker, Workload]
"""What to say of a workload that wastes GPUs, and the workload with only those."""


def check(
    source: Source,
    cluster: Cluster,
    fleet: Sequence[Tracked],
    leaked: Collection[str],
    rules: Rulebook,
    now: Moment,
) -> Detections:
    """`fleet` is the workloads of this cluster, and `leaked` the ids of those that are leaks."""
    key, after = f"{source.key}/contention", rules.base.contention_after
    if not after:
        return {}
    fleet = [each for each in fleet if _has_clock(each.state) or (leaked and each.judged.id in leaked)]
    blockers = {each.judged.id: found for each in fleet if (found := _as_blocker(each, leaked, after))}
    jobs, in_the_way = blocked(cluster, [wasted for _, wasted in blockers.values()], now.epoch, after)
    if not jobs:
        suspects = [part for each in fleet if (part := _maybe_wasted(each, blockers.get(each.judged.id)))]
        return {key: None} if blocked(cluster, suspects, now.epoch, after)[0] else {}
    facts = Contention(
        len(jobs),
        tuple(
            BlockedJob(j.name, j.owner, j.gpus, now.epoch - (j.since or now.epoch)) for j in jobs[:MOST_NAMED]
        ),
        len(in_the_way),
        tuple(blockers[each.id][0] for each in in_the_way[:MOST_NAMED]),
    )
    subject = Subject(key, key, source.lane, source.name, type="cluster", labels={"cluster": source.name})
    return {key: Detection(subject, facts, rules.thresholds_for(subject).schedule(0), threshold=after)}


def _has_clock(state: WorkloadState) -> bool:
    """Whether any waste is being timed, which rules out most of a large fleet at a glance."""
    return bool(state.partial_idle) or not _WASTE.isdisjoint(state.timers) or state.in_crash_loop


def _as_blocker(each: Tracked, leaked: Collection[str], after: float) -> _Found | None:
    workload, state = each.judged, each.state
    about = workload.name, workload.owner, workload.gpu_count
    judged = not each.thresholds.ignore and state.idle_gpus is not None
    if judged and Condition.IDLE in state.timers:
        for condition in (Condition.CRASH_LOOP,) * state.in_crash_loop + (Condition.IDLE,):
            timer = state.timers[condition]
            if timer.announced or timer.seconds >= after:
                return Blocker(*about, condition, timer.seconds), workload
    if workload.id in leaked:
        return Blocker(*about, Condition.LEAK), workload
    if judged and (hang := state.holding(Condition.HANG)) and hang.announced:
        return Blocker(*about, Condition.HANG, hang.seconds), workload
    if judged and state.partial_idle:
        # As with a whole workload, what has been announced counts even if it has not lasted for `after`.
        least, clocks = min(after, each.thresholds.partial_after), state.partial_idle.seconds
        idle = {position: seconds for position, seconds in enumerate(clocks) if seconds and seconds >= least}
        if idle:
            blocker = Blocker(*about, Condition.PARTIAL_IDLE, min(idle.values()), len(idle))
            return blocker, part_of(workload, idle, len(clocks))
    return None


def _maybe_wasted(each: Tracked, found: _Found | None) -> Workload | None:
    """Returns the part of a workload that has not been seen to be out of the way.

    A failed sample does not show that. Nor does a job that turns to one of its cards and leaves the others idle,
    though their clocks start only then.
    """
    workload, state = each.judged, each.state
    if found and found[0].waste is not Condition.PARTIAL_IDLE:
        return workload
    was_waste = Condition.IDLE in state.timers or state.in_crash_loop or state.has_announced(Condition.HANG)
    if state.idle_gpus is None and was_waste:
        return workload
    if each.thresholds.ignore or not state.partial_idle:
        return None
    clocks = state.partial_idle.seconds
    return part_of(
        workload, [position for position, seconds in enumerate(clocks) if seconds is not None], len(clocks)
    )
