"""What one sample shows: idle, busy, or nothing certain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from watchdog.model import Gpu, Sample

Activity = Literal["idle", "busy", "unknown"]

# No CUDA context fits in this little, and a driver that is starting up can read 100%.
EMPTY_MIB = 64
# Under MIG there is no utilisation. Loaded but resting cards draw up to about 22% of their limit.
MIG_WORKING_POWER = 0.35


@dataclass(frozen=True)
class Verdict:
    activity: Activity
    reason: str
    peak: float = 0.0
    """The utilisation of the busiest GPU. An empty card counts as 0."""


def is_empty(gpu: Gpu) -> bool:
    return gpu.mem_mib is not None and gpu.mem_mib <= EMPTY_MIB


def activity(gpu: Gpu, idle_percent: float) -> Activity:
    if gpu.fault:
        return "unknown"
    if gpu.encoders:
        return "busy"
    if gpu.util is not None:
        return "idle" if gpu.util <= idle_percent or is_empty(gpu) else "busy"
    if gpu.mig and is_empty(gpu):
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
        return max(verdict, other, key=lambda each: each.peak)
    return Verdict(
        "unknown",
        f"its GPU numbers can mean two sets of cards, one {verdict.activity} and one {other.activity}. "
        'Set gpu_order to "pci" or "minor" for this cluster',
    )


def _read(gpus: Sequence[Gpu], problem: str | None, held: int | None, idle_percent: float) -> Verdict:
    each = [activity(gpu, idle_percent) for gpu in gpus]
    busy, idle, total = each.count("busy"), each.count("idle"), max(held or 0, len(gpus))
    peak = max((gpu.util for gpu in gpus if gpu.util and not is_empty(gpu)), default=0.0)
    if busy:
        return Verdict("busy", f"{busy} of {total} GPUs working", peak)
    if problem:
        return Verdict("unknown", problem)
    if not gpus:
        return Verdict("unknown", "no GPUs were listed")
    if idle == total:
        high = any(gpu.util is None or gpu.util > idle_percent for gpu in gpus)
        how = "empty or at most" if high else "at or below"
        return Verdict("idle", f"{idle} of {total} GPUs {how} {idle_percent:g}%", peak)
    if any(gpu.mig for gpu in gpus):
        return Verdict("unknown", "MIG hides utilisation, and memory and power do not settle it")
    return Verdict("unknown", f"only {idle} of {total} GPUs could be read")
