"""Tells a pod's containers apart, because each makes host keys of its own.

A pod that is restarted or edited gets a new container, and may keep its `startedAt`. Only its uptime shows that.
"""

from dataclasses import dataclass

from watchdog.lanes.runpod.api import Pod
from watchdog.transport.host_keys import Pins

# A container's start is rounded to this many seconds.
_STEP = 15
# RunPod's uptime lags, so starts that are this many steps apart can be one container's.
_SLACK = 5


@dataclass(frozen=True)
class Container:
    """One container of a pod."""

    run: str
    """The id of its pod's run."""
    start: int = 0
    """The steps from its pod's start to its own."""
    uptime: float = 0
    """As last read; 0 if it never was."""

    @property
    def identity(self) -> str:
        """What its host key is pinned on."""
        return f"{self.run}:{self.start * _STEP}" if self.start else self.run


async def current(last: Container, pod: Pod, epoch: float, pins: Pins) -> Container:
    """Returns the container that a pod has at `epoch`, given the one that it had when it was last read."""
    uptime = pod.runtime.uptime if pod.runtime else 0
    if uptime <= 0:
        return last  # RunPod also says so when its own look at the pod has failed.
    start = max(0, round((epoch - uptime - (pod.started or 0)) / _STEP))
    if uptime < last.uptime - _STEP:
        return Container(last.run, max(start, last.start + 1), uptime)
    if last.uptime:
        return Container(last.run, start if start > last.start + _SLACK else last.start, uptime)
    # An earlier process may have pinned this container, on a start that it reckoned a little differently.
    for near in range(start + _SLACK, max(0, start - _SLACK) - 1, -1):
        if await pins.pin((pinned := Container(last.run, near, uptime)).identity):
            return pinned
    return Container(last.run, start, uptime)
