"""A person's request not to be told of something for a time."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdog.frozen import replace
from watchdog.model import Condition
from watchdog.policy.timer import Timer

# "On it" also ends once this many times `escalate_at_usd` more has been wasted.
ON_IT_FACTOR = 5


class Silence(NamedTuple):
    """A snooze of a whole subject or, with a condition, someone's "On it" for the episode that began at `since`."""

    until: float
    condition: Condition | None = None
    since: float = 0.0


def is_silenced(silences: Sequence[Silence], condition: Condition, timer: Timer | None, now: float) -> bool:
    """A snooze holds back all but the end of an episode. "On it" holds back only its reminders."""
    return any(
        each.until > now and (each.condition is None or _is_on_it(each, condition, timer))
        for each in silences
    )


def note_on_it(
    timer: Timer, silences: Sequence[Silence], condition: Condition, escalate_at_usd: float
) -> Timer:
    """Returns the timer with the waste at which a new "On it" for its episode ends."""
    until = next((each.until for each in silences if each[1:] == (condition, timer.since)), None)
    if until is None or not escalate_at_usd:
        return replace(timer, on_it=None) if timer.on_it else timer
    if timer.on_it and timer.on_it[0] == until:
        return timer
    return replace(timer, on_it=(until, timer.usd + ON_IT_FACTOR * escalate_at_usd))


def _is_on_it(silence: Silence, condition: Condition, timer: Timer | None) -> bool:
    if not timer or not timer.loud or silence[1:] != (condition, timer.since):
        return False
    return not (timer.on_it and timer.on_it[0] == silence.until and timer.usd >= timer.on_it[1])
