"""What the engine must get back after a restart, and the changes to it that it hands out to be saved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from watchdog.model import Alert, Condition, Machine, Moment, Outcome, Sample, WaitingJob, Workload
from watchdog.policy.detection import ActiveCondition
from watchdog.policy.gaps import gap
from watchdog.policy.state import PreviousRun, Tracked, WorkloadState
from watchdog.policy.waste import Waste, waste_of


@dataclass(frozen=True)
class DetachedRun:
    """A run that is followed through its bucket, and remembered after its VM is gone."""

    name: str
    zone: str
    machine: Machine | None = None
    """As it was last seen."""
    absences: int = 0
    """The good listings in a row without its VM."""
    settled: float | None = None
    """When its result became known."""
    ended: float | None = None
    again: bool = False
    """Its VM was started again after a marker, perhaps only to be looked at. It cannot vanish."""


class SavedWorkload(NamedTuple):
    """A workload as it was when the daemon last ran."""

    source: str
    listed: Workload
    state: WorkloadState


@dataclass
class Records:
    """All that an engine starts from."""

    workloads: list[SavedWorkload] = field(default_factory=list)
    previous_runs: dict[str, PreviousRun] = field(default_factory=dict)
    """By lineage."""
    conditions: dict[tuple[Condition, str], ActiveCondition] = field(default_factory=dict)
    detached_runs: dict[tuple[str, str], DetachedRun] = field(default_factory=dict)
    """By source and prefix."""
    last_tick: Moment | None = None


@dataclass(slots=True)
class WorkloadChanged:
    """A workload's description, thresholds or state changed, other than by a sample."""

    tracked: Tracked
    is_new: bool = False


@dataclass(slots=True)
class Judged:
    """A sample was judged, and `tracked.state` is the result."""

    tracked: Tracked
    sample: Sample
    """Without the cards of other workloads."""
    before: WorkloadState
    now: Moment

    @property
    def seconds(self) -> float:
        """The observed time since the workload's last sample."""
        return gap(self.before.last_seen, self.now, self.sample.interval).observed

    @property
    def waste(self) -> tuple[Waste, ...]:
        """What the sample adds to the waste. It is to be read before the engine's next event."""
        return waste_of(self.before, self.tracked.state, self.sample, self.seconds)


@dataclass(slots=True)
class WorkloadEnded:
    """A workload is no longer watched."""

    tracked: Tracked
    outcome: Outcome


@dataclass(slots=True)
class PreviousRunChanged:
    """With `None`, the machine or job is long gone, and all that is kept of it can go."""

    lineage: str
    previous: PreviousRun | None


@dataclass(slots=True)
class ConditionChanged:
    """A condition that is found in listings was timed or, with `None`, has ended."""

    condition: Condition
    id: str
    active: ActiveCondition | None


@dataclass(slots=True)
class DetachedRunChanged:
    """With `None`, the run is forgotten."""

    source: str
    prefix: str
    run: DetachedRun | None


@dataclass(slots=True)
class QueueObserved:
    """These jobs have waited on a cluster for another `seconds`."""

    cluster: str
    waiting: Sequence[WaitingJob]
    seconds: float


Change = (
    WorkloadChanged
    | Judged
    | WorkloadEnded
    | PreviousRunChanged
    | ConditionChanged
    | DetachedRunChanged
    | QueueObserved
)
Output = Alert | Change
