"""What each alert says, as data. `wording.alerts` puts each class into words, and `store.forms` stores it.

A class names its `condition`, and the `kind` of its alerts unless `Alert.kind` works that out.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

from watchdog.model.kinds import Condition, Kind, Outcome
from watchdog.model.machine import RunFiles, RunLog, RunVerdict
from watchdog.model.reasons import Reason, SomeIdle, Spinning

# A message names this many of a long list, and counts the rest.
MOST_NAMED = 5


@dataclass(frozen=True)
class Idle:
    """All of a workload's GPUs are idle."""

    condition: ClassVar = Condition.IDLE
    cpu_only_phase: bool = False
    """It escalates early, because it holds several GPUs in a phase that needs none."""
    never_worked: bool = False
    """It has been watched since it started, and has not once used its GPUs."""
    spikes: bool = False
    """A sample of this episode read above 0%."""
    cards: SomeIdle | None = None
    """On a shared host, the cards that are held. The others are free."""


@dataclass(frozen=True)
class CrashLoop:
    """A machine or job restarts again and again without working."""

    condition: ClassVar = Condition.CRASH_LOOP
    restarts: int
    unobservable: Reason | None = None
    """Why its runs give no usable sample, if they do not. Then it is not called idle."""


@dataclass(frozen=True)
class PartialIdle:
    """Some of a workload's GPUs have long been idle while the others work."""

    condition: ClassVar = Condition.PARTIAL_IDLE
    kind: ClassVar = Kind.PARTIAL_IDLE
    idle: SomeIdle


@dataclass(frozen=True)
class LowUse:
    """A workload works, but barely. The figures are of the last `window` seconds."""

    condition: ClassVar = Condition.LOW_USE
    kind: ClassVar = Kind.LOW_USE
    percent: float
    """The mean utilisation of its busiest card."""
    window: float
    busy_share: float
    """Of its samples."""
    unused_share: float
    """Of all its cards."""
    held: SomeIdle | None = None
    """On a shared host, the cards that are held. The others are free."""


@dataclass(frozen=True)
class UnusedRuns:
    """Runs of one family have ended without using their GPUs."""

    condition: ClassVar = Condition.UNUSED_RUNS
    kind: ClassVar = Kind.UNUSED_RUNS
    count: int
    latest: str
    """What its provider calls the latest of them."""


@dataclass(frozen=True)
class Hang:
    """A workload's GPUs spin, as in a stuck collective."""

    condition: ClassVar = Condition.HANG
    kind: ClassVar = Kind.HANG
    cards: Spinning
    earlier_watts: float | None = None
    """What a card drew before, if that was at least twice as much."""
    held: SomeIdle | None = None
    """On a shared host, the cards that are held. The others are free."""


@dataclass(frozen=True)
class Fault:
    """A card has failed."""

    condition: ClassVar = Condition.FAULT
    kind: ClassVar = Kind.FAULT
    reason: Reason


@dataclass(frozen=True)
class Unobservable:
    """A workload gives no usable sample."""

    condition: ClassVar = Condition.UNOBSERVABLE
    kind: ClassVar = Kind.UNOBSERVABLE
    reason: Reason
    booting: bool = False


@dataclass(frozen=True)
class BlindSpot:
    """A source cannot be listed, or a gateway cannot be reached."""

    condition: ClassVar = Condition.BLIND_SPOT
    kind: ClassVar = Kind.LANE_BLIND
    cause: Literal["listing", "partial", "gateway", "expired"]
    reason: Reason
    hidden: int
    """The number of known workloads behind it."""


@dataclass(frozen=True)
class UnreadableJobs:
    """Some jobs of a cluster cannot be sampled, because of how the cluster is set up."""

    condition: ClassVar = Condition.UNREADABLE_JOBS
    kind: ClassVar = Kind.UNOBSERVABLE
    cause: Literal["adopted", "shared", "managed"]
    reason: Reason
    jobs: int


@dataclass(frozen=True)
class RunEnded:
    """A detached run is done, has failed or has vanished."""

    condition: ClassVar = Condition.RUN_ENDED
    verdict: RunVerdict
    files: RunFiles
    log: RunLog | None = None


@dataclass(frozen=True)
class RunUnreadable:
    """A detached run's bucket cannot be read."""

    condition: ClassVar = Condition.RUN_UNREADABLE
    kind: ClassVar = Kind.UNOBSERVABLE
    problem: str


