"""The start and the end of a run, and what passes from one run to the next."""

from collections.abc import Mapping

from watchdog.frozen import replace
from watchdog.model import Condition, Moment, Outcome, Workload
from watchdog.policy.phase import Phase, after_restart
from watchdog.policy.state import CrashLoopMemory, PreviousRun, WorkloadState
from watchdog.policy.timer import Cost, DoesNotHold, Due, Timer, advance

# After this long without a new run, a crash loop is over.
LONGEST_PAUSE = 30 * 60


def begin(previous: PreviousRun | None, workload: Workload, now: Moment) -> WorkloadState:
    """Returns the state in which a new run starts."""
    if previous and previous.id == workload.id:
        return _come_back(previous, now)
    restarted = previous and workload.stage == "running"
    state = WorkloadState(phase=after_restart(previous.stated_phase) if previous and restarted else Phase())
    if workload.started is None:
        return state  # What has no start time cannot be seen to restart.
    if previous and not has_lapsed(previous, now):
        state.earlier = previous.idle
    if previous and previous.crash_loop and previous.crash_loop_timer and not has_lapsed(previous, now):
        state.crash_loop = replace(previous.crash_loop, runs=previous.crash_loop.runs + 1, this_run=0.0)
        state.timers[Condition.CRASH_LOOP], state.last_seen = previous.crash_loop_timer, previous.last_seen
    else:
        state.crash_loop, state.timers[Condition.CRASH_LOOP] = CrashLoopMemory(), Timer(now.epoch)
    return state


def _come_back(previous: PreviousRun, now: Moment) -> WorkloadState:
    """The run was taken to have ended, and had not. Its ends were told, so its episodes are told anew."""
    state = previous.state or WorkloadState(phase=Phase(previous.stated_phase))
    timers = {condition: timer.reopened() for condition, timer in state.timers.items()}
    loop = state.crash_loop
    if previous.subject and previous.crash_loop_timer:
        loop, timers[Condition.CRASH_LOOP] = previous.crash_loop, previous.crash_loop_timer
    return replace(state, timers=timers, crash_loop=loop, absence=None, comebacks=state.comebacks + 1)


def has_lapsed(previous: PreviousRun, now: Moment) -> bool:
    """Whether a run that started now would be too late to carry a crash loop on."""
    return now.epoch - previous.ended > LONGEST_PAUSE


def resolve(timers: Mapping[Condition, Timer], outcome: Outcome, now: Moment) -> list[Due]:
    """Returns a resolution for each of these episodes that was announced."""
    ends = (advance(each, timer, DoesNotHold(outcome), now.epoch)[1] for each, timer in timers.items())
    return [due for due in ends if due]


def end(
    state: WorkloadState, workload: Workload, previous: PreviousRun | None, outcome: Outcome, now: Moment
) -> tuple[PreviousRun | None, list[Due]]:
    """Returns what a run that has ended leaves to the next, and its resolutions. A crash loop outlives it."""
    timers = dict(state.timers)
    loop, loop_timer = state.crash_loop, timers.pop(Condition.CRASH_LOOP, None)
    subject = workload.as_subject() if loop_timer and loop_timer.announced else None
    due = resolve(timers, outcome, now)
    if workload.stage != "running":
        return replace(previous, ended=now.epoch, subject=subject) if previous and subject else previous, due
    # A run that lasted long enough to turn loud by itself did not crash. Someone acted on it.
    acted_on = any(each in timers and timers[each].loud for each in (Condition.IDLE, Condition.UNOBSERVABLE))
    if acted_on and not state.in_crash_loop:
        loop = loop_timer = None
    phase = state.phase.stated if workload.stated_phase is None else workload.stated_phase
    last_seen = state.last_seen if outcome is Outcome.RESTARTED else None
    idle, timer = state.earlier, timers.get(Condition.IDLE)
    if timer:
        idle = Cost(idle.seconds + timer.seconds, idle.gpu_seconds + timer.gpu_seconds, idle.usd + timer.usd)
    run = PreviousRun(now.epoch, phase, loop, loop_timer, last_seen, subject, idle=idle)
    return replace(run, id=workload.id, state=state) if outcome is Outcome.ENDED else run, due
