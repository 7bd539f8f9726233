"""Turns a cluster's GPU pods into workloads."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import anyio

from watchdog.errors import WatchdogError
from watchdog.lanes.kubernetes import capacity, dra, kueue
from watchdog.lanes.kubernetes.api import Forbidden, OptionalList, list_all
from watchdog.lanes.kubernetes.inventory import Holding, Inventory
from watchdog.lanes.kubernetes.nodes import GpuNode
from watchdog.lanes.kubernetes.objects import Object
from watchdog.lanes.kubernetes.pods import Pod, may_have_gpus
from watchdog.lanes.kubernetes.resources import Meaning, only
from watchdog.lanes.kubernetes.spec import KubernetesTable
from watchdog.lanes.rows import read
from watchdog.lanes.unchanged import Unchanged
from watchdog.model import EVERYTHING, Access, Barrier, Listing, Workload
from watchdog.text import clean, when
from watchdog.transport.http import Reader

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"
# Kubernetes is made for 5,000 nodes, and the largest hosted clusters have tens of thousands with GPUs.
_MOST_NODES = 50_000


class KubernetesLane:
    """The lane for one Kubernetes cluster, in which each scheduled pod with GPUs is a workload."""

    def __init__(
        self, table: KubernetesTable, connect: Callable[[], Awaitable[Reader]], prometheus: str | None
    ) -> None:
        self._table = table
        self._connect = connect
        self._prometheus = prometheus
        self._reader: Reader | None = None
        self._slices = OptionalList[Mapping[str, dra.Offer]]("resourceslices", {})
        self._jobs = OptionalList[list[kueue.Queued]]("jobs", [])
        self._kueue = OptionalList[list[kueue.Queued]]("Kueue's workloads", [])
        self._unchanged = Unchanged()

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
        found = await list_all(reader, "/api/v1/pods", self._pod, {"fieldSelector": _LIVE})
        pods = [each for each in found if isinstance(each, Pod)]
        unseen = dict(each for each in found if not isinstance(each, Pod))
        await self._slices.refresh(dra.offered, reader)
        in_use = {*self._slices.value, *(pod.node for pod in pods)}

        def with_gpus(row: Any) -> GpuNode | None:
            node = GpuNode.of(read(Object, row, "A node"))
            return node if node.offered or node.name in in_use else None

        nodes = {
            each.name: each for each in await list_all(reader, "/api/v1/nodes", with_gpus, most=_MOST_NODES)
        }
        claims = await _claims(reader, pods)
        await self._jobs.refresh(kueue.jobs, reader)
        await self._kueue.refresh(kueue.workloads, reader)
        # Tens of thousands of pods take seconds, which the sweeps cannot wait for.
        return await anyio.to_thread.run_sync(
            self._listing, pods, unseen, nodes, claims, abandon_on_cancel=True
        )

    def _listing(
        self, pods: Sequence[Pod], unseen: dict[str, str], nodes: Mapping[str, GpuNode], claims: dra.Claims
    ) -> Listing:
        inventory = Inventory(pods, nodes, claims)
        placed = ((pod, inventory.holding(pod)) for pod in pods if pod.node)
        workloads = self._unchanged.reuse(
            self._workload(pod, holding, inventory)
            for pod, holding in placed
            if holding.gpus or holding.shared or holding.unrecognised
        )
        held_back = kueue.held_back(
            *(() if each.refused else each.value for each in (self._jobs, self._kueue))
        )
        cluster = replace(
            capacity.cluster(pods, inventory, self._slices.value, held_back),
            leak_owners=self._table.leak_namespaces,
            leak_after=self._table.leak_after,
        )
        # An error is not a cluster without GPUs.
        known = cluster.nodes or not self._slices.error or self._slices.refused
        remarks = tuple(self._remarks(pods, inventory, has_gpus=bool(cluster.nodes)))
        return Listing(workloads, unseen, cluster=cluster if known else None, remarks=remarks)

    def _pod(self, row: Any) -> Pod | tuple[str, str] | None:
        """Returns a pod that asks for anything like a GPU. For one that cannot be read: its lineage, and why."""
        if not may_have_gpus(row):
            return None
        try:
            found = read(Object, row, "A pod")
        except WatchdogError as error:
            about = row.get("metadata") if isinstance(row, dict) else None
            known = isinstance(about, dict) and self._lineage(about.get("namespace"), about.get("name"))
            return known or EVERYTHING, str(error)
        pod = Pod.of(found.metadata, found.spec, found.status)
        return pod if pod.requested or pod.has_claims else None

    def _remarks(self, pods: Sequence[Pod], inventory: Inventory, *, has_gpus: bool) -> Iterator[str]:
        slices = self._slices
        # A role may leave slices out where the device plug-in hands out all the GPUs.
        claimed = slices.value or inventory.served_by_claims or any(map(inventory.claims.held_by, pods))
        if slices.error and not (slices.refused and has_gpus and not claimed):
            yield f"GPUs that are free to be claimed may be miscounted. {slices.error}"
        # It may leave the queues out too, and is told so only where Kueue shows itself.
        errors = [each.error for each in (self._jobs, self._kueue) if each.error]
        if errors and not self._kueue.value and (self._jobs.value or any(pod.uses_kueue for pod in pods)):
            yield f"work that Kueue holds back may be missing from what is waiting. {errors[0]}"
        names = {name for node in inventory.nodes.values() for name in inventory.unrecognised(node.offered)}
        names.update(name for pod in pods for name in inventory.holding(pod).unrecognised)
        if names:
            yield f"not recognised as NVIDIA GPUs, so neither counted nor sampled: {clean(', '.join(sorted(names)))}."
        offered = (name for node in inventory.nodes.values() for name in only(node.offered, Meaning.PORTION))
        if not has_gpus and (portions := sorted(set(offered))):
            yield f"cards that are offered only in portions are not counted: {clean(', '.join(portions))}."

    async def discover_with_queue(self) -> Listing:
        return await self.discover()

    def _lineage(self, namespace: object, name: object) -> str:
        return f"kubernetes:{self._table.title}:{namespace}/{name}"

    def _obstacle(self, pod: Pod, holding: Holding) -> tuple[str | None, Barrier | None]:
        if not holding.gpus and not holding.shared:
            names = clean(", ".join(holding.unrecognised))
            return f"it holds {names}, which is not recognised as an NVIDIA GPU.", Barrier("unsampled")
        if not self._prometheus:
            return "pods are sampled through Prometheus, and prometheus_url is not set.", Barrier("unsampled")
        if holding.shared:
            return "it shares cards with other pods, so their activity is not its own.", Barrier("shared")
        if pod.pending:
            return "the pod is Pending" + when(pod.waiting_reason, f" ({pod.waiting_reason})"), None
        return None, None

    def _workload(self, pod: Pod, holding: Holding, inventory: Inventory) -> Workload:
        rate, node = self._table.usd_per_gpu_hour, inventory.nodes.get(pod.node)
        labels = node.labels if node and holding.gpus else {}
        model = labels.get("nvidia.com/gpu.product") or next(
            filter(None, (labels.get(f"{name}.product") for name in holding.cards)), None
        )
        placement = capacity.placement(pod, inventory)
        obstacle, barrier = self._obstacle(pod, holding)
        return Workload(
            id=f"kubernetes:{self._table.title}:{pod.uid}:{pod.restarts}",
            lineage=self._lineage(pod.namespace, pod.name),
            lane="kubernetes",
            name=pod.name,
            level="pod",
            provider_id=f"{pod.namespace}/{pod.name}",
            place=f"Kubernetes {self._table.title}, on {pod.node}{when(pod.parent, f', {pod.parent}')}"
            + when(pod.terminating, ", terminating"),
            stage="booting" if pod.pending else "running",
            owner=pod.namespace,
            labels={**pod.labels, "namespace": pod.namespace, "cluster": self._table.title},
            gpu_count=holding.gpus or None,
            gpu_type=model,
            usd_per_hour=None
            if rate is None or not holding.gpus
            else rate * sum(each.gpus for each in placement),
            started=pod.started,
            idle_ok=pod.idle_ok,
            family=pod.family,
            placement=placement,
            access=Access(
                obstacle=obstacle,
                barrier=barrier,
                prometheus=None if obstacle else self._prometheus,
                pod=f"{pod.namespace}/{pod.name}",
            ),
        )


async def _claims(reader: Reader, pods: Sequence[Pod]) -> dra.Claims:
    if not any(pod.has_claims for pod in pods):
        return dra.Claims()
    try:
        return await dra.claims(reader, pods)
    except Forbidden:
        if any(pod.has_own_claims for pod in pods):
            raise
        return dra.Claims()  # A pod that asks in the usual way says itself how many GPUs it has.
