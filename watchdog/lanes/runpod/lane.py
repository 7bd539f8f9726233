"""Turns an account's pods into workloads."""

import contextlib
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote

import anyio

from watchdog.config.schema import RunpodTable
from watchdog.errors import WatchdogError
from watchdog.lanes.rows import read
from watchdog.lanes.runpod.api import Pod, Runpod, SshTarget
from watchdog.model import EVERYTHING, Endpoint, Share, Snapshot, SshOptions, Workload
from watchdog.transport.http import Reader

_HALTED = ("EXITED", "TERMINATED")
_BOOTING = ("PROVISIONING", "STARTING")
# RunPod's own network, which shows in a pod's ports but cannot be reached from outside.
_INTERNAL = ipaddress.ip_network("100.64.0.0/10")
# An address that works is read again this rarely: 100 pods then take 2,400 calls a day.
_DETAIL_SECONDS = 3600
_PARALLEL = 4


@dataclass
class _Detail:
    """What only a call for the one pod tells."""

    target: SshTarget | None = None
    read_at: float | None = None


class RunpodLane:
    def __init__(
        self, table: RunpodTable, ssh: SshOptions, reader: Reader, is_connected: Callable[[Endpoint], bool]
    ) -> None:
        self._table = table
        self._ssh = ssh
        self._api = Runpod(reader)
        self._is_connected = is_connected
        self._details: dict[str, _Detail] = {}

    async def discover(self) -> Snapshot:
        pods, unseen, halted = [], {}, []
        for row in await self._api.pods():
            try:
                pod = read(Pod, row, "A pod")
            except WatchdogError as error:
                known = isinstance(row, dict) and row.get("id")
                unseen[f"runpod:{row['id']}" if known else EVERYTHING] = str(error)
                continue
            if pod.status in _HALTED:
                halted.append(f"runpod:{pod.id}")
            elif pod.gpu and pod.gpu.count != 0:
                pods.append(pod)
        await self._read_details([pod for pod in pods if pod.status not in _BOOTING])
        return Snapshot(tuple(map(self._workload, pods)), unseen, tuple(halted))

    async def _read_details(self, pods: list[Pod]) -> None:
        """List rows may lack the SSH address, and it changes. It is read again whenever it does not work."""
        self._details = {_run(pod): self._details.get(_run(pod)) or _Detail() for pod in pods}
        now, due = anyio.current_time(), []
        for pod in pods:
            detail = self._details[_run(pod)]
            if listed := _target(pod):
                detail.target, detail.read_at = listed, now
            elif not (
                detail.target
                and now - (detail.read_at or 0) < _DETAIL_SECONDS
                and self._is_connected(self._endpoint(pod, detail.target))
            ):
                due.append(pod)
        # The longest unread go first, so that every pod has its turn when calls run short.
        queue = iter(sorted(due, key=lambda pod: self._details[_run(pod)].read_at or -1))

        async def work() -> None:
            for pod in queue:
                if self._api.has_calls_to_spare:
                    # A pod can vanish between the two calls. The next listing settles it.
                    with contextlib.suppress(WatchdogError):
                        fresh = await self._api.pod(pod.id)
                        detail = self._details[_run(pod)]
                        # RunPod also gives no runtime when its own look at the pod timed out.
                        target = _target(fresh) or (None if fresh.runtime else detail.target)
                        if _run(fresh) == _run(pod):
                            detail.target, detail.read_at = target, now

        async with anyio.create_task_group() as tasks:
            for _ in range(_PARALLEL):
                tasks.start_soon(work)

    def _endpoint(self, pod: Pod, target: SshTarget) -> Endpoint:
        # A pod makes new host keys each time it starts.
        ssh = replace(self._ssh, user=self._table.ssh.user or target.username, port=target.port)
        return Endpoint(pod.name or pod.id, target.host, ssh, identity=_run(pod))

    def _workload(self, pod: Pod) -> Workload:
        assert pod.gpu
        detail = self._details.get(_run(pod))
        target = detail.target if detail else None
        return Workload(
            id=_run(pod),
            lineage=f"runpod:{pod.id}",
            lane="runpod",
            name=pod.name or pod.id,
            place=" ".join(filter(None, ("RunPod", self._table.name, pod.data_center_id))),
            stage="booting" if pod.status in _BOOTING else "running",
            gpu_count=pod.gpu.count,
            gpu_type=pod.gpu.id or None,
            usd_per_hour=pod.cost if pod.cost and pod.cost > 0 else None,
            started=pod.started_at.timestamp() if pod.started_at else None,
            link=f"https://console.runpod.io/pods?id={quote(pod.id)}",
            shares=(Share(self._endpoint(pod, target)),) if target else (),
            obstacle=None if target else _obstacle(pod, detail),
            phase_log=self._table.phase_log,
        )


def _run(pod: Pod) -> str:
    return f"runpod:{pod.id}:{int(pod.started_at.timestamp()) if pod.started_at else 0}"


def _target(pod: Pod) -> SshTarget | None:
    if pod.ssh.direct:
        return pod.ssh.direct
    for port in pod.runtime.ports if pod.runtime else ():
        with contextlib.suppress(ValueError):
            outside = port.ip and ipaddress.ip_address(port.ip) not in _INTERNAL
            if port.private == 22 and port.type == "tcp" and port.public and outside:
                return SshTarget.model_validate({"host": port.ip, "port": port.public})
    return None


def _obstacle(pod: Pod, detail: _Detail | None) -> str:
    if pod.status != "RUNNING":
        return f"the pod is {pod.status}"
    if detail is None or detail.read_at is None:
        return "RunPod has not given its SSH address yet."
    return "the pod has no direct SSH port. Expose 22/tcp on a machine with a public IP, and run sshd."
