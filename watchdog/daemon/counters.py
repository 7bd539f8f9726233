"""The running totals behind the metrics' counters. They are by lane and owner, so they outlast any workload."""

from collections import defaultdict
from dataclasses import dataclass

from watchdog.engine.records import Judged
from watchdog.model import Workload


@dataclass(slots=True)
class Usage:
    """What one owner's workloads on one lane have come to since the daemon started."""

    held_gpu_seconds: float = 0.0
    idle_gpu_seconds: float = 0.0
    low_use_gpu_seconds: float = 0.0
    unobserved_gpu_seconds: float = 0.0
    spent_usd: float = 0.0
    wasted_usd: float = 0.0


class Counters:
    """Books each sample as the history does, so that a dashboard and `report` agree."""

    def __init__(self) -> None:
        self.usage: defaultdict[tuple[str, str], Usage] = defaultdict(Usage)
        """By lane and owner."""

    def of(self, workload: Workload) -> Usage:
        """Returns the totals that a workload adds to. They start at 0 when it is first asked for."""
        return self.usage[workload.lane, workload.owner or ""]

    def book(self, judged: Judged) -> None:
        state = judged.tracked.state
        workload = judged.tracked.seen
        if not (held := workload.gpu_count) or workload.stage == "queued":
            return
        usage, seconds, price = self.of(workload), judged.seconds, workload.usd_per_hour or 0
        usage.held_gpu_seconds += held * seconds
        usage.spent_usd += price * seconds / 3600
        if state.idle_gpus is None:
            usage.unobserved_gpu_seconds += held * seconds
        for cause, gpus, lasted in judged.waste:
            gpu_seconds = min(gpus, held) * lasted
            if cause == "low-use":
                usage.low_use_gpu_seconds += gpu_seconds
            else:
                usage.idle_gpu_seconds += gpu_seconds
                usage.wasted_usd += price * gpu_seconds / held / 3600
