"""A detached run's bucket cannot be read, so how the run stands is not known."""

from watchdog.model import Outcome, RunFiles, Subject
from watchdog.model.facts import RunUnreadable
from watchdog.policy.detection import Detection
from watchdog.policy.thresholds import Thresholds
from watchdog.policy.timer import DoesNotHold, Schedule


def check(subject: Subject, files: RunFiles, thresholds: Thresholds) -> Detection | DoesNotHold:
    if not files.problem:
        return DoesNotHold(Outcome.CLEARED)
    after = None if thresholds.ignore else thresholds.unobservable_after or None
    return Detection(subject, RunUnreadable(files.problem), Schedule(after))