@dataclass(frozen=True)
class Lingering:
    """A VM is still running after its work has ended."""

    condition: ClassVar = Condition.LINGERING
    kind: ClassVar = Kind.RUN_LINGERING
    phase: str | None
    """The phase that says so, or `None` if its run's marker does."""
    gpus_working: bool = False


@dataclass(frozen=True)
class StuckStopping:
    """A VM has been stopping for too long, and holds quota meanwhile."""

    condition: ClassVar = Condition.STUCK_STOPPING
    kind: ClassVar = Kind.STUCK_STOPPING
    cpus: int | None = None


@dataclass(frozen=True)
class QuotaHolder:
    """A VM that holds some of a quota for nothing."""

    name: str
    amount: float
    waste: Condition


@dataclass(frozen=True)
class QuotaFull:
    """A quota is full, and VMs that do nothing hold some of it."""

    condition: ClassVar = Condition.QUOTA_FULL
    kind: ClassVar = Kind.QUOTA
    metric: str
    region: str | None
    limit: float = 0
    holders: tuple[QuotaHolder, ...] = ()


@dataclass(frozen=True)
class LeakedWorkload:
    """A workload that should have been cleaned up."""

    name: str
    gpus: int
    status: str


@dataclass(frozen=True)
class Leak:
    """A namespace that should be short-lived still holds GPUs."""

    condition: ClassVar = Condition.LEAK
    kind: ClassVar = Kind.LEAK
    gpus: int = 0
    count: int = 0
    named: tuple[LeakedWorkload, ...] = ()
    """The first `MOST_NAMED` of `count` workloads."""


@dataclass(frozen=True)
class BlockedJob:
    """A job that would run but for GPUs that are held and not used."""

    name: str
    owner: str
    gpus: int
    seconds: float


@dataclass(frozen=True)
class Blocker:
    """A workload that holds GPUs for nothing while others wait."""

    name: str
    owner: str | None
    gpus: int | None
    waste: Condition
    seconds: float = 0
    idle_gpus: int | None = None
    """Set if only some of its GPUs are idle."""


@dataclass(frozen=True)
class Contention:
    """Jobs wait for GPUs that others hold and do not use. Each list has the first `MOST_NAMED`."""

    condition: ClassVar = Condition.CONTENTION
    kind: ClassVar = Kind.CONTENTION
    blocked_count: int = 0
    blocked: tuple[BlockedJob, ...] = ()
    blocker_count: int = 0
    blockers: tuple[Blocker, ...] = ()


@dataclass(frozen=True)
class NodeRestarting:
    """The scheduler's daemon on a node keeps restarting."""

    condition: ClassVar = Condition.NODE_DEFECT
    kind: ClassVar = Kind.FAULT


@dataclass(frozen=True)
class NodeVanished:
    """A node left its pool while it ran jobs."""

    condition: ClassVar = Condition.NODE_DEFECT
    kind: ClassVar = Kind.FAULT
    slots: int = 0


@dataclass(frozen=True)
class DoubleBound:
    """A node has given one card to more slots than it is offered to."""

    condition: ClassVar = Condition.NODE_DEFECT
    kind: ClassVar = Kind.DOUBLE_BOUND
    device: str = ""
    claims: int = 0
    slots: tuple[str, ...] = ()


@dataclass(frozen=True)
class StateUnsaved:
    """The daemon cannot write its state."""

    condition: ClassVar = Condition.STATE_UNSAVED
    kind: ClassVar = Kind.STATE_UNSAVED
    error: str


@dataclass(frozen=True)
class StateSetAside:
    """The state file was corrupt, and has been renamed to `path`. What could be read of it was kept."""

    condition: ClassVar = Condition.STATE_SET_ASIDE
    kind: ClassVar = Kind.STATE_UNSAVED
    path: str
    damaged: tuple[str, ...] | None = None
    """The tables that have lost rows, or `None` if nothing could be read."""


@dataclass(frozen=True)
class StateRestored:
    """The state file was deleted or replaced under the daemon, which has saved what it holds again."""

    condition: ClassVar = Condition.STATE_SET_ASIDE
    kind: ClassVar = Kind.STATE_UNSAVED
    path: str
    aside: str | None = None
    """Where the strange file was put, if there was one."""
    overwritten: bool = False
    """The daemon's own file was written over, and its history with it."""


