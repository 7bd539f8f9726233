"""All that the checks are given about one sample of one workload."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from watchdog.model import Condition, Moment, Sample, Workload
from watchdog.model.reasons import CardPlace, SomeIdle
from watchdog.policy.gaps import Gap
from watchdog.policy.silences import Silence, is_silenced
from watchdog.policy.state import WorkloadState
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import Cost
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

    @property
    def held_share(self) -> float:
        """The part of its cards that anyone holds: all of them, but on a shared host."""
        each = self.verdict.each
        return 1 - each.count("free") / len(each) if self.workload.shared and each else 1

    @property
    def declared_idleness(self) -> float:
        return min(self.workload.idle_ok or 0, self.thresholds.idle_ok_cap)

    def cost(self, seconds: float) -> Cost:
        """Returns the cost of all the cards that are held."""
        if not self.workload.shared:
            return Cost.of(self.workload, seconds)
        return Cost.of(self.workload, seconds * self.held_share)._replace(seconds=seconds)

    def describe(self, positions: Iterable[int]) -> SomeIdle:
        """Returns where these cards are and, on a shared host, who holds them."""
        cards = [self.sample.gpus[each] for each in positions]
        users = tuple(gpu.user or "" for gpu in cards) if self.workload.shared else ()
        return SomeIdle(tuple(CardPlace(gpu.index, gpu.node) for gpu in cards), len(self.sample.gpus), users)

    def describe_idle(self) -> SomeIdle:
        return self.describe(position for position, each in enumerate(self.verdict.each) if each == "idle")

    def describe_held(self) -> SomeIdle | None:
        """Returns the cards of a shared host that are not free."""
        held = (position for position, each in enumerate(self.verdict.each) if each != "free")
        return self.describe(held) if self.workload.shared else None

    def is_silenced(self, condition: Condition) -> bool:
        """Whether a silence applies. For a finished VM, the lingering check stands in for the idle one."""
        if self.state.finished and condition is Condition.IDLE:
            return True
        return bool(self.silences) and is_silenced(
            self.silences, condition, self.state.timers.get(condition), self.now.epoch
        )
