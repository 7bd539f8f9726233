"""The one timer that turns any condition into alerts.

A check looks at a subject and answers `Holds`, `DoesNotHold`, or `None` for "cannot tell". There is one
timer for each subject and condition, and it does the rest:

- It starts when the condition first holds, and adds up time and cost while it does. That is an episode.
- It announces the episode quietly, then loudly, then in reminders, at the times in a `Schedule`. Of tiers
  that fall due together, only the louder is sent.
- While a silence applies it sends nothing and spends no tier. When the silence ends it repeats its latest alert.
- When the condition no longer holds, it resolves the episode if it had announced it. `hysteresis` can make that
  wait, and then one alert says that the condition flaps.
- A failure that is not announced yet runs down while all is well, and does not start afresh. So what is mostly
  blind is announced.
- When the check cannot tell, it stands still.
"""

from dataclasses import dataclass
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Alert, Circumstances, Condition, Outcome, Subject, Tier
from watchdog.model.facts import CrashLoop, Facts, Resolved
from watchdog.model.kinds import NOT_WASTE
from watchdog.policy.hysteresis import Hysteresis

# Reminders grow rarer, but never rarer than twice a day.
LONGEST_REMINDER_WAIT = 12 * 3600
# Failures of sight, a card or the disk. One good look proves little of these.
_FAILURES = (
    Condition.FAULT,
    Condition.UNOBSERVABLE,
    Condition.BLIND_SPOT,
    Condition.RUN_UNREADABLE,
    Condition.STATE_UNSAVED,
)
# After any other outcome there is nothing left that could flap.
_MAY_RETURN = (Outcome.WORKING, Outcome.IDLE, Outcome.CLEARED)
# Enough to tell an episode from the one whose clock it carries on.
_INSTANT = 1e-3


class Schedule(NamedTuple):
    """When each tier falls due, in seconds of the episode. `None` is never."""

    quiet_after: float | None = None
    loud_after: float | None = None
    reminders_after: float | None = None
    """The earliest time for a reminder, so that raising a threshold also delays reminders."""
    first_reminder_wait: float = 0
    """From the loud alert to the first reminder. Later waits double. 0 is none, but for one after a silence."""
    loud_usd: float = 0
    """The waste at which the loud tier comes early, though not before `loud_usd_after`. 0 is never."""
    loud_usd_after: float = 0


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
    """What was counted so far proved nothing. An episode that is not announced yet begins now."""
    severity: int = 0
    """An episode is announced again when this rises."""
    threshold: float = 0
    """The condition's own scale of time, for its hysteresis. 0 is none, as for the idle tiers."""


class DoesNotHold(NamedTuple):
    """A check's answer that the condition is false."""

    outcome: Outcome | None
    """With `None`, the episode ends without a word."""
    seconds: float = 0.0
    """Since the check's last answer."""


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
    on_it: tuple[float, float] | None = None
    """For someone's "On it": the time at which it ends, and the `usd` at which it ends sooner."""
    hysteresis: Hysteresis | None = None
    dormant: bool = False
    """Its episode is over. It is kept only so that a return of the condition is known as one."""

    @property
    def is_clearing(self) -> bool:
        """Whether the condition has been seen to be over, and that waits to be confirmed."""
        return self.hysteresis is not None and self.hysteresis.clear > 0

    def reopened(self) -> "Timer":
        """Returns a new episode with the clock and the totals of this one, whose end has been told."""
        if not self.announced:
            return self
        return Timer(self.since + _INSTANT, self.seconds, self.gpu_seconds, self.usd)


class Due(NamedTuple):
    """An alert that a timer has decided to send, as yet without its subject."""

    timer: Timer
    facts: Facts | Resolved
    tier: Tier = Tier.QUIET
    repeat: bool = False
    flapping: float = 0.0

    def alert(self, subject: Subject, now: float, circumstances: Circumstances | None = None) -> Alert:
        timer = self.timer
        is_priced = subject.usd_per_hour is not None or timer.usd
        blind_loop = isinstance(self.facts, CrashLoop) and self.facts.unobservable
        is_waste = self.facts.condition not in NOT_WASTE and not blind_loop
        return Alert(
            now,
            subject.as_subject(),
            self.facts,
            self.tier,
            self.repeat,
            timer.since,
            timer.seconds,
            round(timer.usd, 6) if is_priced and is_waste else None,
            timer.gpu_seconds / 3600,
            circumstances or Circumstances(),
            self.flapping,
        )


