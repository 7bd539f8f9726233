"""When a workload that is missing from its source's listing is taken to have ended.

One listing can be wrong, so it takes two. A source that has turned wholly empty while its machines still answer
is believed only after `blind_after`, and so is the absence of a workload that has come back from one before.
Meanwhile nothing is judged of it, because its cards may be another's by now.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from watchdog.model import Moment
from watchdog.policy.gaps import elapsed

# Each time that a workload comes back, its next absence must last `blind_after` longer, up to this many times.
_MOST_WAITS = 12


@dataclass(frozen=True)
class Absence:
    """A workload is missing from the latest listing, which should have shown it."""

    since: Moment
    answers: bool
    """Its latest sample still showed GPUs."""


def is_confirmed(
    absence: Absence, comebacks: int, lane: Sequence[Absence], blind_after: float, now: Moment
) -> bool:
    """Takes a further listing without it. If that is wholly empty, `lane` has the absences of all that it had."""
    waits = max(any(each.answers for each in lane), min(comebacks, _MOST_WAITS))
    return elapsed(absence.since, now) >= waits * blind_after
