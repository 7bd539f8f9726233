"""The one place that reads the time for the policy."""

import functools
import time
import uuid
from pathlib import Path

from watchdog.model import Moment

# CLOCK_BOOTTIME runs on through a suspend, so that a suspend shows as the gap it is.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


@functools.cache
def _name() -> str:
    """The steady clock is shared by all processes of one boot, so it spans a restart of the daemon."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    except OSError:
        return uuid.uuid4().hex[:8]


def now() -> Moment:
    return Moment(time.time(), time.clock_gettime(_STEADY), _name())
