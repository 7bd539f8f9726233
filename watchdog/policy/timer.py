"""The one timer that turns any condition into alerts.

A check looks at a subject and answers `Holds`, `DoesNotHold`, or `None` for "cannot tell". There is one
timer for each subject and condition, and it does the rest:

- It starts when the condition first holds, and adds up time and cost while it does. That is an episode.
- It announces the episode quietly, then loudly, then in reminders, at the times in a `Schedule`. Of tiers
  that fall due together, only the louder is sent.
- While a silence applies it sends nothing and spends no tier. When the silence ends it repeats its latest alert.
- When the condition no longer holds, it resolves the episode if it had announced it.
- When the check cannot tell, it stands still.
"""

from dataclasses import dataclass
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Alert, Circumstances, Condition, Outcome, Subject, Tier
from watchdog.model.facts import Facts, Resolved

# Reminders grow rarer, but never rarer than twice a day.
LONGEST_REMINDER_WAIT = 12 * 3600


class Schedule(NamedTuple):
    """When each tier falls due, in seconds of the episode. `None` is never."""

    quiet_after: float | None = None
    loud_after: float | None = None
    reminders_after: float | None = None
    """The earliest time for a reminder, so that raising a threshold also delays reminders."""
    first_reminder_wait: float = 0
    """From the loud alert to the first reminder. Later waits double. 0 is none, but for one after a silence."""


class Cost(NamedTuple):
    """A stretch of time in which a condition held, and what that used up."""

    seconds: float = 0.0
    gpu_seconds: float = 0.0
    usd: float = 0.0

    @staticmethod
    def of(subject: Subject, seconds: float) -> "Cost":
        """The cost of the whole subject at its present price. Costs are added up as they arise."""
        return Cost(seconds, seconds * (subject.gpu_count or 0), (subject.usd_per_hour or 0) * seconds / 3600)


class Holds(NamedTuple):
    """A check's answer that the condition is true."""

    cost: Cost = Cost()
    """Since the check last gave this answer. An episode starts at 0, so its first cost is not counted."""
    facts: Facts | None = None
    """What to say if an alert is due. With `None`, the time counts but nothing is sent."""
    schedule: Schedule = Schedule()
    cost_is_total: bool = False
    """The check knows how long the condition has held, and `cost` is all of that."""
    restart: bool = False
    """What was counted so far proved nothing, and the episode begins now. Only for one not yet announced."""
    severity: int = 0
    """An episode is announced again when this rises."""


class DoesNotHold(NamedTuple):
    """A check's answer that the condition is false."""

    outcome: Outcome | None
    """With `None`, the episode ends without a word."""
    seconds: float = 0.0
    """Since the check's last answer."""
    confirm_after: float = 0.0
    """An announced episode ends only once this has been the answer for so long."""


Answer = Holds | DoesNotHold | None


@dataclass(frozen=True)
class Timer:
    """The state of one episode."""

    since: float
    seconds: float = 0.0
    """Observed time in which the condition held."""
    gpu_seconds: float = 0.0
    usd: float = 0.0
    announced: bool = False
    loud: bool = False
    reminders: int = 0
    last_loud: float = 0.0
    """`seconds` at the latest loud alert."""
    repeat_due: bool = False
    """Its latest alert is to be sent again, because a silence has intervened."""
    severity: int = 0
    """As it was last announced."""
    clear_seconds: float = 0.0
    """For how long the condition has not held, while that waits to be confirmed."""


class Due(NamedTuple):
    """An alert that a timer has decided to send, as yet without its subject."""

    timer: Timer
    facts: Facts | Resolved
    tier: Tier = Tier.QUIET
    repeat: bool = False

    def alert(self, subject: Subject, now: float, circumstances: Circumstances | None = None) -> Alert:
        timer = self.timer
        return Alert(
            now,
            subject.as_subject(),
            self.facts,
            self.tier,
            self.repeat,
            timer.since,
            timer.seconds,
            None if subject.usd_per_hour is None and not timer.usd else round(timer.usd, 6),
            timer.gpu_seconds / 3600,
            circumstances or Circumstances(),
        )


def advance(
    condition: Condition, timer: Timer | None, answer: Answer, now: float, *, silenced: bool = False
) -> tuple[Timer | None, Due | None]:
    """Returns the timer after a check's answer, and the alert that is now due, if any."""
    if answer is None:
        return timer, None
    if isinstance(answer, DoesNotHold):
        return _clear(condition, timer, answer)
    timer = _count(None if answer.restart else timer, answer, now)
    if answer.facts is None:
        return timer, None
    if silenced:
        return replace(timer, repeat_due=timer.announced), None
    if timer.announced and answer.severity > timer.severity:
        timer = replace(timer, loud=False, repeat_due=True)
    if not (tiers := tiers_due(timer, answer.schedule, timer.seconds)):
        return timer, None
    tier = tiers[-1]
    repeat = tier is Tier.REMINDER or (tier is Tier.QUIET and timer.announced)
    timer = replace(timer, announced=True, repeat_due=False, severity=answer.severity)
    if tier is not Tier.QUIET:
        reminders = timer.reminders + (tier is Tier.REMINDER)
        timer = replace(timer, loud=True, reminders=reminders, last_loud=timer.seconds)
    return timer, Due(timer, answer.facts, tier, repeat)


def tiers_due(timer: Timer, schedule: Schedule, seconds: float) -> tuple[Tier, ...]:
    """Returns the tiers that an episode owes once it has lasted `seconds`, the quieter first."""
    quiet_after, loud_after, reminders_after, first_wait = schedule
    if timer.loud:
        if reminders_after is None or seconds < reminders_after or not (first_wait or timer.repeat_due):
            return ()
        wait = 0 if timer.repeat_due else _reminder_wait(first_wait, timer.reminders)
        return (Tier.REMINDER,) if seconds >= timer.last_loud + wait else ()
    quiet = quiet_after is not None and seconds >= quiet_after and (timer.repeat_due or not timer.announced)
    loud = loud_after is not None and seconds >= loud_after
    return (Tier.QUIET,) * quiet + (Tier.LOUD,) * loud


def _reminder_wait(first: float, sent: int) -> float:
    # The exponent is capped so that years of reminders cannot overflow it.
    return float(max(first, min(first * 2 ** min(sent, 32), LONGEST_REMINDER_WAIT)))


def _count(timer: Timer | None, answer: Holds, now: float) -> Timer:
    seconds, gpu_seconds, usd = answer.cost
    if answer.cost_is_total:
        timer = timer or Timer(now - seconds)
    elif timer is None:
        return Timer(now)
    else:
        seconds, gpu_seconds, usd = seconds + timer.seconds, gpu_seconds + timer.gpu_seconds, usd + timer.usd
    return replace(timer, seconds=seconds, gpu_seconds=gpu_seconds, usd=usd, clear_seconds=0.0)


def _clear(condition: Condition, timer: Timer | None, answer: DoesNotHold) -> tuple[Timer | None, Due | None]:
    if timer is None or not timer.announced:
        return None, None
    if (clear := timer.clear_seconds + answer.seconds) < answer.confirm_after:
        return replace(timer, clear_seconds=clear), None
    return None, Due(timer, Resolved(condition, answer.outcome)) if answer.outcome else None
