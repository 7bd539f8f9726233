"""The values that flow from lanes, through probes and the policy, to a person."""

from watchdog.model.alert import Alert, Kind
from watchdog.model.endpoint import Endpoint, Route, SshOptions, Tunnel
from watchdog.model.listing import EVERYTHING, Cluster, Defect, Machine, Node, Snapshot, Waiting
from watchdog.model.sample import Evidence, Gpu, Moment, Sample
from watchdog.model.workload import Barrier, Placed, Share, Workload

__all__ = [
    "EVERYTHING",
    "Alert",
    "Barrier",
    "Cluster",
    "Defect",
    "Endpoint",
    "Evidence",
    "Gpu",
    "Kind",
    "Machine",
    "Moment",
    "Node",
    "Placed",
    "Route",
    "Sample",
    "Share",
    "Snapshot",
    "SshOptions",
    "Tunnel",
    "Waiting",
    "Workload",
]
