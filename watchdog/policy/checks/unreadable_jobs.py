"""Some of a cluster's jobs cannot be sampled: logins land in another job, jobs share cards, or nodes let nobody in.

Such jobs come and go all day, so this is said once for the cluster and is never resolved aloud.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

from watchdog.model import Moment, Source
from watchdog.model.facts import UnreadableJobs
from watchdog.policy.checks.blind_spot import group_subject
from watchdog.policy.detection import ActiveCondition, Detection, Detections
from watchdog.policy.state import Tracked
from watchdog.policy.timer import Schedule

# It is said again only after the cluster has had no such job for this long.
_REMEMBER_SECONDS = 30 * 86400


def check(
    fleet: Collection[Tracked],
    sources: Mapping[str, Source],
    active: Mapping[str, ActiveCondition],
    now: Moment,
) -> Detections:
    groups: dict[tuple[str, Literal["adopted", "shared", "managed"]], list[Tracked]] = defaultdict(list)
    for each in fleet:
        barrier = each.state.barrier
        if barrier and each.source in sources and not each.thresholds.ignore:
            match barrier.cause:
                case "adopted" | "shared" | "managed" as cause:
                    groups[each.source, cause].append(each)
    found: Detections = {
        key: None
        for key, each in active.items()
        if each.timer.announced and now.epoch - each.last_seen.epoch < _REMEMBER_SECONDS
    }
    for (source, cause), jobs in groups.items():
        key = f"{source}/{cause}"
        found[key] = Detection(
            group_subject(key, sources[source], jobs),
            UnreadableJobs(cause, jobs[0].state.reason, len(jobs)),
            Schedule(jobs[0].thresholds.unobservable_after or None),
            sources=(source,),
        )
    return found
