"""Finds a workload's next alert by running an engine forward on its latest sample, again and again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from watchdog.engine import events
from watchdog.engine.engine import Engine
from watchdog.engine.records import DetachedRun, Records, SavedWorkload
from watchdog.frozen import replace
from watchdog.model import Alert, Condition, Listing, Machine, Moment, Sample, Source, Subject, Workload
from watchdog.model.reasons import AllFree
from watchdog.policy.checks import unobservable
from watchdog.policy.detection import ActiveCondition
from watchdog.policy.gaps import LONGEST_STEP
from watchdog.policy.phase import UNKNOWN
from watchdog.policy.silences import Silence
from watchdog.policy.state import Tracked, WorkloadState
from watchdog.policy.thresholds import Rulebook, Thresholds

# Beyond the longest snooze plus any threshold that people set.
HORIZON = 30 * 86400
# The first 3,000 samples are played one by one. Then the steps grow, and a time can be early by 1 part in 1,500.
_PRECISION = 1500
_SOURCE = Source("", "forecast")


@dataclass(frozen=True)
class Case:
    """All that is stored of one workload, which is all that its next alert depends on."""

    workload: Workload
    """At the price and with the count of GPUs that it is judged by."""
    state: WorkloadState
    thresholds: Thresholds
    sample: Sample | None
    """Its latest, with its own cards alone."""
    silences: Sequence[Silence] = ()
    lingering: ActiveCondition | None = None
    run: DetachedRun | None = None


@dataclass(frozen=True)
class NextAlert:
    """The alert that comes first if nothing changes."""

    alert: Alert
    seconds: float
    """From the latest sample."""
    at_next_sample: bool


class NoAlert(Enum):
    """Why no alert will come if nothing changes."""

    IGNORED = auto()
    REASSIGNED = auto()
    NOT_SAMPLED = auto()
    BEHIND_BARRIER = auto()
    QUEUED = auto()
    UNOBSERVABLE_OFF = auto()
    REMINDERS_OFF = auto()
    ONCE_PER_PHASE = auto()
    BACKSTOP_OFF = auto()
    NO_LOUD_TIER = auto()
    WORKING = auto()
    FREE = auto()
    BEYOND_HORIZON = auto()


class _StoredRules(Rulebook):
    """Gives the thresholds that the daemon stored, because `explain` does not read the config."""

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__()
        self.base = replace(thresholds, usd_per_hour=None)  # The workload has been priced already.

    def thresholds_for(self, subject: Subject) -> Thresholds:
        return self.base


def forecast(case: Case) -> NextAlert | NoAlert:
    start = case.state.last_seen
    if case.thresholds.ignore:
        return NoAlert.IGNORED
    if case.workload.gpu_count == 0:
        return NoAlert.REASSIGNED
    if case.sample is None or start is None:
        return NoAlert.NOT_SAMPLED
    engine, key, interval = _engine_for(case, start), case.workload.id, case.sample.interval
    round_: list[events.Event] = [events.Sampled({key: case.sample})]
    if case.state.finished and _SOURCE.key in engine.listings:
        round_.append(events.MachinesRead(_SOURCE.key))
    played = 0
    while played * interval < HORIZON:
        before = played
        played += max(1, min(played // _PRECISION, int(LONGEST_STEP / interval)))
        now = Moment(start.epoch + played * interval, start.steady + played * interval, start.clock)
        for output in (output for event in round_ for output in engine.handle(event, now)):
            if isinstance(output, Alert):
                return NextAlert(output, (before + 1) * interval, at_next_sample=not before)
        if (
            not (state := engine.workloads[key].state).timers
            and not state.partial_idle
            and not state.low_use
            and not state.finished
        ):
            break
    return _why_not(engine.workloads[key])


def _engine_for(case: Case, now: Moment) -> Engine:
    workload, key = case.workload, _SOURCE.key
    # A stored sample names its cards by position, and has only the workload's own.
    known = (
        min(len(case.state.cards), workload.gpu_count or 0) if case.state.remainder else len(case.state.cards)
    )
    state = replace(case.state, cards=tuple(map(str, range(known))), boot=None)
    records = Records([SavedWorkload(key, workload, state)])
    if case.lingering:
        records.conditions[Condition.LINGERING, workload.id] = replace(case.lingering, sources=(key,))
    if case.run:
        records.detached_runs[key, ""] = case.run
    engine = Engine(records)
    engine.handle(events.Configured(_StoredRules(case.thresholds), [_SOURCE]), now)
    silences: Mapping[str, Sequence[Silence]] = {workload.lineage: case.silences}
    engine.handle(events.Silenced(silences), now)
    if not state.unlisted_since:
        engine.handle(
            events.Listed(key, Listing((workload,), machines=(Machine(workload, "running", ""),))), now
        )
    return engine


def _why_not(tracked: Tracked) -> NoAlert:
    """Takes a workload that has been played to the horizon without an alert."""
    state, thresholds = tracked.state, tracked.thresholds
    if state.barrier:
        return NoAlert.BEHIND_BARRIER
    if any(timer.loud for timer in state.timers.values()) and not thresholds.remind_after:
        return NoAlert.REMINDERS_OFF
    if state.finished:
        return NoAlert.BEYOND_HORIZON if thresholds.remind_after else NoAlert.REMINDERS_OFF
    if state.status in ("unknown", "starting") and not unobservable.allowance(tracked.judged, thresholds):
        return NoAlert.QUEUED if tracked.judged.stage == "queued" else NoAlert.UNOBSERVABLE_OFF
    if isinstance(state.reason, AllFree):
        return NoAlert.FREE
    if state.status == "idle" and Condition.IDLE in state.timers:
        spent = (state.phase.name or UNKNOWN) in (*state.idle.advised_phases, *state.idle.escalated_phases)
        if thresholds.once_per_phase and spent:
            return NoAlert.ONCE_PER_PHASE
        return NoAlert.BEYOND_HORIZON if thresholds.backstop_after else NoAlert.BACKSTOP_OFF
    if any(timer.announced for timer in state.timers.values()):
        return NoAlert.NO_LOUD_TIER
    return NoAlert.WORKING if state.status == "busy" else NoAlert.BEYOND_HORIZON
