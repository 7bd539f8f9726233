"""The values that flow from lanes, through probes and the policy, to a person."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

EVERYTHING = "*"
"""The scope of a listing that failed as a whole."""


@dataclass(frozen=True)
class Moment:
    """A point in time. Durations come from `steady`, so that a jump of the system clock is none."""

    epoch: float
    steady: float
    clock: str = ""
    """Names the steady clock. Readings of two clocks (before and after a reboot) cannot be compared."""


@dataclass(frozen=True)
class SshOptions:
    """How to log in. `None` leaves a choice to the ssh config file."""

    user: str | None = None
    port: int | None = None
    key_file: str | None = None
    known_hosts: str | None = None
    config_file: str | None = None
    jump: str | None = None
    timeout: float = 45.0
    client: Literal["builtin", "openssh"] = "builtin"


@dataclass(frozen=True)
class Tunnel:
    """A way to a VM through Google's Identity-Aware Proxy."""

    url: str
    project: str
    zone: str
    instance: str
    interface: str
    credentials_file: str | None


@dataclass(frozen=True)
class Route:
    """One way to a machine."""

    address: str
    tunnel: Tunnel | None = None
    guess: bool = False
    """Another machine may have this address, so it is used only once the host key is known."""


@dataclass(frozen=True)
class Endpoint:
    """A machine that the probe runs on. Equal endpoints share one connection."""

    name: str
    """What a person calls it, and gives to `forget-key`."""
    host: str | None
    """An address or an ssh config alias; `None` is the control host itself."""
    ssh: SshOptions = SshOptions()
    via: "Endpoint | None" = None
    """The login node in front of it."""
    routes: tuple[Route, ...] = ()
    """The ways to try, in order, when there is more to it than `host`."""
    identity: str | None = None
    """On a cloud, where addresses get reused: what its host key is pinned on."""
    host_keys: tuple[str, ...] = ()
    """The host keys that its provider publishes."""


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
    placement: tuple[tuple[str, int], ...] = ()
    """On a cluster, each of its nodes and the GPUs that it holds there."""
    idle_ok: float | None = None
    """The seconds of idleness that its owner has declared."""
    remainder: bool = False
    """It is what other workloads have left of a machine."""
    unlisted_since: float | None = None
    """Its lane has been unable to list it since then, so it may have ended."""


@dataclass(frozen=True)
class Machine:
    """A VM in any state, with or without GPUs, as detached runs and quotas see it."""

    workload: Workload
    presence: Literal["starting", "running", "stopping", "halted"]
    machine_type: str
    accelerator: str = ""
    cpus: int | None = None
    spot: bool = False
    run_prefix: str | None = None

    @property
    def holds_quota(self) -> bool:
        return self.presence != "halted" and self.workload.stage != "queued"


class Node(NamedTuple):
    name: str
    gpus: int
    used: int
    """By anyone, watched or not."""
    usable: bool
    """It is not cordoned, drained or down."""


class Waiting(NamedTuple):
    """Work that is queued for want of GPUs."""

    name: str
    owner: str
    gpus: int
    since: float | None
    per_node: int = 1
    """It takes them in lots of this many on one node."""
    nodes: tuple[str, ...] | None = None
    """Those that it may run on, if not all."""


class Defect(NamedTuple):
    """Something that a scheduler shows to be wrong with one of its machines."""

    kind: "Kind"
    what: str
    node: str
    headline: str
    advice: str


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...] = ()
    waiting: tuple[Waiting, ...] = ()
    defects: tuple[Defect, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    """One listing of a lane."""

    workloads: tuple[Workload, ...] = ()
    unseen: dict[str, str] = field(default_factory=dict)
    """Why a scope, a lineage or `EVERYTHING` could not be listed. What was there is not gone."""
    halted: tuple[str, ...] = ()
    """Lineages that exist but are not running."""
    samples: "dict[str, Sample]" = field(default_factory=dict)
    """New samples, by id, of workloads that are `sampled_by` their provider."""
    barrier: Barrier | None = None
    """What the listing failed on."""
    cluster: Cluster | None = None
    machines: tuple[Machine, ...] = ()
    stored: tuple[tuple[str, float], ...] = ()
    """The name of each halted machine that still pays for storage, and its dollars a month."""
    remarks: tuple[str, ...] = ()
    """What is amiss without hiding anything, such as a filter that matches nothing."""


@dataclass(frozen=True)
class Gpu:
    """One card in one sample. Whatever could not be read is `None`, never 0."""

    uuid: str
    index: int
    util: float | None
    name: str | None = None
    bus: str | None = None
    mem_mib: float | None = None
    mem_util: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    encoders: float | None = None
    mig: bool = False
    fault: str | None = None
    processes: int | None = None
    node: str | None = None
    """Set when its workload spans several."""


@dataclass(frozen=True)
class Evidence:
    """What else a quiet workload is doing. It shapes an alert's words, and never decides one."""

    cores_busy: float | None = None
    cores: float | None = None
    sent: float | None = None
    """Bytes a second, like the next two."""
    received: float | None = None
    disk: float | None = None
    people: int | None = None
    """Terminal logins. Ours has no terminal."""
    gpu_mib: float | None = None
    process: str | None = None
    """The name of the process that holds the most GPU memory."""


@dataclass(frozen=True)
class Sample:
    """What one sweep saw of one workload."""

    gpus: tuple[Gpu, ...] = ()
    problem: str | None = None
    """Why some or all of its GPUs are missing."""
    or_gpus: tuple[Gpu, ...] | None = None
    """The other reading, when the scheduler's device numbers can mean two sets of cards."""
    logged_phase: str | None = None
    boot: str | None = None
    """Changes when the machine reboots."""
    interval: float = 60.0
    """The seconds between samples from this source."""
    barrier: Barrier | None = None
    no_devices: bool = False
    """nvidia-smi ran, and found no cards at all."""
    lost: str | None = None
    """What nvidia-smi said of a card of this workload that it cannot reach."""
    evidence: Evidence | None = None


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
