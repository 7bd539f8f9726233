"""The idle episode, from its first idle sample to its end.

- An idle sample starts it. One busy sample is a stray; a second within ten usable samples ends it.
- Its clock grows only between usable samples that are close together. A long gap pauses it, and a very
  long one starts it again unless it has been announced.
- When its first alert falls due, its samples are averaged. Sparse work starts it again.
- The advisory and the escalation each fire once, on an idle sample. Reminders follow the escalation.
- A snooze holds them back without spending them. When it ends, the latest is said again.
- When an announced episode ends, that is said.

Unknown samples never come here: they prove nothing.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from watchdog.frozen import replace
from watchdog.model import Kind, Workload
from watchdog.policy.limits import Limits
from watchdog.policy.phase import UNKNOWN, is_cpu_only
from watchdog.policy.spell import reminder_wait
from watchdog.policy.turn import Turn

# A second busy sample within this many usable ones is work, not a stray.
STRAY_WINDOW = 10


@dataclass(frozen=True)
class Episode:
    since: float
    seconds: float = 0.0
    """Observed idle time."""
    usd: float = 0.0
    in_doubt: float = 0.0
    """The time up to a busy sample. It becomes idle time if that sample proves a stray."""
    samples: int = 1
    util_sum: float = 0.0
    last_busy: int | None = None
    """The number of the latest stray sample."""
    advised: bool = False
    escalated: bool = False
    reminders: int = 0
    last_loud: float = 0.0
    """`seconds` at the latest escalation or reminder."""
    owed: bool = False
    """It has been hushed since it was last said, so it is said again when the hush ends."""

    @property
    def announced(self) -> bool:
        return self.advised or self.escalated


@dataclass(frozen=True)
class Told:
    """The phases in which each tier has fired, over a workload's life."""

    advised: tuple[str, ...] = ()
    escalated: tuple[str, ...] = ()


class Tier(NamedTuple):
    kind: Kind
    at: float
    """The idle time at which it falls due."""
    cause: str = ""


def advance(episode: Episode | None, turn: Turn, *, spinning: bool) -> Episode | None:
    """The episode after one more usable sample."""
    idle, peak, gap = turn.verdict.activity == "idle", turn.verdict.peak, turn.since_usable
    if episode is None or (gap.stale and not episode.announced):
        return Episode(turn.now.epoch, util_sum=peak) if idle else None
    number, util_sum = episode.samples + 1, episode.util_sum + peak
    if idle:
        more = episode.in_doubt + gap.observed
        seconds, usd = episode.seconds + more, episode.usd + turn.cost(more)
        return replace(episode, samples=number, util_sum=util_sum, seconds=seconds, usd=usd, in_doubt=0.0)
    if episode.last_busy is not None and number - episode.last_busy <= STRAY_WINDOW:
        end(episode, turn, "idle", "spinning" if spinning else "working")
        return None
    return replace(episode, samples=number, util_sum=util_sum, in_doubt=gap.observed, last_busy=number)


def speak(episode: Episode, told: Told, turn: Turn, *, never_worked: bool) -> tuple[Episode, Told]:
    """Sends what is due at an idle sample."""
    if turn.hushes and turn.is_hushed("idle", episode.since, has_rung=episode.escalated):
        return replace(episode, owed=episode.announced), told
    due = tiers_due(episode, told, turn)
    if not due:
        return episode, told
    if not episode.announced and episode.util_sum / episode.samples > turn.limits.idle_percent:
        return Episode(turn.now.epoch, util_sum=turn.verdict.peak), told
    name, kinds = turn.phase or UNKNOWN, [tier.kind for tier in due]
    if Kind.ADVISORY in kinds and name not in told.advised:
        told = replace(told, advised=(*told.advised, name))
    if Kind.ESCALATION in kinds and name not in told.escalated:
        told = replace(told, escalated=(*told.escalated, name))
    return fire(episode, due, turn, "idle", never_worked=never_worked), told


def tiers_ahead(
    episode: Episode, told: Told, workload: Workload, phase: str | None, limits: Limits
) -> list[Tier]:
    """The alerts that this episode has still to send as things stand, quieter first."""
    if limits.ignore:
        return []
    delay = min(workload.idle_ok or 0, limits.idle_ok_cap)
    escalation = _escalation(workload, phase, limits, delay)
    if episode.escalated:
        return _reminder_ahead(episode, escalation, limits)
    once, name, tiers = limits.once_per_phase, phase or UNKNOWN, []
    unsaid = not episode.advised and not (once and name in told.advised)
    if limits.advisory_after and (unsaid or episode.owed):
        tiers.append(Tier(Kind.ADVISORY, delay + limits.advisory_after))
    if escalation and not (once and name in told.escalated):
        tiers.append(escalation)
    return tiers


def _escalation(workload: Workload, phase: str | None, limits: Limits, delay: float) -> Tier | None:
    if limits.escalation_after and (workload.gpu_count or 0) >= 2 and is_cpu_only(phase, limits.gpu_phases):
        return Tier(Kind.ESCALATION, delay + limits.escalation_after, "cpu-phase")
    return Tier(Kind.ESCALATION, delay + limits.backstop_after, "backstop") if limits.backstop_after else None


def _reminder_ahead(episode: Episode, escalation: Tier | None, limits: Limits) -> list[Tier]:
    """A person may answer an escalation by raising the thresholds, so those now in force must be met too."""
    wait = 0 if episode.owed else reminder_wait(limits.remind_after, episode.reminders)
    if not escalation or not (wait or episode.owed):
        return []
    return [Tier(Kind.REMINDER, max(episode.last_loud + wait, escalation.at))]


def tiers_due(episode: Episode, told: Told, turn: Turn) -> list[Tier]:
    if episode.seconds < turn.limits.advisory_after and not episode.escalated:
        return []  # No tier comes before the advisory.
    ahead = tiers_ahead(episode, told, turn.workload, turn.phase, turn.limits)
    return [tier for tier in ahead if tier.at <= episode.seconds]


def fire(
    episode: Episode, due: list[Tier], turn: Turn, topic: str, kind: Kind | None = None, **more: Any
) -> Episode:
    """Spends every tier in `due`, and sends the loudest."""
    again, episode = (
        episode.owed and len(due) == 1 and due[0].kind is Kind.ADVISORY,
        replace(episode, owed=False),
    )
    for tier in due:
        if tier.kind is Kind.ADVISORY:
            episode = replace(episode, advised=True)
        else:
            reminders = episode.reminders + (tier.kind is Kind.REMINDER)
            episode = replace(episode, escalated=True, reminders=reminders, last_loud=episode.seconds)
    last = due[-1]
    more |= {
        "loud": last.kind is not Kind.ADVISORY,
        "repeat": again or last.kind is Kind.REMINDER,
        "cause": last.cause,
    }
    turn.tell(kind or last.kind, topic, episode.since, episode.seconds, episode.usd, **more)
    return episode


def end(episode: Episode | None, turn: Turn, topic: str, cause: str) -> None:
    if episode and episode.announced:
        turn.tell(Kind.RESOLVED, topic, episode.since, episode.seconds, episode.usd, cause=cause)
