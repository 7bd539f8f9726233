"""What only a call for the one pod tells: its SSH address, its container, and RunPod's own figures for its GPUs."""

import contextlib
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from watchdog import clock
from watchdog.errors import WatchdogError
from watchdog.lanes.runpod import container
from watchdog.lanes.runpod.api import Pod, Runpod, SshTarget
from watchdog.lanes.runpod.container import Container
from watchdog.policy.checks.unobservable import LONGEST_BOOT
from watchdog.transport.host_keys import Pins

# RunPod's own network, which shows in a pod's ports but cannot be reached from outside.
_INTERNAL = ipaddress.ip_network("100.64.0.0/10")
# An address that works is read again this rarely: 100 pods then take 2,400 calls a day.
_WORKING_SECONDS = 3600
_PARALLEL = 4


@dataclass
class PodDetail:
    """What is known of one run of a pod, beyond its row in the list."""

    container: Container
    loading: bool = False
    """It has only just been started, and nothing has shown yet that its container is up."""
    target: SshTarget | None = None
    read_at: float | None = None
    """`None` while a read is due at once."""
    error: str | None = None
    """Why the latest read failed."""
    fresh: Pod | None = None
    """The pod in full, if it was read in the latest listing."""
    worked: bool = False
    """SSH worked at the latest listing."""


def run_id(pod: Pod) -> str:
    return f"runpod:{pod.id}:{int(pod.started or 0)}"


class PodDetailCache:
    """A cache of what RunPod tells only of one pod at a time, refreshed as its rate limits allow."""

    def __init__(self, api: Runpod, pins: Pins, works: Callable[[Pod, PodDetail], bool]) -> None:
        self._api = api
        self._pins = pins
        self._works = works
        self._resting: set[str] = set()
        self.of: dict[str, PodDetail] = {}
        self.spacing = 0.0
        """The seconds between two reads of a pod that has no working address."""

    async def read(self, pods: list[Pod], resting: set[str]) -> None:
        """Refreshes the details of these pods. `resting` has the ids of those that are stopped or still starting."""
        self.of = {run_id(pod): self.of.get(run_id(pod)) or self._new(pod) for pod in pods}
        self._resting = resting
        now, wanting, settled = anyio.current_time(), [], []
        for pod in pods:
            detail = self.of[run_id(pod)]
            detail.fresh = None
            if pod.runtime:
                await self._take(detail, pod, now)
            elif self._works(pod, detail):
                settled.append((pod, detail))
            else:
                wanting.append((pod, detail))
                if detail.worked:
                    detail.read_at = None  # A restart changes its port and its host key.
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

    def _new(self, pod: Pod) -> PodDetail:
        young = pod.started is None or clock.now().epoch - pod.started < LONGEST_BOOT
        return PodDetail(Container(run_id(pod)), loading=young or pod.id in self._resting)

    async def _fetch(self, pod: Pod, detail: PodDetail, now: float) -> None:
        try:
            fresh = await self._api.pod(pod.id)
        except WatchdogError as error:
            detail.error, detail.read_at = str(error), now
            return
        # A pod that has stopped or restarted since the listing can still show its old ports.
        if run_id(fresh) == run_id(pod) and fresh.status == pod.status:
            await self._take(detail, fresh, now)
        else:
            detail.error = "it stopped or restarted while it was being listed."

    async def _take(self, detail: PodDetail, pod: Pod, now: float) -> None:
        # RunPod also gives no runtime when its own look at the pod timed out.
        detail.target = _target(pod) or (None if pod.runtime else detail.target)
        detail.container = await container.current(detail.container, pod, clock.now().epoch, self._pins)
        if pod.runtime and (pod.runtime.uptime > 0 or pod.runtime.gpus):
            detail.loading = False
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
