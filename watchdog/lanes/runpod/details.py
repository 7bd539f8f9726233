"""What only a call for the one pod tells: its SSH address, and RunPod's own figures for its GPUs."""

import contextlib
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.runpod.api import Pod, Runpod, SshTarget

# RunPod's own network, which shows in a pod's ports but cannot be reached from outside.
_INTERNAL = ipaddress.ip_network("100.64.0.0/10")
# An address that works is read again this rarely: 100 pods then take 2,400 calls a day.
_WORKING_SECONDS = 3600
_PARALLEL = 4


@dataclass
class PodDetail:
    """One pod's SSH address as last read, with the time and any error of that read."""

    target: SshTarget | None = None
    read_at: float | None = None
    error: str | None = None
    fresh: Pod | None = None
    """The pod in full, if it was read in the latest listing."""


def run_id(pod: Pod) -> str:
    return f"runpod:{pod.id}:{int(pod.started_at.timestamp()) if pod.started_at else 0}"


class PodDetailCache:
    """A cache of what RunPod tells only of one pod at a time, refreshed as its rate limits allow."""

    def __init__(self, api: Runpod, works: Callable[[Pod, SshTarget], bool]) -> None:
        self._api = api
        self._works = works
        self.of: dict[str, PodDetail] = {}
        self.spacing = 0.0
        """The seconds between two reads of a pod that has no working address."""

    async def read(self, pods: list[Pod]) -> None:
        self.of = {run_id(pod): self.of.get(run_id(pod)) or PodDetail() for pod in pods}
        now, wanting, settled = anyio.current_time(), [], []
        for pod in pods:
            detail = self.of[run_id(pod)]
            detail.fresh = None
            if pod.runtime or pod.ssh.direct:
                self._take(detail, pod, now)
            elif detail.target and self._works(pod, detail.target):
                settled.append((pod, detail))
            else:
                wanting.append((pod, detail))
        self.spacing = len(wanting) * self._api.seconds_per_call
        due = [
            (pod, detail)
            for group, wait in ((wanting, self.spacing), (settled, _WORKING_SECONDS))
            for pod, detail in group
            if detail.read_at is None or now - detail.read_at >= wait
        ]
        # The longest unread go first, so that every pod has its turn when calls run short.
        queue = iter(sorted(due, key=lambda each: each[1].read_at or -1))

        async def work() -> None:
            for pod, detail in queue:
                if self._api.has_calls_to_spare:
                    await self._fetch(pod, detail, now)

        async with anyio.create_task_group() as tasks:
            for _ in range(_PARALLEL):
                tasks.start_soon(work)

    async def _fetch(self, pod: Pod, detail: PodDetail, now: float) -> None:
        try:
            fresh = await self._api.pod(pod.id)
        except WatchdogError as error:
            detail.error, detail.read_at = str(error), now
            return
        # A pod that has stopped or restarted since the listing can still show its old ports.
        if run_id(fresh) == run_id(pod) and fresh.status == pod.status:
            self._take(detail, fresh, now)

    def _take(self, detail: PodDetail, pod: Pod, now: float) -> None:
        # RunPod also gives no runtime when its own look at the pod timed out.
        detail.target = _target(pod) or (None if pod.runtime else detail.target)
        detail.fresh, detail.read_at, detail.error = pod, now, None


def _target(pod: Pod) -> SshTarget | None:
    if pod.ssh.direct:
        return pod.ssh.direct
    for port in pod.runtime.ports if pod.runtime else ():
        with contextlib.suppress(ValueError):
            outside = port.ip and ipaddress.ip_address(port.ip) not in _INTERNAL
            if port.private == 22 and port.type == "tcp" and port.public and outside:
                return SshTarget.model_validate({"host": port.ip, "port": port.public})
    return None
