"""Turns a cluster's GPU pods into workloads."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from watchdog.errors import WatchdogError
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.kubernetes import capacity, dra, kueue
from watchdog.lanes.kubernetes.api import Forbidden, OptionalList, list_all
from watchdog.lanes.kubernetes.inventory import Holding, Inventory
from watchdog.lanes.kubernetes.objects import Object
from watchdog.lanes.kubernetes.resources import Meaning, only
from watchdog.lanes.kubernetes.spec import KubernetesTable
from watchdog.lanes.rows import read
from watchdog.model import EVERYTHING, Access, Barrier, Listing, Workload
from watchdog.text import clean, when
from watchdog.transport.http import Reader

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"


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
        pods, unseen = await self._pods(reader)
        nodes = {
            node.metadata.name: node
            for node in (read(Object, row, "A node") for row in await list_all(reader, "/api/v1/nodes"))
        }
        inventory = Inventory(pods, nodes, await _claims(reader, pods))
        placed = ((pod, inventory.holding(pod)) for pod in pods if pod.spec.node_name)
        workloads = tuple(
            self._workload(pod, holding, inventory)
            for pod, holding in placed
            if holding.gpus or holding.shared or holding.unrecognised
        )
        await self._slices.refresh(dra.offered, reader)
        await self._jobs.refresh(kueue.jobs, reader)
        await self._kueue.refresh(kueue.workloads, reader)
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

    async def _pods(self, reader: Reader) -> tuple[list[Object], dict[str, str]]:
        """Returns the live pods that ask for anything like a GPU, and why some could not be read."""
        pods, unseen = [], {}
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
            if pod.requested or pod.has_claims:
                pods.append(pod)
        return pods, unseen

    def _remarks(self, pods: Sequence[Object], inventory: Inventory, *, has_gpus: bool) -> Iterator[str]:
        slices = self._slices
        # A role may leave slices out where the device plug-in hands out all the GPUs.
        claimed = slices.value or inventory.served_by_claims or any(map(inventory.claims.held_by, pods))
        if slices.error and not (slices.refused and has_gpus and not claimed):
            yield f"GPUs that are free to be claimed may be miscounted. {slices.error}"
        # It may leave the queues out too, and is told so only where Kueue shows itself.
        errors = [each.error for each in (self._jobs, self._kueue) if each.error]
        if errors and not self._kueue.value and (self._jobs.value or any(map(kueue.is_used_by, pods))):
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

    def _obstacle(self, pod: Object, holding: Holding) -> tuple[str | None, Barrier | None]:
        if not holding.gpus and not holding.shared:
            names = clean(", ".join(holding.unrecognised))
            return f"it holds {names}, which is not recognised as an NVIDIA GPU.", Barrier("unsampled")
        if not self._prometheus:
            return "pods are sampled through Prometheus, and prometheus_url is not set.", Barrier("unsampled")
        if holding.shared:
            return "it shares cards with other pods, so their activity is not its own.", Barrier("shared")
        if pod.status.phase == "Pending":
            return "the pod is Pending" + when(pod.waiting_reason(), f" ({pod.waiting_reason()})"), None
        return None, None

    def _workload(self, pod: Object, holding: Holding, inventory: Inventory) -> Workload:
        about, rate, node = (
            pod.metadata,
            self._table.usd_per_gpu_hour,
            inventory.nodes.get(pod.spec.node_name),
        )
        labels = node.metadata.labels if node and holding.gpus else {}
        model = labels.get("nvidia.com/gpu.product") or next(
            filter(None, (labels.get(f"{name}.product") for name in holding.cards)), None
        )
        start, placement = (
            pod.status.start_time or about.creation_timestamp,
            capacity.placement(pod, inventory),
        )
        obstacle, barrier = self._obstacle(pod, holding)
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
            gpu_count=holding.gpus or None,
            gpu_type=model,
            usd_per_hour=None
            if rate is None or not holding.gpus
            else rate * sum(each.gpus for each in placement),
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


async def _claims(reader: Reader, pods: Sequence[Object]) -> dra.Claims:
    if not any(pod.has_claims for pod in pods):
        return dra.Claims()
    try:
        return await dra.claims(reader, pods)
    except Forbidden:
        if any(pod.spec.resource_claims for pod in pods):
            raise
        return dra.Claims()  # A pod that asks in the usual way says itself how many GPUs it has.
