"""What one sample shows: idle, busy, or nothing certain."""

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from watchdog.model import Gpu, Sample
from watchdog.model.reasons import (
    AllFree,
    AllIdle,
    Ambiguous,
    NotJudged,
    PartlyRead,
    Problem,
    Reason,
    Working,
)

Activity = Literal["idle", "busy", "unknown"]
CardActivity = Activity | Literal["free"]
"""Only a card of a shared host can be free."""

# No CUDA context fits in this little, and a driver that is starting up can read 100%.
EMPTY_MIB = 64
# Each MIG slice holds a little by itself. In a container the process list alone proves nothing.
MIG_EMPTY_MIB = 256
# Under MIG there is no utilisation. Loaded but resting cards draw up to about 22% of their limit.
MIG_WORKING_POWER = 0.35
# A desktop holds up to this much with no compute process. More belongs to a process that we cannot see.
DESKTOP_MIB = 2048


# Nearly every sample has one of these reasons, and a fleet has few different ones.
_working, _all_idle = functools.lru_cache(256)(Working), functools.lru_cache(256)(AllIdle)


class Verdict(NamedTuple):
    """What one sample shows of a whole workload."""

    activity: Activity
    reason: Reason
    peak: float = 0.0
    """The utilisation of the busiest GPU. An empty card counts as 0."""
    each: tuple[CardActivity, ...] = ()
    """Of each GPU. Empty when it is not certain which cards are the workload's."""


def is_empty(gpu: Gpu) -> bool:
    return gpu.mem_mib is not None and gpu.mem_mib <= EMPTY_MIB


def does_video(gpu: Gpu) -> bool:
    """Says whether a card encodes or decodes video or images, which its utilisation does not show."""
    return bool(gpu.encoders)


def activity(gpu: Gpu, idle_percent: float) -> Activity:
    if gpu.fault:
        return "unknown"
    if does_video(gpu):
        return "busy"
    if gpu.util is not None:
        return "idle" if gpu.util <= idle_percent or is_empty(gpu) else "busy"
    if gpu.mig and (is_empty(gpu) or (gpu.processes == 0 and (gpu.mem_mib or math.inf) <= MIG_EMPTY_MIB)):
        return "idle"
    if gpu.mig and gpu.power_w and gpu.power_limit_w and gpu.power_w > MIG_WORKING_POWER * gpu.power_limit_w:
        return "busy"
    return "unknown"


def is_free(gpu: Gpu) -> bool:
    """Whether nobody holds a card."""
    if gpu.fault or gpu.encoders or gpu.processes:
        return False
    return is_empty(gpu) or (gpu.processes == 0 and gpu.mem_mib is not None and gpu.mem_mib <= DESKTOP_MIB)


def read(sample: Sample, held: int | None, idle_percent: float, *, shared: bool = False) -> Verdict:
    """Judges a sample of a workload that holds `held` GPUs or, if it is `shared`, that has so many."""
    if shared and any(map(is_free, sample.gpus)):
        return _read_shared(sample, held, idle_percent)
    if sample.overdue:
        return Verdict("unknown", NotJudged("overdue"))
    if not sample.gpus and not sample.problem and sample.barrier and sample.barrier.cause == "listing":
        return Verdict("unknown", NotJudged("listing-failed"))
    verdict = _read(sample.gpus, sample.problem, held, idle_percent)
    if sample.or_gpus is None:
        return verdict
    other = _read(sample.or_gpus, sample.problem, held, idle_percent)
    if other.activity == verdict.activity:
        each = verdict.each if verdict.each == other.each else ()
        return Verdict(verdict.activity, verdict.reason, max(verdict.peak, other.peak), each)
    return Verdict("unknown", Ambiguous(verdict.activity, other.activity))


def _read_shared(sample: Sample, held: int | None, idle_percent: float) -> Verdict:
    """Judges the cards that someone holds, and marks the others as free."""
    taken, total = [gpu for gpu in sample.gpus if not is_free(gpu)], max(held or 0, len(sample.gpus))
    if not taken and not sample.problem and total == len(sample.gpus):
        return Verdict("idle", AllFree(total), each=tuple("free" for _ in sample.gpus))
    verdict = _read(taken, sample.problem, total - len(sample.gpus) + len(taken), idle_percent)
    if verdict.activity == "unknown":
        return verdict
    each: tuple[CardActivity, ...] = tuple(
        "free" if is_free(gpu) else activity(gpu, idle_percent) for gpu in sample.gpus
    )
    reason = Working(each.count("busy"), total) if verdict.activity == "busy" else verdict.reason
    return verdict._replace(reason=reason, each=each)


def _read(gpus: Sequence[Gpu], problem: str | None, held: int | None, idle_percent: float) -> Verdict:
    peak, found = 0.0, []
    for gpu in gpus:
        found.append(activity(gpu, idle_percent))
        if gpu.util and gpu.util > peak and not is_empty(gpu):
            peak = gpu.util
    each = tuple(found)
    busy, idle, total = each.count("busy"), each.count("idle"), max(held or 0, len(gpus))
    if busy:
        return Verdict("busy", _working(busy, total), peak, each)
    if problem:
        return Verdict("unknown", Problem(problem))
    if not gpus:
        return Verdict("unknown", NotJudged("no-gpus"))
    if idle == total:
        for gpu in gpus:
            if gpu.util is None or gpu.util > idle_percent:
                return Verdict("idle", _all_idle(total, idle_percent, True), peak, each)
        return Verdict("idle", _all_idle(total, idle_percent, False), peak, each)
    return Verdict("unknown", NotJudged("mig") if any(gpu.mig for gpu in gpus) else PartlyRead(idle, total))
