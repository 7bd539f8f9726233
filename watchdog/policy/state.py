"""All that the policy remembers of a workload, within one run and from one run to the next."""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Literal, NamedTuple

from watchdog.frozen import replace
from watchdog.model import Barrier, Condition, Evidence, Moment, Subject, Workload
from watchdog.model.reasons import NotJudged, Reason
from watchdog.policy.absence import Absence
from watchdog.policy.phase import Phase
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import Cost, Timer

Status = Literal["busy", "idle", "partial", "hung", "fault", "starting", "unknown"]

# A second sample that contradicts an episode, within this many usable ones, ends it. One alone is a stray.
STRAY_WINDOW = 10
# One restart is a person trying again.
CRASH_LOOP_RUNS = 3


@dataclass(frozen=True)
class IdleMemory:
    """What the idle check keeps between samples."""

    samples: int = 0
    """The usable samples of this episode."""
    util_sum: float = 0.0
    """The sum of their busiest cards' utilisation."""
    last_busy: int | None = None
    """The position of the latest stray among those samples."""
    in_doubt: float = 0.0
    """The seconds up to a busy sample. They become idle time if that sample proves a stray."""
    advised_phases: tuple[str, ...] = ()
    escalated_phases: tuple[str, ...] = ()
    """The phases in which each tier has fired, over the workload's life."""
    cards: tuple[int, ...] = ()
    """On a shared host, the positions of the cards that this episode is about."""


@dataclass(frozen=True)
class PartialIdleMemory:
    """What the partial-idle check keeps for each card."""

    seconds: tuple[float | None, ...]
    """How long it has been idle beside working cards; `None` while it works."""
    since_busy: tuple[int, ...]
    """The samples since its last busy one."""
    excess: tuple[float, ...] = ()
    """Its utilisation less `idle_percent`, times the seconds that its clock has run. Above 0, so is its mean."""


class Stretch(NamedTuple):
    """The sums over a few minutes of samples."""

    seconds: float
    samples: int
    busy: int
    util: tuple[float, ...]
    """Each card's utilisation times the seconds."""
    unused: float
    """The GPU-seconds that were held and not used."""
    barely_used: float
    """Those of them that were on busy cards, and so are not idle time."""


@dataclass(frozen=True)
class LowUseMemory:
    """What the low-use check keeps while a workload's mean is low."""

    window: tuple[Stretch, ...]
    """The last `low_use_after`, the oldest first."""
    counted: bool = False
    """It has been found low, and its time is in the timer."""
    new_seconds: float = 0.0
    new_barely_used: float = 0.0
    """What the latest sample has added to that: at first the whole window."""
    longest_pause: float = 0.0
    """The longest idleness that it has come back from."""
    limit: float = 0.0
    """The highest `low_use_percent` that it was judged by. An end that only a lower one gives is not more use."""


@dataclass(frozen=True)
class HangMemory:
    """What the hang check keeps while cards spin."""

    low_watts: float
    high_watts: float
    """The range of the spinning cards' mean power."""
    since_stray: int = STRAY_WINDOW
    """The samples since one that did not look hung."""
    counted: bool = False
    """It has lasted `hang_after`, and its time so far has been booked as waste."""
    seconds: float = 0.0
    """Of its samples that spun. Unlike the timer's, these leave out time that was booked as unobserved."""


@dataclass(frozen=True)
class CrashLoopMemory:
    """The runs of a machine or job since it last worked."""

    runs: int = 1
    this_run: float = 0.0
    """The observed seconds of the present run."""
    last_idle: float | None = None
    """The summed seconds of all runs at the latest idle sample."""


