"""What a workload says it is doing."""

import functools
from dataclasses import dataclass

from watchdog.frozen import replace

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Phase:
    """What is known of a workload's phase, from its provider and from its log."""

    stated: str | None = None
    """The last value that the provider relayed."""
    stale: bool = False
    """That value is left over from before a restart."""
    logged: str | None = None
    """The last phase seen in the log, which may since have scrolled out of its tail."""

    @property
    def name(self) -> str | None:
        return (None if self.stale else self.stated) or self.logged


def after_restart(stated: str | None) -> Phase:
    """Returns the phase of a new run. A stated phase survives a restart, so it counts only once it changes."""
    return Phase(stated, stale=True)


def update(phase: Phase, stated: str | None, logged: str | None) -> Phase:
    if stated is not None and stated != phase.stated:
        phase = replace(phase, stated=stated, stale=phase.stale and phase.stated is None)
    if logged is not None and logged != phase.logged:
        phase = replace(phase, logged=logged)
    return phase


@functools.lru_cache(256)
def is_cpu_only(name: str | None, gpu_phases: tuple[str, ...]) -> bool:
    lowered = (name or UNKNOWN).lower()
    return lowered != UNKNOWN and not any(word.lower() in lowered for word in gpu_phases)
