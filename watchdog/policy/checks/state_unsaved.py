"""The daemon cannot write its own state."""

from watchdog.model import Outcome
from watchdog.model.facts import StateUnsaved
from watchdog.model.subject import WATCHDOG
from watchdog.policy.detection import SECOND_LOOK, Detection
from watchdog.policy.timer import DoesNotHold, Schedule

# A disk that is all but full takes some writes and not others, so it takes five good looks to be over.
_LOOKS_AS_THRESHOLD = 9


def check(error: str | None, interval: float) -> Detection | DoesNotHold:
    """Takes the error of the latest commit, once in every `interval` seconds."""
    if error is None:
        return DoesNotHold(Outcome.CLEARED, interval)
    # One failed commit can be another command holding the file for a moment.
    return Detection(
        WATCHDOG,
        StateUnsaved(error),
        Schedule(loud_after=SECOND_LOOK),
        threshold=_LOOKS_AS_THRESHOLD * interval,
    )