@dataclass(frozen=True)
class WatchdogGap:
    """Nothing was watched between two times."""

    condition: ClassVar = Condition.WATCHDOG_GAP
    kind: ClassVar = Kind.WATCHDOG_GAP
    start: float
    end: float
    was_running: bool = False
    """The process stood still, and was not started anew."""


@dataclass(frozen=True)
class ReloadRefused:
    """A new config has mistakes, so the old one runs on."""

    condition: ClassVar = Condition.RELOAD_REFUSED
    kind: ClassVar = Kind.RELOAD_REFUSED
    error: str


@dataclass(frozen=True)
class RecordsSetAside:
    """Single records could not be read, and were moved to a table of their own in the file at `path`."""

    condition: ClassVar = Condition.STATE_SET_ASIDE
    kind: ClassVar = Kind.STATE_UNSAVED
    path: str
    count: int
    named: tuple[str, ...]
    """The table and key of the first `MOST_NAMED`."""


@dataclass(frozen=True)
class Waste:
    """What one workload, or the whole fleet, wasted. Hours with no price are never counted as $0."""

    usd: float | None
    unpriced_gpu_hours: float
    name: str = ""
    owner: str | None = None


@dataclass(frozen=True)
class BillSummary:
    """The totals of a period, and the workloads that wasted the most."""

    seconds: float
    held_gpu_hours: float
    idle_gpu_hours: float
    unobserved_gpu_hours: float
    total: Waste
    worst: tuple[Waste, ...]
    spent_usd: float | None = None
    unpriced_gpu_hours: float = 0.0
    low_use_gpu_hours: float | None = None
    previous: "BillSummary | None" = None
    """The period before, if the history covers it."""


@dataclass(frozen=True)
class Digest:
    """The daily or weekly summary."""

    condition: ClassVar = Condition.DIGEST
    kind: ClassVar = Kind.DIGEST
    bill: BillSummary | None
    error: str | None = None
    """Why there is no bill."""
    storage: tuple[tuple[str, float], ...] = ()
    """The name of each stopped pod that pays for storage, and its dollars a month."""


@dataclass(frozen=True)
class MissedAlert:
    """The last that was said of an episode which quiet hours kept from ringing."""

    headline: str
    owner: str | None
    time: float
    state: Literal["open", "over", "once"]


@dataclass(frozen=True)
class QuietHoursEnded:
    """The summary of the episodes that would have rung in one channel."""

    condition: ClassVar = Condition.DIGEST
    kind: ClassVar = Kind.DIGEST
    listed: tuple[MissedAlert, ...]
    count: int
    open: int
    usd_per_hour: float
    """Of those that are still open."""


@dataclass(frozen=True)
class OwnerUnreachable:
    """A destination refuses messages to an owner's own channel."""

    condition: ClassVar = Condition.OWNER_UNREACHABLE
    kind: ClassVar = Kind.OWNER_UNREACHABLE
    owner: str
    destination: str
    error: str


@dataclass(frozen=True)
class Preworded:
    """An alert that stored format 1 kept only as sentences. Nothing but its migration makes one."""

    condition: Condition
    kind: Kind
    headline: str
    lines: tuple[str, ...]
    log: RunLog | None = None


Facts = (
    Idle
    | CrashLoop
    | PartialIdle
    | LowUse
    | UnusedRuns
    | Hang
    | Fault
    | Unobservable
    | BlindSpot
    | UnreadableJobs
    | RunEnded
    | RunUnreadable
    | Lingering
    | StuckStopping
    | QuotaFull
    | Leak
    | Contention
    | NodeRestarting
    | NodeVanished
    | DoubleBound
    | StateUnsaved
    | StateSetAside
    | StateRestored
    | RecordsSetAside
    | WatchdogGap
    | ReloadRefused
    | Digest
    | OwnerUnreachable
    | QuietHoursEnded
    | Preworded
)


@dataclass(frozen=True)
class Resolved:
    """An episode that was announced has ended."""

    kind: ClassVar = Kind.RESOLVED
    condition: Condition
    outcome: Outcome
    last: Facts | None = None
    """The latest facts of a condition that is found in listings."""
