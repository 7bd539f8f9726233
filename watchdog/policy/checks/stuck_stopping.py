"""A VM has been stopping for too long. It holds its quota until it has stopped."""

from collections.abc import Iterable

from watchdog.model import Machine
from watchdog.model.facts import StuckStopping
from watchdog.policy.detection import Detection, Detections
from watchdog.policy.thresholds import Rulebook, priced


def applies_to(machine: Machine) -> bool:
    return machine.presence == "stopping" and bool(machine.workload.gpu_count or machine.run_prefix)


def check(machines: Iterable[Machine], rules: Rulebook) -> Detections:
    found: Detections = {}
    for machine in filter(applies_to, machines):
        workload, thresholds = machine.workload, rules.thresholds_for(machine.workload)
        if thresholds.linger_after:
            found[workload.lineage] = Detection(
                priced(workload, thresholds),
                StuckStopping(machine.cpus),
                thresholds.schedule(thresholds.linger_after),
                scope=workload.scope,
            )
    return found
