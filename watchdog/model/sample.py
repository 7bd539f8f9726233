"""What was seen of a workload, and when.

These are never changed. Most are not frozen, because they are made by the million and that takes four times as long.
"""

from dataclasses import dataclass

from watchdog.model.workload import Barrier


@dataclass(slots=True)
class Moment:
    """A point in time. Durations come from `steady`, so that a jump of the system clock is none."""

    epoch: float
    steady: float
    clock: str = ""
    """Names the steady clock. Readings of two clocks (before and after a reboot) cannot be compared."""


@dataclass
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
    """Above 0 while it encodes or decodes video or images: its sessions, or its busiest engine's percentage."""
    mig: bool = False
    fault: str | None = None
    processes: int | None = None
    node: str | None = None
    """Set when its workload spans several."""
    user: str | None = None
    """On a shared host, whose process holds the most of its memory."""


@dataclass(frozen=True)
class Evidence:
    """What else a workload with little GPU use is doing. It shapes an alert's words, and never decides one."""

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


@dataclass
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
    patchy: bool = False
    """Its source can drop a card's figures, so a card that is missing has not failed."""
    lost: str | None = None
    """What nvidia-smi said of a card of this workload that it cannot reach."""
    evidence: Evidence | None = None
    overdue: bool = False
    """It stands in for a sample that has not come."""
