"""All that the policy remembers. It is stored as JSON, so every field that is added needs a default."""

from dataclasses import dataclass

from watchdog.model import Barrier, Evidence, Moment, Workload
from watchdog.policy.crash_loop import Loop
from watchdog.policy.episode import Episode, Told
from watchdog.policy.hang import Hang
from watchdog.policy.phase import Phase
from watchdog.policy.spell import Spell
from watchdog.policy.width import Width


@dataclass(frozen=True)
class State:
    """Of one workload."""

    status: str = "unknown"
    reason: str = "not sampled yet"
    gpu_util: tuple[float | None, ...] | None = None
    idle_gpus: int | None = None
    """In the latest sample, counting those that spin in a suspected hang; `None` if it was not usable."""
    barrier: Barrier | None = None
    evidence: Evidence | None = None
    cards: tuple[str, ...] = ()
    """The longest list of cards that it has shown since its machine booted."""
    gpu_type: str | None = None
    boot: str | None = None
    phase: Phase = Phase()
    last_seen: Moment | None = None
    last_usable: Moment | None = None
    from_start: bool = False
    """It has been watched without a break since it started."""
    busy_samples: int = 0
    """Counted up to two, which is work."""
    peak_watts: float = 0.0
    episode: Episode | None = None
    told: Told = Told()
    unseen: Spell | None = None
    fault: Spell | None = None
    width: Width | None = None
    hang: Hang | None = None
    loop: Loop | None = None


@dataclass(frozen=True)
class Past:
    """What the earlier runs of a machine or job leave to its next one."""

    ended: float
    stated_phase: str | None = None
    loop: Loop | None = None
    last_seen: Moment | None = None
    """Set when the next run followed at once, so that the time between the two counts."""
    workload: Workload | None = None
    """Kept while a crash loop that was announced has not been resolved."""
