"""Jobs wait for GPUs that idle or leaked workloads hold."""

from collections.abc import Collection, Sequence

from watchdog.model import Cluster, Condition, Moment, Source, Subject
from watchdog.model.facts import MOST_NAMED, BlockedJob, Blocker, Contention
from watchdog.policy.detection import Detection, Detections
from watchdog.policy.placement import blocked
from watchdog.policy.state import Tracked, WorkloadState
from watchdog.policy.thresholds import Rulebook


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
    blockers = {each.judged.id: found for each in fleet if (found := _as_blocker(each, leaked, after))}
    wasters = [each.judged for each in fleet if each.judged.id in blockers]
    jobs, in_the_way = blocked(cluster, wasters, now.epoch, after)
    if not jobs:
        # A failed sample does not show that the way is clear.
        unseen = [e.judged for e in fleet if e.judged.id not in blockers and _may_be_waste(e.state)]
        return {key: None} if blocked(cluster, wasters + unseen, now.epoch, after)[0] else {}
    facts = Contention(
        len(jobs),
        tuple(
            BlockedJob(j.name, j.owner, j.gpus, now.epoch - (j.since or now.epoch)) for j in jobs[:MOST_NAMED]
        ),
        len(in_the_way),
        tuple(blockers[each.id] for each in in_the_way[:MOST_NAMED]),
    )
    subject = Subject(key, key, source.lane, source.name, type="cluster", labels={"cluster": source.name})
    return {key: Detection(subject, facts, rules.thresholds_for(subject).schedule(0), threshold=after)}


def _as_blocker(each: Tracked, leaked: Collection[str], after: float) -> Blocker | None:
    workload, state = each.judged, each.state
    about = workload.name, workload.owner, workload.gpu_count
    if not each.thresholds.ignore and state.idle_gpus is not None and Condition.IDLE in state.timers:
        for condition in (Condition.CRASH_LOOP,) * state.in_crash_loop + (Condition.IDLE,):
            timer = state.timers[condition]
            if timer.announced or timer.seconds >= after:
                return Blocker(*about, condition, timer.seconds)
    return Blocker(*about, Condition.LEAK) if workload.id in leaked else None


def _may_be_waste(state: WorkloadState) -> bool:
    """Whether it is unobservable now, and was wasting its GPUs when last seen in this run or the one before."""
    return state.idle_gpus is None and (Condition.IDLE in state.timers or state.in_crash_loop)
