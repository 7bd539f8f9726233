"""All that the checks are given about one sample of one workload."""

from collections.abc import Sequence
from dataclasses import dataclass

from watchdog.model import Condition, Moment, Sample, Workload
from watchdog.policy.gaps import Gap
from watchdog.policy.silences import Silence, is_silenced
from watchdog.policy.state import WorkloadState
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.verdict import Verdict


@dataclass(slots=True)
class Evaluation:
    """One sample on its way through the checks."""

    workload: Workload
    state: WorkloadState
    """With the answers of the checks that have run so far."""
    thresholds: Thresholds
    now: Moment
    sample: Sample
    verdict: Verdict
    since_usable: Gap
    """Since the last sample that was idle or busy."""
    since_seen: Gap
    """Since the last sample of any kind."""
    silences: Sequence[Silence]

    def is_silenced(self, condition: Condition) -> bool:
        """Whether a silence applies. For a finished VM, the lingering check stands in for the idle one."""
        if self.state.finished and condition is Condition.IDLE:
            return True
        return bool(self.silences) and is_silenced(
            self.silences, condition, self.state.timers.get(condition), self.now.epoch
        )
