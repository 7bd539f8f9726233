"""Turns an account's pods into workloads."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote

from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.rows import read
from watchdog.lanes.runpod.api import Pod, Runpod, SshTarget
from watchdog.lanes.runpod.details import PodDetail, PodDetailCache, run_id
from watchdog.lanes.runpod.spec import RunpodTable
from watchdog.model import EVERYTHING, Access, Endpoint, Gpu, Listing, Sample, Share, SshOptions, Workload
from watchdog.text import when
from watchdog.transport.http import Reader

_HALTED = ("EXITED", "TERMINATED")
_STOPPED_USD_PER_GB_MONTH = 0.20
_BOOTING = ("PROVISIONING", "STARTING")


class RunpodLane:
    """The lane for one RunPod account, in which each pod with GPUs is a workload."""

    def __init__(
        self,
        table: RunpodTable,
        ssh: SshOptions,
        reader: Reader,
        is_connected: Callable[[Endpoint], bool],
        discover_every: float,
    ) -> None:
        self._table = table
        self._ssh = ssh
        self._every = discover_every
        self._api = Runpod(reader)
        self._details = PodDetailCache(
            self._api, lambda pod, target: is_connected(self._endpoint(pod, target))
        )

    async def discover(self) -> Listing:
        pods, unseen, halted, stored = [], {}, [], []
        for row in await self._api.pods():
            try:
                pod = read(Pod, row, "A pod")
            except WatchdogError as error:
                known = isinstance(row, dict) and row.get("id")
                unseen[f"runpod:{row['id']}" if known else EVERYTHING] = str(error)
                continue
            if pod.status in _HALTED:
                halted.append(f"runpod:{pod.id}")
                if pod.status == "EXITED" and pod.mounts.persistent.size:
                    stored.append(
                        (pod.name or pod.id, pod.mounts.persistent.size * _STOPPED_USD_PER_GB_MONTH)
                    )
            elif pod.gpu and pod.gpu.count != 0:
                pods.append(pod)
        await self._details.read([pod for pod in pods if pod.status not in _BOOTING])
        workloads = tuple(self._workload(pod, self._details.of.get(run_id(pod), PodDetail())) for pod in pods)
        fresh = ((each.id, self._details.of[each.id].fresh) for each in workloads if each.access.sampled_by)
        return Listing(
            workloads,
            unseen,
            tuple(halted),
            {run: self._sample(pod) for run, pod in fresh if pod},
            storage=tuple(stored),
        )

    def _endpoint(self, pod: Pod, target: SshTarget) -> Endpoint:
        # A pod makes new host keys each time it starts.
        ssh = replace(self._ssh, user=self._table.ssh.user or target.username, port=target.port)
        return Endpoint(pod.name or pod.id, target.host, ssh, identity=run_id(pod))

    def _workload(self, pod: Pod, detail: PodDetail) -> Workload:
        assert pod.gpu
        obstacle = None if detail.target else _obstacle(pod, detail)
        return Workload(
            id=run_id(pod),
            lineage=f"runpod:{pod.id}",
            lane="runpod",
            name=pod.name or pod.id,
            level="pod",
            provider_id=pod.id,
            place=" ".join(filter(None, ("RunPod", self._table.name, pod.data_center_id))),
            stage="booting" if pod.status in _BOOTING else "running",
            gpu_count=pod.gpu.count,
            gpu_type=pod.gpu.id or None,
            usd_per_hour=pod.cost if pod.cost and pod.cost > 0 else None,
            started=pod.started_at.timestamp() if pod.started_at else None,
            link=f"https://console.runpod.io/pods?id={quote(pod.id)}",
            idle_ok=idle_ok(pod.name),
            access=Access(
                shares=(Share(self._endpoint(pod, detail.target)),) if detail.target else (),
                obstacle=obstacle,
                sampled_by=None
                if detail.target or obstacle
                else "RunPod's API, as the pod has no direct SSH",
                phase_log=self._table.phase_log,
            ),
        )

    def _sample(self, pod: Pod) -> Sample:
        interval = self._every + self._details.spacing
        if not pod.runtime or not pod.runtime.gpus:
            problem = "it has no direct SSH, and RunPod has no figures for it. Its container may never have started."
            return Sample(problem=problem, interval=interval)
        figures = (
            each.util if each.util is not None and 0 <= each.util <= 100 else None
            for each in pod.runtime.gpus
        )
        return Sample(
            tuple(Gpu(f"{pod.id}-{n}", n, util) for n, util in enumerate(figures)), interval=interval
        )


def _obstacle(pod: Pod, detail: PodDetail) -> str | None:
    if pod.status != "RUNNING":
        return f"the pod is {pod.status}" + when(
            pod.status == "ERROR", ", and may still bill. See its logs in the console."
        )
    if detail.error:
        return f"its details cannot be read: {detail.error}"
    return "RunPod's rate limit has not yet allowed a look at it." if detail.read_at is None else None
