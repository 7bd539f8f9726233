"""How much of the time between two observations counts as observed."""

from typing import NamedTuple

from watchdog.model import Moment

# Samples further apart than this say nothing of the time between them.
LONGEST_STEP = 10 * 60
# After this long unseen, what an unannounced episode saw is too old to build on.
STALE_GAP = 30 * 60


class Gap(NamedTuple):
    """The time since an earlier observation."""

    observed: float = 0.0
    """The seconds of it that count."""
    stale: bool = False


def gap(last: Moment | None, now: Moment, interval: float) -> Gap:
    """`interval` is the usual time between two observations from this source."""
    if last is None:
        return Gap()
    if last.clock != now.clock or now.steady < last.steady:
        return Gap(stale=abs(now.epoch - last.epoch) > STALE_GAP)
    seconds = now.steady - last.steady
    if seconds <= LONGEST_STEP or seconds <= 3 * interval:
        return Gap(seconds)
    return Gap(stale=seconds > STALE_GAP)


def elapsed(earlier: Moment, now: Moment) -> float:
    """Returns all the time between two moments: by the steady clock, unless the host has rebooted."""
    return max(0.0, now.steady - earlier.steady if now.clock == earlier.clock else now.epoch - earlier.epoch)


def patience(interval: float) -> float:
    """Returns how long something that is due once in each `interval` may stay away before it counts as stopped."""
    return 3 * interval + 5
