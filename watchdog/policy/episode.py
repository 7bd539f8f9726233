"""The idle episode, from its first idle sample to its end.

- An idle sample starts it. One busy sample is a stray; a second within ten usable samples ends it.
- Its clock grows only between usable samples that are close together. A long gap pauses it, and a very
  long one starts it again unless it has been announced.
- When its first alert falls due, its samples are averaged. Sparse work starts it again.
- The advisory and the escalation each fire once, on an idle sample. Reminders follow the escalation.
- When an announced episode ends, that is said.

Unknown samples never come here: they prove nothing.
"""

from dataclasses import dataclass, replace

from watchdog.model import Kind, Moment, Workload
from watchdog.policy.limits import Limits
from watchdog.policy.phase import UNKNOWN, is_cpu_only
from watchdog.policy.verdict import Verdict

# A second busy sample within this many usable ones is work, not a stray.
STRAY_WINDOW = 10
# Samples further apart than this say nothing of the time between them.
LONGEST_STEP = 10 * 60
# After this long unseen, what an unannounced episode saw is too old to build on.
STALE_GAP = 30 * 60
# Reminders grow rarer, but never rarer than twice a day.
LONGEST_REMINDER_WAIT = 12 * 3600


@dataclass(frozen=True)
class Gap:
    """The time since the last usable sample."""

    observed: float
    """How much of it counts."""
    stale: bool


def gap(last: Moment | None, now: Moment, interval: float) -> Gap:
    if last is None:
        return Gap(0, stale=False)
    if last.clock != now.clock or now.steady < last.steady:
        return Gap(0, stale=abs(now.epoch - last.epoch) > STALE_GAP)
    seconds = now.steady - last.steady
    if seconds <= max(LONGEST_STEP, 3 * interval):
        return Gap(seconds, stale=False)
    return Gap(0, stale=seconds > STALE_GAP)


@dataclass(frozen=True)
class Episode:
    since: float
    seconds: float = 0.0
    """Observed idle time."""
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

    @property
    def announced(self) -> bool:
        return self.advised or self.escalated


@dataclass(frozen=True)
class Told:
    """The phases in which each tier has fired, over a workload's life."""

    advised: tuple[str, ...] = ()
    escalated: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tier:
    kind: Kind
    at: float
    """The idle time at which it falls due."""
    cause: str = ""


def advance(episode: Episode | None, verdict: Verdict, since_last: Gap, now: Moment) -> Episode | None:
    """The episode after one more usable sample."""
    idle = verdict.activity == "idle"
    if episode is None or (since_last.stale and not episode.announced):
        return Episode(now.epoch, util_sum=verdict.peak) if idle else None
    number, util_sum = episode.samples + 1, episode.util_sum + verdict.peak
    if idle:
        seconds = episode.seconds + episode.in_doubt + since_last.observed
        return replace(episode, samples=number, util_sum=util_sum, seconds=seconds, in_doubt=0.0)
    if episode.last_busy is not None and number - episode.last_busy <= STRAY_WINDOW:
        return None
    return replace(episode, samples=number, util_sum=util_sum, in_doubt=since_last.observed, last_busy=number)


def tiers_ahead(
    episode: Episode, told: Told, workload: Workload, phase: str | None, limits: Limits
) -> list[Tier]:
    """The alerts that this episode has still to send as things stand, quieter first."""
    if limits.ignore:
        return []
    if episode.escalated:
        # The exponent is capped so that years of reminders cannot overflow it.
        wait = min(limits.remind_after * 2 ** min(episode.reminders, 32), LONGEST_REMINDER_WAIT)
        return [Tier(Kind.REMINDER, episode.last_loud + max(wait, limits.remind_after))] if wait else []
    spent = told if limits.once_per_phase else Told()
    tiers = []
    if limits.advisory_after and not episode.advised and (phase or UNKNOWN) not in spent.advised:
        tiers.append(Tier(Kind.ADVISORY, limits.advisory_after))
    if (phase or UNKNOWN) not in spent.escalated:
        wide = (workload.gpu_count or 0) >= 2
        if limits.escalation_after and wide and is_cpu_only(phase, limits.gpu_phases):
            tiers.append(Tier(Kind.ESCALATION, limits.escalation_after, "cpu-phase"))
        elif limits.backstop_after:
            tiers.append(Tier(Kind.ESCALATION, limits.backstop_after, "backstop"))
    return tiers


def is_sparse_work(episode: Episode, limits: Limits) -> bool:
    return not episode.announced and episode.util_sum / episode.samples > limits.idle_percent


def fire(episode: Episode, told: Told, due: list[Tier], phase: str | None) -> tuple[Episode, Told]:
    """Spends every tier in `due`, although only the loudest is sent."""
    name = phase or UNKNOWN
    for tier in due:
        if tier.kind is Kind.ADVISORY:
            episode = replace(episode, advised=True)
            told = replace(told, advised=tuple(dict.fromkeys((*told.advised, name))))
        elif tier.kind is Kind.ESCALATION:
            episode = replace(episode, escalated=True, last_loud=episode.seconds)
            told = replace(told, escalated=tuple(dict.fromkeys((*told.escalated, name))))
        else:
            episode = replace(episode, reminders=episode.reminders + 1, last_loud=episode.seconds)
    return episode, told
