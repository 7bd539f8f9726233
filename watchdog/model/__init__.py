"""The values that flow from lanes, through the probe and the engine, to a person.

The typed facts of each alert are in `model.facts`, and the reasons for a workload's state in `model.reasons`.
"""

from watchdog.model.alert import Alert, Circumstances
from watchdog.model.endpoint import Endpoint, Route, SshOptions, Tunnel
from watchdog.model.kinds import Condition, Kind, Outcome, Tier
from watchdog.model.listing import EVERYTHING, Cluster, Listing, Node, NodeDefect, Source, WaitingJob
from watchdog.model.machine import Machine, Presence, QuotaUse, RunFile, RunFiles, RunLog, RunVerdict
from watchdog.model.sample import Evidence, Gpu, Moment, Sample
from watchdog.model.subject import Subject
from watchdog.model.workload import Access, Barrier, Placed, Share, Workload

__all__ = [
    "EVERYTHING",
    "Access",
    "Alert",
    "Barrier",
    "Circumstances",
    "Cluster",
    "Condition",
    "Endpoint",
    "Evidence",
    "Gpu",
    "Kind",
    "Listing",
    "Machine",
    "Moment",
    "Node",
    "NodeDefect",
    "Outcome",
    "Placed",
    "Presence",
    "QuotaUse",
    "Route",
    "RunFile",
    "RunFiles",
    "RunLog",
    "RunVerdict",
    "Sample",
    "Share",
    "Source",
    "SshOptions",
    "Subject",
    "Tier",
    "Tunnel",
    "WaitingJob",
    "Workload",
]
