"""All of a workload's GPUs are idle.

- An idle sample starts an episode. One busy sample is a stray, and is ignored as noise; a second within ten usable
  samples ends the episode.
- Time counts only between usable samples that are close together. A long gap pauses the episode, and a very
  long one starts it again unless it has been announced.
- When its first alert falls due, its samples are averaged. If the mean is above `idle_percent`, that was sparse
  work: nothing is sent, and the episode starts again.
- Alerts go out only on an idle sample: the advisory, the escalation, and then reminders. The advisory is
  held while low use has been announced and its bursts go on.

Unknown samples never come here: they prove nothing.
"""

from watchdog.frozen import replace
from watchdog.model import Condition, Outcome, Tier
from watchdog.model.facts import Idle
from watchdog.policy.checks import hang, low_use
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.phase import UNKNOWN, is_cpu_only
from watchdog.policy.state import STRAY_WINDOW, IdleMemory
from watchdog.policy.timer import Answer, Cost, DoesNotHold, Holds, Schedule, Timer, tiers_due, total_with


def check(evaluation: Evaluation, memory: IdleMemory) -> tuple[IdleMemory, Answer]:
    """Says whether an episode goes on at a usable sample."""
    idle, gap = evaluation.verdict.activity == "idle", evaluation.since_usable
    timer = evaluation.state.timers.get(Condition.IDLE)
    if not evaluation.held_share:
        return memory, DoesNotHold(Outcome.RELEASED)
    if timer is None or (gap.stale and not timer.announced):
        return _start(evaluation, memory) if idle else (memory, DoesNotHold(Outcome.WORKING))
    number, util_sum = memory.samples + 1, memory.util_sum + evaluation.verdict.peak
    if idle:
        cost = evaluation.cost(memory.in_doubt + gap.observed)
        return _go_on(
            evaluation, replace(memory, samples=number, util_sum=util_sum, in_doubt=0.0), timer, cost
        )
    if memory.last_busy is not None and number - memory.last_busy <= STRAY_WINDOW:
        return memory, DoesNotHold(hang.busy_outcome(evaluation))
    return replace(memory, samples=number, util_sum=util_sum, in_doubt=gap.observed, last_busy=number), None


def schedule(evaluation: Evaluation) -> Schedule:
    """Returns the idle tiers of this workload in its present phase."""
    thresholds = evaluation.thresholds
    if thresholds.ignore:
        return Schedule()
    delay = evaluation.declared_idleness
    loud = thresholds.escalation_after if _escalates_early(evaluation) else thresholds.backstop_after
    quiet_after = delay + thresholds.advisory_after if thresholds.advisory_after else None
    loud_after = delay + loud if loud else None
    is_off = quiet_after is None and loud_after is None
    return Schedule(
        quiet_after,
        loud_after,
        reminders_after=loud_after,
        first_reminder_wait=thresholds.remind_after,
        loud_usd=0 if is_off else thresholds.escalate_at_usd,
        loud_usd_after=delay + thresholds.advisory_after,
    )


def _escalates_early(evaluation: Evaluation) -> bool:
    return (
        bool(evaluation.thresholds.escalation_after)
        and (evaluation.workload.gpu_count or 0) >= 2
        and is_cpu_only(evaluation.state.phase.name, evaluation.thresholds.gpu_phases)
    )


def _start(evaluation: Evaluation, memory: IdleMemory) -> tuple[IdleMemory, Answer]:
    fresh = replace(memory, samples=1, util_sum=evaluation.verdict.peak, last_busy=None, in_doubt=0.0)
    return fresh, Holds(restart=True)


def _go_on(evaluation: Evaluation, memory: IdleMemory, timer: Timer, cost: Cost) -> tuple[IdleMemory, Answer]:
    """Takes an idle sample of an episode that has begun."""
    state, seconds = evaluation.state, timer.seconds + cost.seconds
    # A crash loop's alerts stand in for those of its runs, and no tier comes before the advisory.
    if (seconds < evaluation.thresholds.advisory_after and not timer.announced) or state.in_crash_loop:
        return memory, Holds(cost)
    tiers, phase = schedule(evaluation), state.phase.name or UNKNOWN
    if evaluation.thresholds.once_per_phase:
        if phase in memory.advised_phases and not timer.announced:
            tiers = tiers._replace(quiet_after=None)
        if phase in memory.escalated_phases:
            tiers = tiers._replace(loud_after=None, loud_usd=0)
    if low_use.bursts_go_on(state) and not timer.announced:
        # Where low use has rung for this money, each pause does not ring for it again.
        has_rung = state.timers[Condition.LOW_USE].loud
        tiers = tiers._replace(quiet_after=None, loud_usd=0 if has_rung else tiers.loud_usd)
    due = tiers_due(timer, tiers, seconds, total_with(timer, cost).usd)
    silenced = evaluation.is_silenced(Condition.IDLE)
    if not due and not silenced:
        return memory, Holds(cost)
    if not silenced:
        if not timer.announced and memory.util_sum / memory.samples > evaluation.thresholds.idle_percent:
            return _start(evaluation, memory)
        if Tier.QUIET in due and phase not in memory.advised_phases:
            memory = replace(memory, advised_phases=(*memory.advised_phases, phase))
        if Tier.LOUD in due and phase not in memory.escalated_phases:
            memory = replace(memory, escalated_phases=(*memory.escalated_phases, phase))
    never_worked = state.from_start and not state.busy_samples and not state.remainder
    cards = evaluation.describe_idle() if evaluation.workload.shared else None
    facts = Idle(_escalates_early(evaluation), never_worked, memory.util_sum > 0, cards)
    return memory, Holds(cost, facts, tiers)
