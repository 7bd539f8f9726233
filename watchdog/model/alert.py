"""What a person is told."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from watchdog.model.facts import CrashLoop, Facts, Idle, Resolved, RunEnded
from watchdog.model.kinds import ONE_OFF, Condition, Kind, Tier
from watchdog.model.sample import Evidence
from watchdog.model.subject import Subject

_IDLE_KINDS = {Tier.QUIET: Kind.ADVISORY, Tier.LOUD: Kind.ESCALATION, Tier.REMINDER: Kind.REMINDER}
RUN_KINDS = {"done": Kind.RUN_DONE, "failed": Kind.RUN_FAILED, "vanished": Kind.RUN_VANISHED}


@dataclass(frozen=True)
class Circumstances:
    """What else was known of a workload when its alert was raised."""

    phase: str | None = None
    evidence: Evidence | None = None
    waiting_jobs: int = 0
    """The jobs that were waiting for GPUs on its cluster."""
    remainder: bool = False
    """It is what other workloads have left of a machine."""
    sampled_by: str | None = None
    unlisted_since: float | None = None
    earlier_seconds: float = 0.0
    earlier_usd: float = 0.0
    """The idleness of its earlier runs, since it last worked."""


class EpisodeKey(NamedTuple):
    """Ties together the alerts of one episode. It uses the lineage, because a crash loop spans many runs."""

    lineage: str
    condition: Condition
    since: float

    @property
    def id(self) -> str:
        return _id(self.lineage, self.condition, float(self.since))


def _id(*parts: object) -> str:
    """Public ids follow from what they name, so they are the same after a restart and differ between state files."""
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Alert:
    """One thing to tell a person: its subject, its facts, and the totals of its episode so far."""

    time: float
    subject: Subject
    facts: Facts | Resolved
    tier: Tier = Tier.QUIET
    repeat: bool = False
    """The episode has been announced at this loudness before."""
    since: float = 0.0
    """When the episode began."""
    seconds: float = 0.0
    wasted_usd: float | None = None
    gpu_hours: float = 0.0
    circumstances: Circumstances = Circumstances()
    flapping: float = 0.0
    """If its cause comes and goes, the seconds that it must stay away before its end is told."""
    resolves: Kind | None = field(default=None, compare=False)
    """For a resolution, the `standing_kind` that it ends. It is filled in when the alert is stored."""

    @property
    def id(self) -> str:
        return _id(self.episode.id, float(self.time), self.subject.id, self.kind, self.tier)

    @property
    def standing_kind(self) -> Kind:
        """The kind at which its episode stands. A reminder only repeats the escalation."""
        return Kind.ESCALATION if self.kind is Kind.REMINDER else self.kind

    @property
    def kind(self) -> Kind:
        match self.facts:
            case CrashLoop(unobservable=reason) if reason:
                return Kind.UNOBSERVABLE
            case Idle() | CrashLoop():
                return _IDLE_KINDS[self.tier]
            case RunEnded(verdict=verdict):
                return RUN_KINDS[verdict.result]
            case facts:
                return facts.kind

    @property
    def loud(self) -> bool:
        return self.tier is not Tier.QUIET

    @property
    def final(self) -> bool:
        """Whether nothing more will come of its episode."""
        return isinstance(self.facts, Resolved) or self.condition in ONE_OFF

    @property
    def condition(self) -> Condition:
        return self.facts.condition

    @property
    def episode(self) -> EpisodeKey:
        return EpisodeKey(self.subject.lineage, self.condition, self.since)
