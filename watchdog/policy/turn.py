"""One sample's turn before the policy: all that its parts need to know, and the alerts that they raise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from watchdog.model import Alert, Kind, Moment, Sample, Workload
from watchdog.policy.limits import Limits
from watchdog.policy.verdict import Verdict

# Samples further apart than this say nothing of the time between them.
LONGEST_STEP = 10 * 60
# After this long unseen, what an unannounced episode saw is too old to build on.
STALE_GAP = 30 * 60


class Gap(NamedTuple):
    """The time since an earlier sample."""

    observed: float = 0.0
    """How much of it counts."""
    stale: bool = False


def gap(last: Moment | None, now: Moment, interval: float) -> Gap:
    if last is None:
        return Gap()
    if last.clock != now.clock or now.steady < last.steady:
        return Gap(stale=abs(now.epoch - last.epoch) > STALE_GAP)
    seconds = now.steady - last.steady
    if seconds <= LONGEST_STEP or seconds <= 3 * interval:
        return Gap(seconds)
    return Gap(stale=seconds > STALE_GAP)


class Hush(NamedTuple):
    """A snooze or, with a topic, someone's "On it" for one episode. `FINISHED` is a third kind."""

    until: float
    topic: str = ""
    since: float = 0.0


FINISHED = Hush(float("inf"), "idle", -1)
"""A machine whose run has ended is reported as lingering, in place of the idle tiers."""


@dataclass(slots=True)
class Turn:
    workload: Workload
    limits: Limits
    now: Moment
    phase: str | None = None
    sample: Sample = field(default_factory=Sample)
    verdict: Verdict = field(default=Verdict("unknown", ""))
    since_usable: Gap = field(default=Gap())
    since_seen: Gap = field(default=Gap())
    """Since the last sample of any kind."""
    hushes: Sequence[Hush] = ()
    alerts: list[Alert] = field(default_factory=list)

    def is_hushed(self, topic: str, since: float, *, has_rung: bool) -> bool:
        """A snooze holds back all but the end of an episode. "On it" holds back only reminders."""
        return (topic == "idle" and FINISHED in self.hushes) or any(
            hush.until > self.now.epoch and (not hush.topic or (has_rung and hush[1:] == (topic, since)))
            for hush in self.hushes
        )

    def cost(self, seconds: float) -> float:
        """Of the whole workload. Costs are added up as they arise, because a price can change."""
        return (self.workload.usd_per_hour or 0) * seconds / 3600

    def tell(self, kind: Kind, topic: str, since: float, seconds: float, usd: float, **more: Any) -> None:
        if not self.limits.ignore:
            wasted = None if self.workload.usd_per_hour is None and not usd else round(usd, 6)
            usual: dict[str, Any] = {"loud": False, "phase": self.phase, "evidence": self.sample.evidence}
            self.alerts.append(
                Alert(
                    kind,
                    time=self.now.epoch,
                    workload=self.workload,
                    seconds=seconds,
                    wasted_usd=wasted,
                    topic=topic,
                    since=since,
                    **usual | more,
                )
            )
