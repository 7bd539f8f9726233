"""Turns a cluster's GPU pods into workloads, and its nodes and unscheduled pods into its capacity."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from watchdog.config.schema import KubernetesTable
from watchdog.errors import WatchdogError
from watchdog.lanes import MOST_PAGES
from watchdog.lanes.declared import idle_ok
from watchdog.lanes.kubernetes.objects import Claim, Object
from watchdog.lanes.rows import read
from watchdog.model import EVERYTHING, Barrier, Cluster, Node, Snapshot, Waiting, Workload
from watchdog.transport.http import Reader

_PAGE = "500"
_LIVE = "status.phase!=Succeeded,status.phase!=Failed"


class _Absent(WatchdogError):
    pass


class KubernetesLane:
    def __init__(
        self, table: KubernetesTable, connect: Callable[[], Awaitable[Reader]], prometheus: str | None
    ) -> None:
        self._table = table
        self._connect = connect
        self._prometheus = prometheus
        self._reader: Reader | None = None

    async def discover(self) -> Snapshot:
        self._reader = self._reader or await self._connect()
        try:
            return await self._discover()
        except WatchdogError:
            await self.aclose()  # The next try reads the kubeconfig again, which may have been renewed.
            raise

    async def aclose(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            await reader.aclose()

    async def _discover(self) -> Snapshot:
        unseen: dict[str, str] = {}
        pods = []
        for row in await self._list("/api/v1/pods", {"fieldSelector": _LIVE}):
            try:
                pod = read(Object, row, "A pod")
            except WatchdogError as error:
                metadata = row.get("metadata") if isinstance(row, dict) else None
                known = isinstance(metadata, dict) and self._lineage(
                    metadata.get("namespace"), metadata.get("name")
                )
                unseen[known or EVERYTHING] = str(error)
                continue
            pods += [pod] * bool(pod.requested() or pod.spec.resource_claims)
        nodes = {
            node.metadata.name: node
            for node in (read(Object, row, "A node") for row in await self._list("/api/v1/nodes"))
        }
        claimed = await self._claims() if any(pod.spec.resource_claims for pod in pods) else {}
        users = Counter(device for devices in claimed.values() for device in devices)
        workloads = [
            self._workload(
                pod, nodes.get(pod.spec.node_name), count, any(users[each] > 1 for each in devices)
            )
            for pod in pods
            if pod.spec.node_name
            and (count := pod.requested() + len(devices := claimed.get(pod.metadata.uid, set())))
        ]
        used: Counter[str] = Counter()
        for pod in pods:
            used[pod.spec.node_name] += pod.requested()
        # A pod that is gated is not short of anything.
        waiting = (
            pod
            for pod in pods
            if not pod.spec.node_name
            and pod.requested()
            and pod.condition("PodScheduled").reason != "SchedulingGated"
        )
        cluster = Cluster(
            tuple(
                _node(node, used[name])
                for name, node in nodes.items()
                if any(node.status.allocatable.values())
            ),
            tuple(_waiting(pod, nodes) for pod in waiting if not pod.metadata.deletion_timestamp),
        )
        return Snapshot(tuple(workloads), unseen, cluster=cluster)

    async def survey(self) -> Snapshot:
        return await self.discover()

    def _lineage(self, namespace: object, name: object) -> str:
        return f"kubernetes:{self._table.title}:{namespace}/{name}"

    def _workload(self, pod: Object, node: Object | None, count: int, shares_a_claim: bool) -> Workload:
        about, labels = pod.metadata, node.metadata.labels if node else {}
        resources = [name for container in pod.spec.containers for name in container.gpus]
        sliced = any(name.endswith(".shared") for name in resources) or labels.get(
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
            id=f"kubernetes:{self._table.title}:{about.uid}",
            lineage=self._lineage(about.namespace, about.name),
            lane="kubernetes",
            name=about.name,
            place=f"Kubernetes {self._table.title}, on {pod.spec.node_name}{parent}"
            + ", terminating" * bool(about.deletion_timestamp),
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

    async def _claims(self) -> dict[str, set[tuple[str, str]]]:
        """The devices that each pod has through dynamic resource allocation, by its uid."""
        devices: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for version in ("v1", "v1beta2", "v1beta1"):
            try:
                rows = await self._list(f"/apis/resource.k8s.io/{version}/resourceclaims")
            except _Absent:
                continue
            for status in (read(Claim, row, "A resource claim").status for row in rows):
                own = {
                    (d.pool, d.device)
                    for d in status.allocation.devices.results
                    if d.driver == "gpu.nvidia.com" and not d.admin_access
                }
                for consumer in status.reserved_for:
                    devices[consumer.uid] |= own
            break
        return devices

    async def _list(
        self, path: str, params: dict[str, str] | None = None, *, again: bool = True
    ) -> list[Any]:
        assert self._reader
        rows: list[Any] = []
        tokens = [""]
        while len(tokens) <= MOST_PAGES and len(set(tokens)) == len(tokens):
            response = await self._reader.get(
                path, {"limit": _PAGE, **(params or {})} | ({"continue": tokens[-1]} if tokens[-1] else {})
            )
            body = response.json() or {}
            if response.status == 410 and again:  # The pages so far are of a snapshot that has expired.
                return await self._list(path, params, again=False)
            if (
                response.status != 200
                or not str(body.get("kind")).endswith("List")
                or not isinstance(body.get("metadata"), dict)
            ):
                mend = {
                    401: "Renew the credentials.",
                    403: "Give its role `list` on that.",
                    429: "It is shedding load.",
                }
                message = str(body.get("message", "not a list"))[:250]
                said = f"Kubernetes answered {response.status} ({message}). {mend.get(response.status, '')}"
                raise (_Absent if response.status == 404 else WatchdogError)(said)
            rows += body.get("items") or ()
            if not (token := body["metadata"].get("continue")):
                return rows
            tokens.append(str(token))
        raise WatchdogError("a list from Kubernetes never came to its last page.")


def _node(node: Object, used: int) -> Node:
    usable = not node.spec.unschedulable and node.condition("Ready").status == "True"
    return Node(node.metadata.name, sum(node.status.allocatable.values()), used, usable)


def _waiting(pod: Object, nodes: dict[str, Object]) -> Waiting:
    about, wanted = pod.metadata, pod.spec.node_selector.items()
    since = about.creation_timestamp.timestamp() if about.creation_timestamp else None
    fitting = (
        tuple(name for name, node in nodes.items() if wanted <= node.metadata.labels.items())
        if wanted
        else None
    )
    return Waiting(
        about.name, about.namespace, pod.requested(), since, per_node=pod.requested(), nodes=fitting
    )
