"""Some of a workload's GPUs are idle while the others work. Each card has a clock of its own."""

from collections.abc import Sequence

from watchdog.model import Condition, Outcome
from watchdog.model.facts import PartialIdle
from watchdog.policy.checks import hang
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.state import STRAY_WINDOW, PartialIdleMemory
from watchdog.policy.timer import Answer, Cost, DoesNotHold, Holds
from watchdog.policy.verdict import CardActivity, is_empty

# A card at or under this takes no part in its siblings' bursts.
DEAD_UTIL = 1


def check(
    evaluation: Evaluation, memory: PartialIdleMemory | None
) -> tuple[PartialIdleMemory | None, Answer]:
    """Takes a usable sample. The condition holds once a card's clock reaches `partial_after`.

    A clock starts beside a working card. While those pause, it runs on for a card that stays dead, until the
    pause is itself announced as idleness. Alerts go out only beside work.
    """
    each, after = evaluation.verdict.each, evaluation.thresholds.partial_after
    if not after:
        return None, DoesNotHold(Outcome.TURNED_OFF)
    timer, step = evaluation.state.timers.get(Condition.PARTIAL_IDLE), evaluation.since_usable.observed
    if not (memory or timer or "idle" in each) or len(each) < (evaluation.workload.gpu_count or 1):
        return memory, None
    is_pause = evaluation.verdict.activity == "idle"
    if is_pause:
        if (
            memory is None
            or len(memory.seconds) != len(each)
            or (evaluation.since_usable.stale and not timer)
        ):
            return memory if timer else None, None
        each = _in_pause(evaluation, memory)
    changed = memory is not None and len(memory.seconds) != len(each)
    outcome = Outcome.CARDS_CHANGED if changed else hang.busy_outcome(evaluation)
    if memory is None or changed or (evaluation.since_usable.stale and not timer):
        memory = PartialIdleMemory((None,) * len(each), (0,) * len(each))
    before, memory = memory.seconds, _tick(evaluation, memory, each)
    if any((clock or 0) >= after and now == "free" for clock, now in zip(before, each, strict=True)):
        outcome = Outcome.RELEASED
    elif is_pause and not any(seconds is not None and seconds >= after for seconds in memory.seconds):
        return memory, None
    clocks = [seconds or 0 for seconds in memory.seconds]
    due = [position for position, seconds in enumerate(clocks) if seconds >= after]
    if not due:
        return memory if memory.seconds.count(None) < len(each) else None, DoesNotHold(outcome, step)
    # A card that has just reached the threshold brings all its idle time with it.
    added = [
        clocks[each] - (before[each] or 0) if (before[each] or 0) >= after else clocks[each] for each in due
    ]
    gpu_seconds = sum(added)
    usd = Cost.of(evaluation.workload, gpu_seconds).usd / len(each)
    seconds = (
        min(step, max(added)) if timer and any((clock or 0) >= after for clock in before) else max(clocks)
    )
    holds = Holds(Cost(seconds, gpu_seconds, usd), cost_is_total=not timer, threshold=after)
    is_told = timer is not None and timer.announced
    is_stray = evaluation.state.has_announced(Condition.IDLE) and not (is_told or evaluation.workload.shared)
    if (
        is_pause
        or is_stray
        or _is_explained_by_hang(evaluation)
        or any(each[position] != "idle" for position in due)
    ):
        return memory, holds
    loud = (
        0 < evaluation.thresholds.loud_gpu_hours <= (gpu_seconds + (timer.gpu_seconds if timer else 0)) / 3600
    )
    facts = PartialIdle(evaluation.describe(due))
    severity = timer.severity + 1 if timer and is_told and _has_new_user(evaluation, due, before) else 0
    schedule = evaluation.thresholds.waste_schedule(0, loud)
    return memory, holds._replace(facts=facts, schedule=schedule, severity=severity)


def _has_new_user(evaluation: Evaluation, due: Sequence[int], before: Sequence[float | None]) -> bool:
    """Whether a card has just reached the threshold whose user, on a shared host, had none there."""
    gpus, after = evaluation.sample.gpus, evaluation.thresholds.partial_after
    earlier = {gpus[each].user for each in due if (before[each] or 0) >= after}
    return any(gpus[each].user not in (None, *earlier) for each in due)


def _in_pause(evaluation: Evaluation, memory: PartialIdleMemory) -> tuple[CardActivity, ...]:
    """Returns what moves each clock while no card works. At "unknown", a clock stands still."""
    is_told = evaluation.state.has_announced(Condition.IDLE)
    moves: list[CardActivity] = []
    for gpu, activity, clock in zip(
        evaluation.sample.gpus, evaluation.verdict.each, memory.seconds, strict=True
    ):
        runs = clock is not None and not is_told and ((gpu.util or 0) <= DEAD_UTIL or is_empty(gpu))
        moves.append(activity if runs or activity == "free" else "unknown")
    return tuple(moves)


def _tick(
    evaluation: Evaluation, memory: PartialIdleMemory, each: Sequence[CardActivity]
) -> PartialIdleMemory:
    """Moves each card's clock on by one sample.

    As in an idle episode, one busy sample is a stray, and a clock starts again if it reaches the threshold with
    a mean above `idle_percent`.
    """
    step, thresholds = evaluation.since_usable.observed, evaluation.thresholds
    clocks, counts, sums = [], [], []
    for gpu, activity, before, since_busy, excess in zip(
        evaluation.sample.gpus,
        each,
        memory.seconds,
        memory.since_busy,
        memory.excess or (0.0,) * len(each),
        strict=True,
    ):
        seconds = before
        if activity == "idle" and seconds is None:
            seconds, since_busy = 0.0, STRAY_WINDOW
        elif activity == "idle" and seconds is not None:
            seconds, since_busy = seconds + step, min(since_busy + 1, STRAY_WINDOW)
        elif activity == "free":
            seconds = None
        elif activity == "busy":
            stray = since_busy >= STRAY_WINDOW
            seconds, since_busy = seconds + step if seconds is not None and stray else None, 0
        if seconds and before is not None and before < thresholds.partial_after:
            excess += ((0 if is_empty(gpu) else gpu.util or 0) - thresholds.idle_percent) * (seconds - before)
            if seconds >= thresholds.partial_after and excess > 0:
                seconds = 0.0
        clocks.append(seconds)
        counts.append(since_busy)
        sums.append(excess if seconds else 0.0)
    return PartialIdleMemory(tuple(clocks), tuple(counts), tuple(sums))


def _is_explained_by_hang(evaluation: Evaluation) -> bool:
    """A hang that has held for a while accounts for the idle cards beside it."""
    hung, thresholds = evaluation.state.holding(Condition.HANG), evaluation.thresholds
    nearly = min(thresholds.hang_after, thresholds.partial_after) / 2
    return hung is not None and (hung.announced or hung.seconds >= nearly)
