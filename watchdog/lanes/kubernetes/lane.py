"""Turns a cluster's GPU pods into workloads."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.kubernetes import capacity, dra
from watchdog.lanes.kubernetes.api import Forbidden, list_all
from watchdog.lanes.kubernetes.objects import Object
from watchdog.lanes.kubernetes.spec import KubernetesTable
from watchdog.lanes.rows import read
from watchdog.model import EVERYTHING, Access, Barrier, Listing, Workload
from watchdog.text import when
from watchdog.transport.http import Reader

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"
# A refusal is a line in the cluster's audit log, so a role without resource slices is rarely tried again.
_AFTER_REFUSAL = 3600


class KubernetesLane:
    """The lane for one Kubernetes cluster, in which each scheduled pod with GPUs is a workload."""

    def __init__(
        self, table: KubernetesTable, connect: Callable[[], Awaitable[Reader]], prometheus: str | None
    ) -> None:
        self._table = table
        self._connect = connect
        self._prometheus = prometheus
        self._reader: Reader | None = None
        self._offered: Mapping[str, dra.Offer] = {}
        self._slices_error: str | None = None
        self._slices_refused_until = 0.0

    async def discover(self) -> Listing:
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

    async def _discover(self, reader: Reader) -> Listing:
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
            if pod.requested or pod.spec.resource_claims:
                pods.append(pod)
        nodes = {
            node.metadata.name: node
            for node in (read(Object, row, "A node") for row in await list_all(reader, "/api/v1/nodes"))
        }
        claims = (
            await dra.claims(reader, pods) if any(pod.spec.resource_claims for pod in pods) else dra.Claims()
        )
        workloads = tuple(
            self._workload(pod, nodes.get(pod.spec.node_name), claims)
            for pod in pods
            if pod.spec.node_name and (pod.requested or claims.held_by(pod))
        )
        await self._read_slices(reader)
        cluster = replace(
            capacity.cluster(pods, nodes, claims, self._offered),
            leak_owners=self._table.leak_namespaces,
            leak_after=self._table.leak_after,
        )
        refused = anyio.current_time() < self._slices_refused_until
        # A role may leave slices out where the device plug-in hands out all the GPUs.
        needless = refused and cluster.nodes and not self._offered and not any(map(claims.held_by, pods))
        if not self._slices_error or needless:
            return Listing(workloads, unseen, cluster=cluster)
        remark = f"GPUs that are free to be claimed may be miscounted. {self._slices_error}"
        # An error is not a cluster without GPUs.
        return Listing(
            workloads, unseen, cluster=cluster if cluster.nodes or refused else None, remarks=(remark,)
        )

    async def _read_slices(self, reader: Reader) -> None:
        """Refreshes the resource slices. Only capacity needs them, so a failure is noted and not raised."""
        if anyio.current_time() >= self._slices_refused_until:
            try:
                self._offered, self._slices_error = await dra.offered(reader), None
            except WatchdogError as error:
                self._slices_error = f"resourceslices cannot be listed: {error}"
                if isinstance(error, Forbidden):
                    self._slices_refused_until = anyio.current_time() + _AFTER_REFUSAL

    async def discover_with_queue(self) -> Listing:
        return await self.discover()

    def _lineage(self, namespace: object, name: object) -> str:
        return f"kubernetes:{self._table.title}:{namespace}/{name}"

    def _obstacle(self, pod: Object, model: str, claims: dra.Claims) -> tuple[str | None, Barrier | None]:
        if not self._prometheus:
            return "pods are sampled through Prometheus, and prometheus_url is not set.", Barrier("unsampled")
        sliced = model.endswith("-SHARED") or any(kind.endswith(".shared") for kind in pod.requested)
        if sliced or claims.is_sharing(pod):
            return "it shares cards with other pods, so their activity is not its own.", Barrier("shared")
        if pod.status.phase == "Pending":
            return "the pod is Pending" + when(pod.waiting_reason(), f" ({pod.waiting_reason()})"), None
        return None, None

    def _workload(self, pod: Object, node: Object | None, claims: dra.Claims) -> Workload:
        about, rate = pod.metadata, self._table.usd_per_gpu_hour
        model = node.metadata.labels.get("nvidia.com/gpu.product", "") if node else ""
        start, placement = pod.status.start_time or about.creation_timestamp, capacity.placement(pod, claims)
        obstacle, barrier = self._obstacle(pod, model, claims)
        parent = next(
            (f", {each.kind} {each.name}" for each in about.owner_references if each.controller), ""
        )
        return Workload(
            id=f"kubernetes:{self._table.title}:{about.uid}:{pod.restarts()}",
            lineage=self._lineage(about.namespace, about.name),
            lane="kubernetes",
            name=about.name,
            level="pod",
            provider_id=f"{about.namespace}/{about.name}",
            place=f"Kubernetes {self._table.title}, on {pod.spec.node_name}{parent}"
            + when(about.deletion_timestamp, ", terminating"),
            stage="booting" if pod.status.phase == "Pending" else "running",
            owner=about.namespace,
            labels=about.labels | {"namespace": about.namespace, "cluster": self._table.title},
            gpu_count=pod.requested.total() + len(claims.held_by(pod)),
            gpu_type=model or None,
            usd_per_hour=None if rate is None else rate * sum(each.gpus for each in placement),
            started=start.timestamp() if start else None,
            idle_ok=idle_ok(labels=about.annotations | about.labels),
            placement=placement,
            access=Access(
                obstacle=obstacle,
                barrier=barrier,
                prometheus=None if obstacle else self._prometheus,
                pod=f"{about.namespace}/{about.name}",
            ),
        )
