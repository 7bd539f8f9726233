"""A quota is full, and VMs that are idle, lingering or stuck hold some of it."""

from collections.abc import Iterable, Mapping

from watchdog.model import Condition, QuotaUse, Source, Subject
from watchdog.model.facts import QuotaFull, QuotaHolder
from watchdog.policy.detection import Detection, Detections
from watchdog.policy.thresholds import Rulebook


def check(
    source: Source, quotas: Iterable[QuotaUse], waste: Mapping[str, Condition], rules: Rulebook
) -> Detections:
    """`quotas` are those that wasteful VMs hold, and `waste` says by id what is wrong with each of these."""
    found: Detections = {}
    for quota in quotas:
        key = f"{source.name} quota {quota.region or 'global'} {quota.metric}"
        holders = tuple(
            QuotaHolder(machine.workload.name, amount, waste[machine.workload.id])
            for machine, amount in quota.holders
            if machine.workload.id in waste
        )
        if quota.limit is None:
            found[key] = None
        elif quota.full and holders:
            subject = Subject(key, key, source.lane, source.name, type="project")
            facts = QuotaFull(quota.metric, quota.region, quota.limit, holders)
            found[key] = Detection(subject, facts, rules.thresholds_for(subject).schedule(0))
    return found