def advance(
    condition: Condition, timer: Timer | None, answer: Answer, now: float, *, silenced: bool = False
) -> tuple[Timer | None, Due | None]:
    """Returns the timer after a check's answer, and the alert that is now due, if any."""
    if answer is None:
        return timer, None
    if isinstance(answer, DoesNotHold):
        return _clear(condition, timer, answer, now)
    timer = _count(timer, answer, now)
    if answer.facts is None or timer.is_clearing:
        return timer, None
    if silenced:
        return replace(timer, repeat_due=timer.announced), None
    if timer.announced and answer.severity > timer.severity:
        timer = replace(timer, loud=False, repeat_due=True)
    flaps = timer.hysteresis if timer.hysteresis and timer.hysteresis.is_flapping else None
    tiers = tiers_due(timer, answer.schedule, timer.seconds, timer.usd)
    if not tiers and not (timer.announced and flaps and not flaps.told):
        return timer, None
    tier = tiers[-1] if tiers else Tier.QUIET
    repeat = tier is Tier.REMINDER or (tier is Tier.QUIET and timer.announced)
    timer = replace(timer, announced=True, repeat_due=False, severity=max(answer.severity, timer.severity))
    if flaps:
        timer = replace(timer, hysteresis=replace(flaps, told=True))
    if tier is not Tier.QUIET:
        reminders = timer.reminders + (tier is Tier.REMINDER)
        timer = replace(timer, loud=True, reminders=reminders, last_loud=timer.seconds)
    wait = flaps.wait(is_failure=condition in _FAILURES) if flaps else 0
    return timer, Due(timer, answer.facts, tier, repeat, wait)


def tiers_due(timer: Timer, schedule: Schedule, seconds: float, usd: float) -> tuple[Tier, ...]:
    """Returns the tiers that an episode owes once it has lasted `seconds` and cost `usd`, the quieter first."""
    quiet_after, loud_after, reminders_after, first_wait, loud_usd, loud_usd_after = schedule
    if 0 < loud_usd <= usd and seconds >= loud_usd_after:
        loud_after = reminders_after = loud_usd_after
    if timer.loud:
        if reminders_after is None or seconds < reminders_after or not (first_wait or timer.repeat_due):
            return ()
        wait = 0 if timer.repeat_due else _reminder_wait(first_wait, timer)
        return (Tier.REMINDER,) if seconds >= timer.last_loud + wait else ()
    quiet = quiet_after is not None and seconds >= quiet_after and (timer.repeat_due or not timer.announced)
    loud = loud_after is not None and seconds >= loud_after
    return (Tier.QUIET,) * quiet + (Tier.LOUD,) * loud


def total_with(timer: Timer, cost: Cost) -> Cost:
    """Returns an episode's totals after `cost`. A price that has only now become known holds for all of it."""
    seconds, gpu_seconds = timer.seconds + cost.seconds, timer.gpu_seconds + cost.gpu_seconds
    if cost.usd and cost.gpu_seconds and timer.gpu_seconds and not timer.usd:
        return Cost(seconds, gpu_seconds, cost.usd * gpu_seconds / cost.gpu_seconds)
    return Cost(seconds, gpu_seconds, timer.usd + cost.usd)


def _reminder_wait(first: float, timer: Timer) -> float:
    if timer.hysteresis and timer.hysteresis.is_flapping:
        return max(first, LONGEST_REMINDER_WAIT)
    # The exponent is capped so that years of reminders cannot overflow it.
    return float(max(first, min(first * 2 ** min(timer.reminders, 32), LONGEST_REMINDER_WAIT)))


def _count(timer: Timer | None, answer: Holds, now: float) -> Timer:
    seconds, gpu_seconds, usd = answer.cost
    hysteresis, step = timer.hysteresis if timer else None, 0.0
    if timer is None or timer.dormant or (answer.restart and not timer.announced):
        timer = Timer(now - seconds, *answer.cost) if answer.cost_is_total else Timer(now)
        hysteresis = hysteresis and hysteresis.for_next_episode(now)
    elif answer.cost_is_total:
        step = max(0.0, seconds - timer.seconds)
        timer = replace(timer, seconds=seconds, gpu_seconds=gpu_seconds, usd=usd)
    else:
        step, (seconds, gpu_seconds, usd) = seconds, total_with(timer, answer.cost)
        timer = replace(timer, seconds=seconds, gpu_seconds=gpu_seconds, usd=usd)
    if not answer.threshold:
        return timer
    hysteresis = replace(hysteresis or Hysteresis(0), threshold=answer.threshold)
    proof = answer.schedule.quiet_after if timer.announced else 0
    hysteresis = hysteresis.after_holding(step, answer.threshold if proof is None else proof)
    return replace(timer, hysteresis=hysteresis)


def _clear(
    condition: Condition, timer: Timer | None, answer: DoesNotHold, now: float
) -> tuple[Timer | None, Due | None]:
    if timer is None:
        return None, None
    end = Due(timer, Resolved(condition, answer.outcome)) if timer.announced and answer.outcome else None
    if timer.hysteresis is None or answer.outcome not in _MAY_RETURN:
        return None, end
    hysteresis, is_failure = timer.hysteresis.after_clear(answer.seconds), condition in _FAILURES
    if timer.announced:
        if hysteresis.clear < hysteresis.wait(is_failure=is_failure):
            return replace(timer, hysteresis=hysteresis), None
        hysteresis = replace(hysteresis, ended=now)
    elif is_failure and timer.seconds > answer.seconds:
        left = 1 - answer.seconds / timer.seconds
        totals = timer.seconds * left, timer.gpu_seconds * left, timer.usd * left
        return Timer(timer.since, *totals, hysteresis=hysteresis), None
    return Timer(now, hysteresis=hysteresis, dormant=True) if hysteresis.remembers(now) else None, end
