"""What each sample adds to the waste, by cause. The history and the metrics both book this."""

from typing import Literal, NamedTuple

from watchdog.model import Sample
from watchdog.model.reasons import Spinning
from watchdog.policy.state import WorkloadState

Cause = Literal["idle", "partial", "hung", "crash-loop", "low-use"]


class Waste(NamedTuple):
    """So many GPUs were wasted over the last `seconds`. No GPU-second is in two of these."""

    cause: Cause
    gpus: float
    """For low use, the unused share of the cards that worked. That is never idle time."""
    seconds: float
    """It reaches back past the last sample when a hang or low use is first recognised."""


def waste_of(
    before: WorkloadState, state: WorkloadState, sample: Sample, seconds: float
) -> tuple[Waste, ...]:
    """`sample` led from `before` to `state`, and came `seconds` of observed time after the last."""
    if state.idle_gpus is None or not (state.idle_gpus or state.low_use):
        return ()
    found: tuple[Waste, ...] = ()
    if state.idle_gpus and seconds:
        found = (Waste(_cause(state, sample), state.idle_gpus, seconds),)
    if isinstance(state.reason, Spinning) and before.hang and not before.hang.counted:
        # Until now its spinning cards were taken to work.
        earlier = before.hang.seconds
        found += (Waste("hung", state.reason.spinning, earlier),) if earlier else ()
    low = state.low_use
    if low and low is not before.low_use and low.new_barely_used and state.status != "hung":
        found += (Waste("low-use", low.new_barely_used / low.new_seconds, low.new_seconds),)
    return found


def _cause(state: WorkloadState, sample: Sample) -> Cause:
    if state.status == "hung":
        return "hung"
    if state.status != "idle" and (state.idle_gpus or 0) < len(sample.gpus):
        return "partial"
    return "crash-loop" if state.in_crash_loop else "idle"
