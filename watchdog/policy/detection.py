"""What the checks on listings return, and what is remembered of it."""

from dataclasses import dataclass
from typing import NamedTuple

from watchdog.model import Moment, Subject
from watchdog.model.facts import Facts
from watchdog.policy.timer import Cost, DoesNotHold, Schedule, Timer

# A delay just above 0, so that an alert waits until its condition has been seen twice.
SECOND_LOOK = 1e-3


class UnusedRun(NamedTuple):
    """A run that has ended without using its GPUs."""

    id: str
    ended: float
    held: float
    """The seconds from its start to its last usable sample."""
    cost: Cost
    """Of the part of that which was observed."""


@dataclass(frozen=True)
class Detection:
    """A condition that holds for one subject."""

    subject: Subject
    facts: Facts
    schedule: Schedule
    age: float | None = None
    """How long it has held, if that is known. Otherwise it is timed from when it was first seen."""
    severity: int = 0
    sources: tuple[str, ...] = ()
    """The keys of the sources that it concerns, for a check that looks at several."""
    scope: str = ""
    """The part of a listing that shows its subject."""
    threshold: float | None = None
    """For its hysteresis, if that is not the time of its first alert."""
    behind: tuple[str, ...] = ()
    """The lineages of workloads that it hides."""
    runs: tuple[UnusedRun, ...] = ()
    """Those of a family that has not been announced yet."""
    spent: Cost | None = None
    """Its GPU-seconds and dollars so far, if they are not its subject's for its time."""
    silenced: bool = False
    """Someone is on it under another condition."""


Detections = dict[str, Detection | DoesNotHold | None]
"""A check's answers, by an id of its own choosing. `None` is "cannot tell"; an id that is absent has cleared."""


@dataclass(frozen=True)
class ActiveCondition:
    """A detection that is being timed, as it was last seen."""

    subject: Subject
    facts: Facts
    timer: Timer
    last_seen: Moment
    sources: tuple[str, ...] = ()
    """It is resolved when all of these have left the config. The watchdog's own conditions have none."""
    scope: str = ""
    behind: tuple[str, ...] = ()
    missed: bool = False
    """The latest listing did not show it. It takes a second to end it."""
    runs: tuple[UnusedRun, ...] = ()
