"""What holds GPUs."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from watchdog.model.endpoint import Endpoint


@dataclass(frozen=True)
class Share:
    """The GPUs that a workload holds on one machine."""

    endpoint: Endpoint
    indexes: tuple[int, ...] | None = None
    """The scheduler's device numbers; `None` is the whole machine."""
    job: str | None = None
    """The scheduler's job id, for logins that land inside a job."""
    order: Literal["auto", "pci", "minor"] = "auto"
    """What `indexes` count."""
    devices: tuple[str, ...] = ()
    """In place of `indexes`: the starts of the cards' UUIDs, or CUDA's numbers as `CUDA0`."""

    @property
    def count(self) -> int | None:
        """`None` is the whole machine."""
        return len(self.devices) or (None if self.indexes is None else len(self.indexes))


@dataclass(frozen=True)
class Barrier:
    """Something that hides many workloads at once. It is reported once, not for each of them."""

    kind: Literal["gateway", "expired", "listing", "adopted", "shared", "unsampled"]
    """A dead login node or bastion; an MFA socket that has closed; a failed listing; logins that land in
    another job; cards that several jobs share; a cluster that was given no source of samples."""
    name: str = ""


class Placed(NamedTuple):
    """GPUs of one kind on one node of a cluster."""

    node: str
    gpus: int
    kind: str = ""


@dataclass(frozen=True)
class Workload:
    """One run of a VM, pod or job, or a listed host."""

    id: str
    """The provider's id plus the start time. Names and addresses get reused."""
    lineage: str
    """The provider's id alone, which all runs of one machine or job share."""
    lane: str
    name: str
    place: str = ""
    """Where it runs, in words."""
    scope: str = ""
    """The part of a listing that shows it, such as a zone."""
    stage: Literal["queued", "booting", "running"] = "running"
    owner: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    gpu_count: int | None = None
    gpu_type: str | None = None
    usd_per_hour: float | None = None
    price_is_estimate: bool = False
    own_hardware: bool = False
    started: float | None = None
    deadline: float | None = None
    link: str | None = None
    shares: tuple[Share, ...] = ()
    obstacle: str | None = None
    """Why it has no shares to sample."""
    stated_phase: str | None = None
    """The phase that the provider relays, which has no timestamp. Empty: none is set. `None`: not read."""
    phase_log: str | None = None
    """A glob for its log files, on its first share."""
    barrier: Barrier | None = None
    """What its obstacle is part of."""
    launcher: Endpoint | None = None
    """It is sampled by a job step that is started here, and not over SSH to its nodes."""
    sample_every: float | None = None
    """The least time between two such steps."""
    sampled_by: str | None = None
    """Its samples come with its listing, and this says where from."""
    prometheus: str | None = None
    """It is sampled through the Prometheus of this key: by `pod`, or else by its shares."""
    pod: str | None = None
    placement: tuple[Placed, ...] = ()
    """On a cluster, what it holds there."""
    idle_ok: float | None = None
    """The seconds of idleness that its owner has declared."""
    remainder: bool = False
    """It is what other workloads have left of a machine."""
    unlisted_since: float | None = None
    """Its lane has been unable to list it since then, so it may have ended."""
    provider_id: str | None = None
    """What its provider calls it, which tells it from others of its name."""
    collective: bool = False
    """It stands for a project, a cluster or the like. Its name is not a workload's, and no rule matches that."""
