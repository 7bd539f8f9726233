"""What holds GPUs, and how to reach them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from watchdog.model.endpoint import Endpoint
from watchdog.model.subject import Subject

Level = Literal["job", "pod", "machine", "host"]
"""What sort of thing a workload is. Each of these can run inside those after it."""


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
    sluid: str | None = None
    """A Slurm job's other id, which may be the name of its cgroup."""

    @property
    def count(self) -> int | None:
        """The number of cards, or `None` for the whole machine."""
        return len(self.devices) or (None if self.indexes is None else len(self.indexes))


@dataclass(frozen=True)
class Barrier:
    """Something that hides many workloads at once. It is reported once, not for each of them."""

    cause: Literal[
        "gateway",  # A login node or bastion is down.
        "expired",  # An MFA socket has closed.
        "listing",  # The listing, which carries the samples, has failed.
        "adopted",  # Logins land in another job.
        "shared",  # Several jobs share the cards.
        "unsampled",  # The cluster was given no source of samples.
        "managed",  # The nodes of a managed cluster do not let us in.
    ]
    name: str = ""


class Placed(NamedTuple):
    """GPUs of one kind on one node of a cluster."""

    node: str
    gpus: int
    kind: str = ""


class Family(NamedTuple):
    """The job array or the controller that a workload is one of."""

    id: str
    name: str


@dataclass(frozen=True)
class Access:
    """How the probe gets a workload's samples, or why it cannot."""

    shares: tuple[Share, ...] = ()
    obstacle: str | None = None
    """Why it has no shares to sample."""
    barrier: Barrier | None = None
    """Set when the same obstacle hides other workloads too."""
    phase_log: str | None = None
    """A glob for its log files, on its first share."""
    launcher: Endpoint | None = None
    """It is sampled by a job step that is started here, and not over SSH to its nodes."""
    sample_every: float | None = None
    """The least time between two such steps."""
    sampled_by: str | None = None
    """Its samples come with its listing, and this says where from."""
    prometheus: str | None = None
    """It is sampled through the Prometheus of this key: by `pod`, or else by its shares."""
    pod: str | None = None
    blind_after: float | None = None
    """How long a gateway may hide it before that is reported, if that differs from its source's time."""
    refusal_advice: str | None = None
    """What to do if its machine refuses our SSH key, where the usual advice would be wrong."""


@dataclass(frozen=True, kw_only=True)
class Workload(Subject):
    """One run of a VM, pod or job, or a listed host, as its lane describes it."""

    level: Level = "machine"
    scope: str = ""
    """The part of a listing that shows it, such as a zone."""
    stage: Literal["queued", "booting", "running"] = "running"
    started: float | None = None
    stated_phase: str | None = None
    """The phase that the provider relays, which has no timestamp. Empty: none is set. `None`: not read."""
    idle_ok: float | None = None
    """The seconds of idleness that its owner has declared."""
    placement: tuple[Placed, ...] = ()
    """On a cluster, what it holds there."""
    family: Family | None = None
    shared: bool = False
    """Several people use it without a scheduler, so a card that nobody holds is free, not idle."""
    access: Access = Access()
