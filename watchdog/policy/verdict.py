"""What one sample shows: idle, busy, or nothing certain."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from watchdog.model import Gpu, Sample

Activity = Literal["idle", "busy", "unknown"]

# No CUDA context fits in this little, and a driver that is starting up can read 100%.
EMPTY_MIB = 64
# Each MIG slice holds a little by itself. In a container the process list alone proves nothing.
MIG_EMPTY_MIB = 256
# Under MIG there is no utilisation. Loaded but resting cards draw up to about 22% of their limit.
MIG_WORKING_POWER = 0.35


class Verdict(NamedTuple):
    activity: Activity
    reason: str
    peak: float = 0.0
    """The utilisation of the busiest GPU. An empty card counts as 0."""
    each: tuple[Activity, ...] = ()
    """Of each GPU. Empty when it is not certain which cards are the workload's."""


def is_empty(gpu: Gpu) -> bool:
    return gpu.mem_mib is not None and gpu.mem_mib <= EMPTY_MIB


def activity(gpu: Gpu, idle_percent: float) -> Activity:
    if gpu.fault:
        return "unknown"
    if gpu.encoders:
        return "busy"
    if gpu.util is not None:
        return "idle" if gpu.util <= idle_percent or is_empty(gpu) else "busy"
    if gpu.mig and (is_empty(gpu) or (gpu.processes == 0 and (gpu.mem_mib or math.inf) <= MIG_EMPTY_MIB)):
        return "idle"
    if gpu.mig and gpu.power_w and gpu.power_limit_w and gpu.power_w > MIG_WORKING_POWER * gpu.power_limit_w:
        return "busy"
    return "unknown"


def read(sample: Sample, held: int | None, idle_percent: float) -> Verdict:
    """Judges a sample of a workload that holds `held` GPUs."""
    verdict = _read(sample.gpus, sample.problem, held, idle_percent)
    if sample.or_gpus is None:
        return verdict
    other = _read(sample.or_gpus, sample.problem, held, idle_percent)
    if other.activity == verdict.activity:
        each = verdict.each if verdict.each == other.each else ()
        return Verdict(verdict.activity, verdict.reason, max(verdict.peak, other.peak), each)
    return Verdict(
        "unknown",
        f"its GPU numbers can mean two sets of cards, one {verdict.activity} and one {other.activity}. "
        'Set gpu_order to "pci" or "minor" for this cluster',
    )


def _read(gpus: Sequence[Gpu], problem: str | None, held: int | None, idle_percent: float) -> Verdict:
    peak, found = 0.0, []
    for gpu in gpus:
        found.append(activity(gpu, idle_percent))
        if gpu.util and gpu.util > peak and not is_empty(gpu):
            peak = gpu.util
    each = tuple(found)
    busy, idle, total = each.count("busy"), each.count("idle"), max(held or 0, len(gpus))
    if busy:
        return Verdict("busy", f"{busy} of {total} GPUs working", peak, each)
    if problem:
        return Verdict("unknown", problem)
    if not gpus:
        return Verdict("unknown", "no GPUs were listed")
    if idle == total:
        for gpu in gpus:
            if gpu.util is None or gpu.util > idle_percent:
                return Verdict(
                    "idle", f"{idle} of {total} GPUs empty, or at or below {idle_percent:g}%", peak, each
                )
        return Verdict("idle", f"{idle} of {total} GPUs at or below {idle_percent:g}%", peak, each)
    if any(gpu.mig for gpu in gpus):
        return Verdict("unknown", "MIG hides utilisation, and memory and power do not settle it")
    return Verdict("unknown", f"only {idle} of {total} GPUs could be read")
