"""A workload works, but barely: in short bursts, or at a few percent.

- It holds when, over the last `low_use_after`, the busiest card's mean is under `low_use_percent`, with more than
  three busy samples, of which two or more are in the latter half. With fewer, that is idleness with strays.
- It ends when that mean passes one and a half times the limit.
- While it is open, a pause is taken to lie between bursts if the window has a burst, or if the workload has come
  back from a pause of two thirds that length.

The window opens at a sample under the limit and is thrown away at that end, so a healthy workload has none.
"""

from collections.abc import Sequence
from operator import add, attrgetter

from watchdog.frozen import replace
from watchdog.model import Condition, Outcome
from watchdog.model.facts import LowUse
from watchdog.policy.checks import hang
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.phase import UNKNOWN
from watchdog.policy.state import LowUseMemory, Stretch, WorkloadState
from watchdog.policy.timer import Answer, Cost, DoesNotHold, Holds
from watchdog.policy.verdict import is_empty

_STRETCHES = 12
_END_FACTOR = 1.5
_LEAST_BUSY = 4
_LEAST_BUSY_LATELY = 2
# An idleness this many windows long is no pause between bursts, and needs no window.
_LONG_IDLE_WINDOWS = 3
# The pauses of one job vary, so one has to be this much longer than the longest so far to mean that it has stopped.
_PAUSE_FACTOR = 1.5
_SECONDS, _BUSY = attrgetter("seconds"), attrgetter("busy")


def check(evaluation: Evaluation, memory: LowUseMemory | None) -> tuple[LowUseMemory | None, Answer]:
    """Takes a usable sample."""
    thresholds, state, verdict = evaluation.thresholds, evaluation.state, evaluation.verdict
    after, limit = thresholds.low_use_after, thresholds.low_use_percent
    timer, step = state.timers.get(Condition.LOW_USE), evaluation.since_usable.observed
    if not after or not limit:
        return None, DoesNotHold(Outcome.TURNED_OFF)
    if any(gpu.encoders for gpu in evaluation.sample.gpus) or (memory is None and verdict.peak >= limit):
        return None, DoesNotHold(hang.busy_outcome(evaluation), step)
    if not evaluation.held_share:
        return None, DoesNotHold(Outcome.RELEASED)
    # An episode that has not been announced needs its window. One that has waits to be seen to end.
    unproven = DoesNotHold(None) if timer and not timer.announced else None
    pause = idle.seconds if (idle := state.timers.get(Condition.IDLE)) else 0
    is_long_idle = pause >= _LONG_IDLE_WINDOWS * after
    if is_long_idle and not state.has_announced(Condition.LOW_USE):
        return None, unproven
    if (latest := _stretch(evaluation)) is None:
        return memory, None
    stale = evaluation.since_usable.stale and not (timer and timer.announced)
    if memory is None or stale or len(latest.util) != len(memory.window[-1].util):
        first = latest._replace(seconds=0, util=(0,) * len(latest.util), unused=0, barely_used=0)
        return LowUseMemory((first,)), unproven
    window = _slide(memory.window, latest, after)
    if verdict.peak >= limit and (mean := _mean(window, after)) > _END_FACTOR * limit:
        was_lowered = mean <= _END_FACTOR * memory.limit
        return None, DoesNotHold(Outcome.TURNED_OFF if was_lowered else hang.busy_outcome(evaluation), step)
    busy = sum(map(_BUSY, window))
    # It takes a second busy sample to end a pause.
    is_back = latest.busy and busy > 1 and not is_long_idle
    plain = LowUseMemory(
        window,
        longest_pause=max(memory.longest_pause, pause if is_back else 0),
        limit=max(memory.limit, limit),
    )
    if unproven and not busy:
        return plain, unproven
    if not busy and not memory.counted:
        return plain, None
    seconds = sum(map(_SECONDS, window))
    is_low = seconds >= after and busy >= _LEAST_BUSY and _works_lately(window, after)
    is_low = is_low and _mean(window, after) < limit
    if not memory.counted and (not is_low or state.has_announced(Condition.IDLE)):
        return plain, None
    new = (latest,) if memory.counted else window
    memory = replace(
        plain,
        counted=True,
        new_seconds=sum(each.seconds for each in new),
        new_barely_used=sum(each.barely_used for each in new),
    )
    if state.has_announced(Condition.IDLE) or not (busy or _is_usual_pause(memory, pause)):
        return memory, None  # The idle check has this time.
    unused = sum(each.unused for each in new)
    usd = Cost.of(evaluation.workload, unused).usd / len(latest.util)
    holds = Holds(Cost(memory.new_seconds, unused, usd), cost_is_total=not timer, threshold=after)
    # Work that has just begun in earnest is not told that it was low, even where it dips.
    has_got_going = verdict.peak >= limit or _mean(window[-2:], after) > _END_FACTOR * limit
    if not is_low or has_got_going or state.finished:
        return memory, holds
    declared = evaluation.declared_idleness
    schedule = thresholds.waste_schedule(max(after, declared and declared + thresholds.advisory_after))
    if thresholds.once_per_phase and (state.phase.name or UNKNOWN) in state.idle.escalated_phases:
        schedule = schedule._replace(loud_usd=0)
    samples, unused_share = (
        sum(each.samples for each in window),
        sum(each.unused for each in window) / seconds,
    )
    facts = LowUse(
        _mean(window, after),
        after,
        busy / samples,
        unused_share / len(latest.util),
        evaluation.describe_held(),
    )
    return memory, holds._replace(facts=facts, schedule=schedule)


