"""A scheduler shows something to be wrong with one of its machines."""

from collections.abc import Mapping

from watchdog.model import Cluster, Moment, Outcome, Source, Subject
from watchdog.model.facts import DoubleBound, NodeRestarting, NodeVanished
from watchdog.policy.detection import SECOND_LOOK, ActiveCondition, Detection, Detections
from watchdog.policy.thresholds import Rulebook
from watchdog.policy.timer import DoesNotHold

# A machine that has been away for this long has been taken out of the pool.
_ABSENCE_SECONDS = 86400
_IDS = {NodeRestarting: "restarts", NodeVanished: "vanished", DoubleBound: "bound"}


def check(
    source: Source, cluster: Cluster, active: Mapping[str, ActiveCondition], rules: Rulebook, now: Moment
) -> Detections:
    present = {node.name for node in cluster.nodes}
    found: Detections = {
        key: None if now.epoch - each.last_seen.epoch < _ABSENCE_SECONDS else DoesNotHold(Outcome.OUT_OF_USE)
        for key, each in active.items()
        if each.subject.name not in present
    }
    for node, facts in cluster.defects:
        key = f"{source.key}/{_IDS[type(facts)]} {node}"
        subject = Subject(
            key,
            key,
            source.lane,
            node,
            f"Cluster {source.name}",
            type="node",
            labels={"cluster": source.name},
        )
        # A node's slots are not all refreshed at once, so a double binding has to be seen in two listings.
        after = SECOND_LOOK if isinstance(facts, DoubleBound) else 0
        found[key] = Detection(subject, facts, rules.thresholds_for(subject).schedule(after))
    return found
