"""A machine or job that restarts again and again without ever working.

Each restart resets the idle clock, so no single run need ever reach a tier. The runs' times are summed
instead, and the idle tiers run on that sum.
"""

from dataclasses import dataclass

from watchdog.frozen import replace
from watchdog.model import Kind
from watchdog.policy import episode as episodes
from watchdog.policy.episode import Episode, Told
from watchdog.policy.turn import Turn

# One restart is a person trying again.
LEAST_RUNS = 3
# After this long without a new run, the loop is over.
LONGEST_PAUSE = 30 * 60


@dataclass(frozen=True)
class Loop:
    """The runs since a machine or job last worked."""

    total: Episode
    runs: int = 1
    seen_idle: bool = False

    @property
    def active(self) -> bool:
        return self.runs >= LEAST_RUNS


def follow(loop: Loop, turn: Turn) -> Loop:
    """Takes any sample of a run that has not worked."""
    activity, step = turn.verdict.activity, turn.since_seen.observed
    if turn.workload.stage != "running" or turn.sample.barrier:
        return loop
    total = replace(loop.total, seconds=loop.total.seconds + step, usd=loop.total.usd + turn.cost(step))
    seen_idle = loop.seen_idle or activity == "idle"
    if turn.hushes and turn.is_hushed("loop", total.since, has_rung=total.escalated):
        total = replace(total, owed=total.announced)
    elif loop.runs >= LEAST_RUNS and activity != "busy" and (due := episodes.tiers_due(total, Told(), turn)):
        # Unknown is never idle, even here: runs that were never seen are reported as that.
        kind = None if seen_idle else Kind.UNOBSERVABLE
        total = episodes.fire(total, due, turn, "loop", kind, detail=f"{loop.runs - 1} restarts")
    return replace(loop, total=total, seen_idle=seen_idle)