def is_open(state: WorkloadState) -> bool:
    """Whether a workload is in low use now: that has been found, and it has not fallen wholly idle since."""
    counted = state.low_use is not None and state.low_use.counted and state.holding(Condition.LOW_USE)
    return bool(counted) and state.idle_gpus is not None and not state.has_announced(Condition.IDLE)


def bursts_go_on(state: WorkloadState) -> bool:
    """Whether low use has been announced, and its present pause is one between bursts."""
    if state.low_use is None or not state.has_announced(Condition.LOW_USE):
        return False
    pause = idle.seconds if (idle := state.timers.get(Condition.IDLE)) else 0
    return any(each.busy for each in state.low_use.window) or _is_usual_pause(state.low_use, pause)


def _is_usual_pause(memory: LowUseMemory, seconds: float) -> bool:
    return seconds < _PAUSE_FACTOR * memory.longest_pause


def _stretch(evaluation: Evaluation) -> Stretch | None:
    """Returns the time since the last usable sample, if every card's utilisation is known."""
    each, step = evaluation.verdict.each, evaluation.since_usable.observed
    if len(each) < (evaluation.workload.gpu_count or 1):
        return None
    util, unused, barely_used = [], 0.0, 0.0
    for gpu, activity in zip(evaluation.sample.gpus, each, strict=True):
        if gpu.util is None or activity == "unknown":
            return None
        percent = 0 if activity == "free" or is_empty(gpu) else gpu.util
        util.append(percent * step)
        if activity != "free":
            unused += 1 - percent / 100
            barely_used += 1 - percent / 100 if activity == "busy" else 0
    return Stretch(step, 1, int("busy" in each), tuple(util), unused * step, barely_used * step)


def _slide(window: tuple[Stretch, ...], latest: Stretch, after: float) -> tuple[Stretch, ...]:
    """Adds a sample to the window, and drops the stretches that it no longer needs to be `after` long."""
    last = window[-1]
    if last.seconds >= after / _STRETCHES:
        window = (*window, latest)
    else:
        joined = Stretch(
            last.seconds + latest.seconds,
            last.samples + 1,
            last.busy + latest.busy,
            tuple(map(add, last.util, latest.util)),
            last.unused + latest.unused,
            last.barely_used + latest.barely_used,
        )
        window = (*window[:-1], joined)
    spare = sum(map(_SECONDS, window)) - after
    while len(window) > 1 and spare >= window[0].seconds:
        spare, window = spare - window[0].seconds, window[1:]
    return window


def _mean(window: Sequence[Stretch], after: float) -> float:
    """Returns the busiest card's mean. The oldest stretch counts only as far as it lies within `after`."""
    seconds, oldest = sum(map(_SECONDS, window)), window[0]
    outside = (seconds - after) / oldest.seconds if seconds > after else 0
    sums = (sum(card) - outside * card[0] for card in zip(*(each.util for each in window), strict=True))
    return max(sums) / min(seconds, after) if seconds else 0


def _works_lately(window: Sequence[Stretch], after: float) -> bool:
    lately, age = 0, 0.0
    for each in reversed(window):
        lately += each.busy if age < after / 2 else 0
        age += each.seconds
    return lately >= _LEAST_BUSY_LATELY
