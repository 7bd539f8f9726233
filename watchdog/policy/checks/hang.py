"""GPUs read 100% and do nothing, as in a collective that waits for a rank that will never come."""

import math

from watchdog.frozen import replace
from watchdog.model import Condition, Gpu, Outcome
from watchdog.model.facts import Hang
from watchdog.model.reasons import Spinning
from watchdog.policy.evaluation import Evaluation
from watchdog.policy.state import STRAY_WINDOW, HangMemory
from watchdog.policy.timer import Answer, DoesNotHold, Holds

SPINNING_UTIL = 95
# A kernel that never ends leaves no gap, so some card of a hang reads this. At 99% a kernel has ended, and that
# can be all that tells a hang from a model that fits in the card's cache.
STUCK_UTIL = 99.5
# Hung A100s, H100s and H200s have been seen at 14% to 23% of their limit. Small models draw as little.
SPINNING_POWER = 0.30
# Ranks that wait on a collective draw 35% to 47% in published logs, and so can a model that works. That much counts
# only with a second sign: an idle card beside them, or twice the draw earlier, and with no memory traffic at all.
SPINNING_POWER_WITH_SIGN = 0.50
SPINNING_MEMORY_TRAFFIC = 1
# Power readings are good to 5 W either way.
FLAT_WATTS = 10
FLAT_SHARE = 0.03


def spinning_cards(evaluation: Evaluation) -> list[Gpu]:
    """Returns the cards that spin, if all the others are idle and hangs are looked for."""
    verdict = evaluation.verdict
    if verdict.peak < STUCK_UTIL or not evaluation.thresholds.hang_after:
        return []
    if "unknown" in verdict.each or len(verdict.each) < (evaluation.workload.gpu_count or 1):
        return []
    return _busy_if_all_spin(evaluation)


def busy_outcome(evaluation: Evaluation) -> Outcome:
    """Returns how a condition ends whose cards now read busy. Cards that spin are not said to work."""
    may_hang = evaluation.verdict.peak >= STUCK_UTIL and evaluation.thresholds.hang_after
    return Outcome.SPINNING if may_hang and _busy_if_all_spin(evaluation) else Outcome.WORKING


def describe(cards: list[Gpu], total: int) -> Spinning:
    watts = sum(gpu.power_w or 0 for gpu in cards) / len(cards)
    return Spinning(len(cards), total, watts, cards[0].power_limit_w or 0)


def check(
    evaluation: Evaluation, memory: HangMemory | None, cards: list[Gpu]
) -> tuple[HangMemory | None, Answer]:
    """Says whether a workload looks hung at a usable sample, of which `cards` spin."""
    thresholds, timer = evaluation.thresholds, evaluation.state.timers.get(Condition.HANG)
    if not thresholds.hang_after:
        return None, DoesNotHold(Outcome.TURNED_OFF)
    if not cards:
        if memory and memory.since_stray >= STRAY_WINDOW:
            return replace(memory, since_stray=0), None
        outcome = Outcome.IDLE if evaluation.verdict.activity == "idle" else busy_outcome(evaluation)
        if outcome is Outcome.SPINNING:
            return memory, None  # Those that can be read still spin.
        return None, DoesNotHold(outcome, evaluation.since_usable.observed)
    spinning = describe(cards, len(evaluation.sample.gpus))
    watts = spinning.watts
    afresh = HangMemory(watts, watts), Holds(restart=True, threshold=thresholds.hang_after)
    if memory is None or timer is None:
        return afresh
    low, high = min(memory.low_watts, watts), max(memory.high_watts, watts)
    flat = high - low <= max(FLAT_WATTS, FLAT_SHARE * spinning.limit_watts)
    if not timer.announced and (not flat or evaluation.since_usable.stale):
        return afresh
    cost, peak = evaluation.cost(evaluation.since_usable.observed), evaluation.state.peak_watts
    dropped = peak >= 2 * watts
    loud = dropped or 0 < thresholds.loud_gpu_hours <= (timer.gpu_seconds + cost.gpu_seconds) / 3600
    facts, schedule = (
        Hang(spinning, peak if dropped else None, evaluation.describe_held()),
        thresholds.waste_schedule(thresholds.hang_after, loud),
    )
    seconds = memory.seconds + evaluation.since_seen.observed
    memory = HangMemory(low, high, min(memory.since_stray + 1, STRAY_WINDOW), memory.counted, seconds)
    return memory, Holds(cost, facts, schedule, threshold=thresholds.hang_after)


def _busy_if_all_spin(evaluation: Evaluation) -> list[Gpu]:
    cards = list(zip(evaluation.sample.gpus, evaluation.verdict.each, strict=False))
    busy = [gpu for gpu, activity in cards if activity == "busy"]
    if not busy or not all(map(_is_spinning, busy)):
        return []
    has_dropped = evaluation.state.peak_watts >= 2 * describe(busy, len(busy)).watts
    users = {gpu.user for gpu in busy}  # On a shared host, someone else's card is no sibling.
    has_sign = has_dropped or any(activity == "idle" and gpu.user in users for gpu, activity in cards)
    return busy if has_sign or all(_power_share(gpu) < SPINNING_POWER for gpu in busy) else []


def _power_share(gpu: Gpu) -> float:
    return gpu.power_w / gpu.power_limit_w if gpu.power_w and gpu.power_limit_w else math.inf


def _is_spinning(gpu: Gpu) -> bool:
    return (
        (gpu.util or 0) >= SPINNING_UTIL
        and gpu.mem_util is not None
        and gpu.mem_util <= SPINNING_MEMORY_TRAFFIC
        and not gpu.encoders
        and _power_share(gpu) < (SPINNING_POWER if gpu.mem_util else SPINNING_POWER_WITH_SIGN)
    )
