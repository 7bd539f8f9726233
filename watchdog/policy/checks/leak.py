"""A namespace that should be short-lived still holds GPUs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from watchdog.model import Cluster, Moment, Source, Subject
from watchdog.model.facts import MOST_NAMED, Leak, LeakedWorkload
from watchdog.policy.detection import Detection, Detections
from watchdog.policy.state import Tracked
from watchdog.policy.thresholds import Rulebook, priced


def find(cluster: Cluster, fleet: Iterable[Tracked], now: Moment) -> dict[str, list[Tracked]]:
    """Returns the workloads that are too old, by namespace.

    It is their own age that counts: a namespace that is used again each night can be old while all in it is new.
    """
    old = defaultdict(list)
    for each in fleet if cluster.leak_after else ():
        owner, started = each.listed.owner or "", each.judged.started
        too_old = started and now.epoch - started >= cluster.leak_after
        if too_old and any(fnmatchcase(owner, glob) for glob in cluster.leak_owners):
            old[owner].append(each)
    return old


def check(source: Source, leaked: Mapping[str, list[Tracked]], rules: Rulebook, now: Moment) -> Detections:
    """Returns a detection for each namespace that `find` returned."""
    found: Detections = {}
    for namespace, old in leaked.items():
        key, workloads = f"{source.key}/leak {namespace}", [each.judged for each in old]
        subject = Subject(
            key,
            key,
            source.lane,
            namespace,
            f"Cluster {source.name}",
            type="namespace",
            owner=namespace,
            labels={"cluster": source.name, "namespace": namespace},
            usd_per_hour=sum(each.usd_per_hour or 0 for each in workloads) or None,
        )
        named = tuple(
            LeakedWorkload(each.judged.name, each.judged.gpu_count or 0, each.state.status)
            for each in old[:MOST_NAMED]
        )
        facts = Leak(sum(place.gpus for each in workloads for place in each.placement), len(old), named)
        age = now.epoch - min(each.started or now.epoch for each in workloads)
        thresholds = rules.thresholds_for(subject)
        found[key] = Detection(priced(subject, thresholds), facts, thresholds.schedule(0), age)
    return found
