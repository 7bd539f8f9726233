"""Turns an account's pods into workloads."""

from dataclasses import replace
from urllib.parse import quote

from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok, owner_in
from watchdog.lanes.fallback import Fallback
from watchdog.lanes.rows import read_each
from watchdog.lanes.runpod.api import Pod, Runpod
from watchdog.lanes.runpod.details import PodDetail, PodDetailCache, run_id
from watchdog.lanes.runpod.spec import RunpodTable
from watchdog.model import Access, Endpoint, Listing, Sample, Share, SshOptions, Workload
from watchdog.text import when
from watchdog.transport.http import Reader
from watchdog.transport.login_checks import LoginChecks
from watchdog.transport.pool import Pool

_HALTED = ("EXITED", "TERMINATED")
_STOPPED_USD_PER_GB_MONTH = 0.20
_BOOTING = ("PROVISIONING", "STARTING")
# A pod's SSH keys are fixed when it is made, so one that has port 22 can refuse ours for its whole life.
_FALLBACK = Fallback(
    "RunPod",
    "pod",
    "A key that is added to the account reaches only pods that are made later. To sample a pod over SSH, "
    "append the public key to ~/.ssh/authorized_keys in it, or check key_file under [ssh].",
)


class RunpodLane:
    """The lane for one RunPod account, in which each pod with GPUs is a workload."""

    def __init__(
        self, table: RunpodTable, ssh: SshOptions, reader: Reader, pool: Pool, discover_every: float
    ) -> None:
        self._table = table
        self._ssh = ssh
        self._every = discover_every
        self._api = Runpod(reader)
        self._logins = LoginChecks(pool, discover_every)
        self._details = PodDetailCache(self._api, pool.pins, self._works)

    async def discover(self) -> Listing:
        listed, unseen = read_each(Pod, await self._api.pods(), "A pod", "runpod")
        live = [pod for pod in listed if pod.status not in _HALTED and pod.gpu and pod.gpu.count != 0]
        up = [pod for pod in live if pod.status not in _BOOTING]
        await self._details.read(up, {pod.id for pod in listed if pod.status in (*_HALTED, *_BOOTING)})
        await self._try_logins(up)
        workloads = tuple(map(self._workload, live))
        by_api = [pod for pod, each in zip(live, workloads, strict=True) if each.access.sampled_by]
        return Listing(
            workloads,
            unseen,
            tuple(f"runpod:{pod.id}" for pod in listed if pod.status in _HALTED),
            {run_id(pod): sample for pod in by_api if (sample := self._sample(pod))},
            storage=tuple(
                (pod.title, pod.mounts.persistent.size * _STOPPED_USD_PER_GB_MONTH)
                for pod in listed
                if pod.status == "EXITED" and pod.mounts.persistent.size
            ),
            remarks=_FALLBACK.remarks((pod.title, error) for pod in by_api if (error := self._error(pod))),
        )

    async def _try_logins(self, pods: list[Pod]) -> None:
        details = [(pod, self._details.of[run_id(pod)]) for pod in pods]
        endpoints = [
            (detail, endpoint) for pod, detail in details if (endpoint := self._endpoint(pod, detail))
        ]
        await self._logins.check(endpoint for _, endpoint in endpoints)
        for pod, detail in details:
            detail.worked = self._works(pod, detail)
            detail.loading &= not detail.worked
        for detail, endpoint in endpoints:
            if detail.loading:
                self._logins.forget(endpoint)  # Its sshd has not had its chance yet.

    def _endpoint(self, pod: Pod, detail: PodDetail) -> Endpoint | None:
        if not (target := detail.target):
            return None
        ssh = replace(self._ssh, user=self._table.ssh.user or target.username, port=target.port)
        return Endpoint(pod.title, target.host, ssh, identity=detail.container.identity)

    def _works(self, pod: Pod, detail: PodDetail) -> bool:
        endpoint = self._endpoint(pod, detail)
        return bool(endpoint and self._logins.is_in(endpoint))

    def _error(self, pod: Pod) -> WatchdogError | None:
        """Returns why the login to a pod failed, if one was tried."""
        endpoint = self._endpoint(pod, self._details.of[run_id(pod)])
        return self._logins.error(endpoint) if endpoint else None

    def _workload(self, pod: Pod) -> Workload:
        assert pod.gpu
        detail, labels = self._details.of.get(run_id(pod)), pod.labels
        booting = detail is None or (detail.loading and pod.status == "RUNNING")
        return Workload(
            id=run_id(pod),
            lineage=f"runpod:{pod.id}",
            lane="runpod",
            name=pod.title,
            level="pod",
            provider_id=pod.id,
            place=" ".join(filter(None, ("RunPod", self._table.name, pod.data_center_id))),
            stage="booting" if booting else "running",
            owner=owner_in(labels),
            labels=labels,
            gpu_count=pod.gpu.count,
            gpu_type=pod.gpu.id or None,
            usd_per_hour=pod.cost if pod.cost and pod.cost > 0 else None,
            started=pod.started,
            link=f"https://console.runpod.io/pods?id={quote(pod.id)}",
            idle_ok=idle_ok(pod.name, labels=labels),
            access=replace(self._access(pod, detail), phase_log=self._table.phase_log),
        )

    def _access(self, pod: Pod, detail: PodDetail | None) -> Access:
        """Returns SSH if that works, else RunPod's own figures, else what stands in the way of both."""
        if detail is None:
            return Access(obstacle=f"the pod is {pod.status}")
        endpoint, error = self._endpoint(pod, detail), self._error(pod)
        shares = (Share(endpoint),) if endpoint else ()
        if endpoint and not error and not detail.loading:
            return Access(shares)
        if obstacle := _obstacle(pod, detail):
            return Access(obstacle=obstacle)
        return Access(shares, sampled_by=_FALLBACK.sampled_by(error))

    def _sample(self, pod: Pod) -> Sample | None:
        fresh, interval = self._details.of[run_id(pod)].fresh, self._every + self._details.spacing
        if not fresh:
            return None
        percents = [each.util for each in fresh.runtime.gpus] if fresh.runtime else []
        return _FALLBACK.sample(pod.id, percents, self._error(pod), interval)


def _obstacle(pod: Pod, detail: PodDetail) -> str | None:
    if pod.status != "RUNNING":
        return f"the pod is {pod.status}" + when(
            pod.status == "ERROR", ", and may still bill. See its logs in the console."
        )
    if detail.error:
        return f"its details cannot be read: {detail.error}"
    if detail.read_at is None:
        return "RunPod's rate limit has not yet allowed a look at it."
    if detail.loading:
        return "its container has not started. Its image may still be loading: see its logs in the console."
    return None