@dataclass(slots=True)
class WorkloadState:
    """What is known of one workload. The policy changes only copies of it, so it can be treated as a value."""

    status: Status = "unknown"
    reason: Reason = NotJudged("not-sampled")
    gpu_util: tuple[float | None, ...] | None = None
    idle_gpus: int | None = None
    """In the latest sample, counting those that spin in a suspected hang; `None` if it was not usable."""
    free_gpus: int = 0
    """In the latest sample, the cards of a shared host that nobody holds."""
    barrier: Barrier | None = None
    evidence: Evidence | None = None
    cards: tuple[str, ...] = ()
    """The longest list of cards that it has shown since its machine booted."""
    gpu_type: str | None = None
    boot: str | None = None
    phase: Phase = Phase()
    last_seen: Moment | None = None
    """The time of its latest sample of any kind."""
    last_usable: Moment | None = None
    """The time of its latest sample that was idle or busy."""
    from_start: bool = False
    """It has been watched without a break since it started."""
    busy_samples: int = 0
    """Capped at two, which prove that it has worked."""
    peak_watts: float = 0.0
    remainder: bool = False
    """Some of its machine's cards belong to other workloads."""
    unlisted_since: float | None = None
    """Its source has been unable to list it since then, so it may have ended."""
    finished: bool = False
    """Its work has ended, so it is reported as lingering in place of idle."""
    absence: Absence | None = None
    comebacks: int = 0
    """How often it has been listed again after it was taken to have ended."""
    first_source: str = ""
    """The key that its source had when it got its id, if the source has been renamed since."""
    earlier: Cost = Cost()
    """The idleness of its earlier runs, since it last worked."""
    holders: dict[Condition, str] = field(default_factory=dict)
    """On a shared host, the user of each open alert whose cards one user held."""
    timers: dict[Condition, Timer] = field(default_factory=dict)
    dormant: dict[Condition, Timer] = field(default_factory=dict)
    """The timers of episodes that have lately ended."""
    idle: IdleMemory = IdleMemory()
    partial_idle: PartialIdleMemory | None = None
    low_use: LowUseMemory | None = None
    hang: HangMemory | None = None
    crash_loop: CrashLoopMemory | None = None

    def copy(self) -> "WorkloadState":
        """Returns a copy whose fields and timers can be changed."""
        copy = WorkloadState(*_STATE_FIELDS(self))
        copy.timers = self.timers.copy()
        return copy

    @property
    def in_crash_loop(self) -> bool:
        return self.crash_loop is not None and self.crash_loop.runs >= CRASH_LOOP_RUNS

    @property
    def steady_status(self) -> Status:
        """The status without the flicker of single samples: a stray busy one leaves an episode as it is."""
        return "idle" if self.status == "busy" and Condition.IDLE in self.timers else self.status

    def has_announced(self, condition: Condition) -> bool:
        return condition in self.timers and self.timers[condition].announced

    def holding(self, condition: Condition) -> Timer | None:
        """Returns the timer of a condition, unless that has been seen to be over."""
        timer = self.timers.get(condition)
        return None if timer is None or timer.is_clearing else timer


_STATE_FIELDS = attrgetter(*(each.name for each in fields(WorkloadState)))


@dataclass(frozen=True)
class PreviousRun:
    """What the earlier runs of a machine or job leave to its next one."""

    ended: float
    stated_phase: str | None = None
    crash_loop: CrashLoopMemory | None = None
    crash_loop_timer: Timer | None = None
    last_seen: Moment | None = None
    """Set when the next run followed at once, so that the time between the two counts."""
    subject: Subject | None = None
    """Kept while a crash loop that was announced has not been resolved."""
    source: str = ""
    scope: str = ""
    """The source, and the part of its listing, in which the next run would show."""
    idle: Cost = Cost()
    """The idleness of this run and those before it, since one of them last worked."""
    id: str = ""
    state: WorkloadState | None = None
    """Kept for a while of a run that left its listing, in case that was wrong and it comes back."""


@dataclass(slots=True)
class Tracked:
    """A workload that is being watched."""

    source: str
    """The key of the source that lists it."""
    listed: Workload
    """As its lane gave it."""
    priced: Workload
    """At the price that its rule gives."""
    judged: Workload
    """As the checks get it: priced, and without the cards that are another workload's."""
    thresholds: Thresholds
    state: WorkloadState
    _seen: tuple[Workload, int, str | None, Workload] | None = field(default=None, compare=False, repr=False)

    @property
    def seen(self) -> Workload:
        """As alerts and reports show it: `judged`, and filled in from samples. It is made anew only on a change."""
        inputs = self.judged, len(self.state.cards), self.state.gpu_type
        if not self._seen or self._seen[:3] != inputs:
            self._seen = *inputs, as_seen(self.judged, self.state)
        return self._seen[3]


def as_seen(workload: Workload, state: WorkloadState) -> Workload:
    """Returns the workload, with what its lane does not know of its GPUs filled in from samples."""
    count = len(state.cards) or None if workload.gpu_count is None else workload.gpu_count
    gpu_type = workload.gpu_type or state.gpu_type
    if count == workload.gpu_count and gpu_type is workload.gpu_type:
        return workload
    return replace(workload, gpu_count=count, gpu_type=gpu_type)
