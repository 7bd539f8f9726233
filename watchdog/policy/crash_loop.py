"""A machine or job that restarts again and again without ever working.

Each restart resets the idle clock, so no single run need ever reach a tier. The runs' times are summed
instead, and the idle tiers run on that sum.
"""

from dataclasses import dataclass

from watchdog.frozen import replace
from watchdog.model import Kind
from watchdog.policy import episode as episodes
from watchdog.policy.episode import Episode, Told
from watchdog.policy.turn import LONGEST_STEP, Turn

# One restart is a person trying again.
LEAST_RUNS = 3
# After this long without a new run, the loop is over.
LONGEST_PAUSE = 30 * 60
# A run that stays up this long is idle or unseen in the ordinary way.
LONGEST_RUN = 3600


@dataclass(frozen=True)
class Loop:
    """The runs since a machine or job last worked."""

    total: Episode
    runs: int = 1
    this_run: float = 0.0
    last_idle: float | None = None
    """The summed time at the latest idle sample."""

    @property
    def active(self) -> bool:
        return self.runs >= LEAST_RUNS


def follow(loop: Loop, turn: Turn) -> Loop:
    """Takes any sample of a run that has not worked."""
    activity, step = turn.verdict.activity, turn.since_seen.observed
    if turn.workload.stage != "running" or turn.sample.barrier:
        return loop
    total = replace(loop.total, seconds=loop.total.seconds + step, usd=loop.total.usd + turn.cost(step))
    last_idle = total.seconds if activity == "idle" else loop.last_idle
    # Unknown is never idle, even here. An idle sample is waited for, unless none seems to be coming.
    blind = activity == "unknown" and (last_idle is None or total.seconds - last_idle > LONGEST_STEP)
    if turn.hushes and turn.is_hushed("loop", total.since, has_rung=total.escalated):
        total = replace(total, owed=total.announced)
    elif loop.active and (blind or activity == "idle") and (due := episodes.tiers_due(total, Told(), turn)):
        kind, lines = (Kind.UNOBSERVABLE, (f"Cause: {turn.verdict.reason}",)) if blind else (None, ())
        total = episodes.fire(total, due, turn, "loop", kind, detail=f"{loop.runs - 1} restarts", lines=lines)
    return replace(loop, total=total, this_run=loop.this_run + step, last_idle=last_idle)
