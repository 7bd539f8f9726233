"""Turns a cluster's GPU pods into workloads."""

from collections.abc import Awaitable, Callable, Mapping

import anyio

from watchdog.config.schema import KubernetesTable
from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.kubernetes import capacity, dra
from watchdog.lanes.kubernetes.api import Forbidden, list_all
from watchdog.lanes.kubernetes.objects import Object
from watchdog.lanes.rows import read
from watchdog.model import EVERYTHING, Barrier, Snapshot, Workload
from watchdog.text import when
from watchdog.transport.http import Reader

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"
# A refusal is a line in the cluster's audit log, so a role without resource slices is rarely tried again.
_AFTER_REFUSAL = 3600


class KubernetesLane:
    def __init__(
        self, table: KubernetesTable, connect: Callable[[], Awaitable[Reader]], prometheus: str | None
    ) -> None:
        self._table = table
        self._connect = connect
        self._prometheus = prometheus
        self._reader: Reader | None = None
        self._slices_refused_until = 0.0

    async def discover(self) -> Snapshot:
        self._reader = self._reader or await self._connect()
        try:
            return await self._discover(self._reader)
        except WatchdogError:
            await self.aclose()  # The next try reads the kubeconfig again, which may have been renewed.
            raise

    async def aclose(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            await reader.aclose()

    async def _discover(self, reader: Reader) -> Snapshot:
        unseen: dict[str, str] = {}
        pods = []
        for row in await list_all(reader, "/api/v1/pods", {"fieldSelector": _LIVE}):
            try:
                pod = read(Object, row, "A pod")
            except WatchdogError as error:
                metadata = row.get("metadata") if isinstance(row, dict) else None
                known = isinstance(metadata, dict) and self._lineage(
                    metadata.get("namespace"), metadata.get("name")
                )
                unseen[known or EVERYTHING] = str(error)
                continue
            if pod.requested() or pod.spec.resource_claims:
                pods.append(pod)
        nodes = {
            node.metadata.name: node
            for node in (read(Object, row, "A node") for row in await list_all(reader, "/api/v1/nodes"))
        }
        claims = await dra.claims(reader) if any(pod.spec.resource_claims for pod in pods) else dra.Claims()
        workloads = tuple(
            self._workload(pod, nodes.get(pod.spec.node_name), count, claims.is_sharing(pod))
            for pod in pods
            if pod.spec.node_name and (count := pod.requested() + len(claims.held_by(pod)))
        )
        offered = await self._offered(reader)
        uncounted = offered is None and any(map(claims.held_by, pods))
        remark = "claimed GPUs are missing from its capacity. Give its role `list` on resourceslices."
        cluster = capacity.cluster(pods, nodes, claims, offered or {})
        return Snapshot(workloads, unseen, cluster=cluster, remarks=(remark,) * uncounted)

    async def _offered(self, reader: Reader) -> Mapping[str, int] | None:
        if anyio.current_time() >= self._slices_refused_until:
            try:
                return await dra.offered(reader)
            except Forbidden:
                self._slices_refused_until = anyio.current_time() + _AFTER_REFUSAL
        return None

    async def survey(self) -> Snapshot:
        return await self.discover()

    def _lineage(self, namespace: object, name: object) -> str:
        return f"kubernetes:{self._table.title}:{namespace}/{name}"

    def _workload(self, pod: Object, node: Object | None, count: int, shares_a_claim: bool) -> Workload:
        about, labels = pod.metadata, node.metadata.labels if node else {}
        sliced = any(name.endswith(".shared") for name in pod.resources()) or labels.get(
            "nvidia.com/gpu.product", ""
        ).endswith("-SHARED")
        booting, start, rate = (
            pod.status.phase == "Pending",
            pod.status.start_time or about.creation_timestamp,
            self._table.usd_per_gpu_hour,
        )
        obstacle, barrier = "the pod is Pending" if booting else None, None
        if not self._prometheus:
            obstacle, barrier = (
                "pods are sampled through Prometheus, and prometheus_url is not set.",
                Barrier("unsampled"),
            )
        elif sliced or shares_a_claim:
            obstacle, barrier = (
                "it shares cards with other pods, so their activity is not its own.",
                Barrier("shared"),
            )
        parent = next(
            (f", {each.kind} {each.name}" for each in about.owner_references if each.controller), ""
        )
        return Workload(
            # A pod keeps its uid and its GPUs through a crash loop, so each restart is a run of its own.
            id=f"kubernetes:{self._table.title}:{about.uid}:{pod.restarts()}",
            lineage=self._lineage(about.namespace, about.name),
            lane="kubernetes",
            name=about.name,
            provider_id=f"{about.namespace}/{about.name}",
            place=f"Kubernetes {self._table.title}, on {pod.spec.node_name}{parent}"
            + when(about.deletion_timestamp, ", terminating"),
            stage="booting" if booting else "running",
            owner=about.namespace,
            labels=about.labels | {"namespace": about.namespace, "cluster": self._table.title},
            gpu_count=count,
            gpu_type=labels.get("nvidia.com/gpu.product"),
            usd_per_hour=None if rate is None else rate * count,
            started=start.timestamp() if start else None,
            obstacle=obstacle,
            barrier=barrier,
            idle_ok=idle_ok(labels=about.annotations | about.labels),
            prometheus=None if obstacle else self._prometheus,
            pod=f"{about.namespace}/{about.name}",
            placement=((pod.spec.node_name, count),),
        )
