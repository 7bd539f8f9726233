"""Whatever an alert can be about."""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Literal

SubjectType = Literal[
    "workload",
    "family",
    "detached-run",
    "node",
    "namespace",
    "cluster",
    "project",
    "source",
    "gateway",
    "watchdog",
]
Billing = Literal[
    "running",  # It costs while it runs.
    "until-terminated",  # Shutting it down saves nothing.
    "reserved",  # Its reservation costs the same with or without it.
    "prepaid",  # Its whole time has been paid for.
]


@dataclass(frozen=True)
class Subject:
    """A workload, or something larger such as a cluster. It has what rules match on and messages show."""

    id: str
    """For a workload, the provider's id plus the start time. Names and addresses get reused."""
    lineage: str
    """The id that all runs of one machine or job share. Snoozes and message threads follow it."""
    lane: str
    name: str
    place: str = ""
    """Where it is, in words."""
    _: KW_ONLY
    type: SubjectType = "workload"
    provider_id: str | None = None
    """What its provider calls it, which tells it from others of its name."""
    owner: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    gpu_count: int | None = None
    gpu_type: str | None = None
    usd_per_hour: float | None = None
    price_is_estimate: bool = False
    billing: Billing = "running"
    own_hardware: bool = False
    """Nobody pays for it by the hour."""
    deadline: float | None = None
    """When its provider will end it."""
    link: str | None = None

    @property
    def is_collective(self) -> bool:
        """Whether it stands for many workloads, so that a rule's `name` must not match its name."""
        return self.type in ("cluster", "project", "source", "gateway", "watchdog")

    def as_subject(self) -> "Subject":
        """Returns these fields alone, without those that a subclass adds."""
        return Subject(**{each.name: getattr(self, each.name) for each in fields(Subject)})


WATCHDOG = Subject("gpu-watchdog", "gpu-watchdog", "", "gpu-watchdog", type="watchdog")
"""The subject of alerts about the daemon itself."""
