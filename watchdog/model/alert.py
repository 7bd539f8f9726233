"""What a person is told."""

from dataclasses import dataclass
from enum import StrEnum

from watchdog.model.sample import Evidence
from watchdog.model.workload import Workload


class Kind(StrEnum):
    ADVISORY = "gpu-idle-advisory"
    ESCALATION = "gpu-idle-escalation"
    REMINDER = "gpu-idle-reminder"
    WIDTH = "gpu-width-advisory"
    HANG = "gpu-hang-suspected"
    FAULT = "gpu-fault"
    UNOBSERVABLE = "gpu-unobservable"
    LANE_BLIND = "lane-blind"
    RUN_DONE = "run-done"
    RUN_FAILED = "run-failed"
    RUN_VANISHED = "run-vanished"
    RUN_LINGERING = "run-lingering"
    STUCK_STOPPING = "vm-stuck-stopping"
    QUOTA = "quota-exhausted"
    CONTENTION = "gpu-contention"
    LEAK = "gpu-leak"
    DOUBLE_BOUND = "gpu-double-bound"
    STATE = "state-unsaved"
    DIGEST = "digest"
    RESOLVED = "resolved"


@dataclass(frozen=True)
class Alert:
    """The facts of one message."""

    kind: Kind
    loud: bool
    time: float
    workload: Workload
    """Or a stand-in for the lane, login node or cluster that the alert is about."""
    seconds: float = 0.0
    wasted_usd: float | None = None
    phase: str | None = None
    cause: str = ""
    """Which case of its kind this is. The wording depends on it."""
    topic: str = "idle"
    """The condition that it is about. With the workload and `since`, this ties an episode's messages together."""
    since: float = 0.0
    repeat: bool = False
    """It is a reminder."""
    detail: str = ""
    lines: tuple[str, ...] = ()
    link: tuple[str, str] | None = None
    """A text and an address, beside the link to the console."""
    cards: int | None = None
    """How many of the workload's GPUs it is about, when not all."""
    gpu_hours: float | None = None
    evidence: Evidence | None = None
    waiting: int = 0
    """The jobs that are waiting for GPUs on its cluster."""
    never_worked: bool = False
    """The workload has been watched since it started, and has not once used its GPUs."""
