"""A person's request not to be told of something for a time."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdog.model import Condition
from watchdog.policy.timer import Timer


class Silence(NamedTuple):
    """A snooze of a whole subject or, with a condition, someone's "On it" for the episode that began at `since`."""

    until: float
    condition: Condition | None = None
    since: float = 0.0


def is_silenced(silences: Sequence[Silence], condition: Condition, timer: Timer | None, now: float) -> bool:
    """A snooze holds back all but the end of an episode. "On it" holds back only its reminders."""
    on_it = (condition, timer.since) if timer and timer.loud else None
    return any(each.until > now and (each.condition is None or each[1:] == on_it) for each in silences)
