"""GPUs that are handed out by dynamic resource allocation: claims on them, and the slices that offer them."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Set
from typing import Any, NamedTuple

from pydantic import Field

from watchdog.lanes.kubernetes.api import NotFound, list_all
from watchdog.lanes.kubernetes.objects import Metadata, Object
from watchdog.lanes.rows import Row, read
from watchdog.transport.http import Reader

_DRIVER = "gpu.nvidia.com"
KIND = "claimed"
"""Stands beside the names of the GPU resources."""
_CLASSES = (_DRIVER, "mig.nvidia.com")
Device = tuple[str, str]
"""Its pool and its name."""


class Offer(NamedTuple):
    """The GPUs that one node's resource slices offer."""

    gpus: int
    sliced: bool
    """Some are MIG slices, so none is known to be whole."""


class _Result(Row):
    """One device that is allocated to a claim."""

    driver: str
    pool: str
    device: str
    admin_access: bool = False


class _Request(Row):
    """A claim's request for devices of one class."""

    device_class_name: str = ""
    count: int = 1
    exactly: "_Request | None" = None
    """Versions after v1beta1 have the class and the count in here."""
    first_available: "list[_Request]" = Field(default_factory=list)


class _Devices(Row):
    """The devices that a claim requests, or was allocated."""

    requests: list[_Request] = Field(default_factory=list)
    results: list[_Result] = Field(default_factory=list)


class _OfDevices(Row):
    """A claim's spec or allocation."""

    devices: _Devices = Field(default_factory=_Devices)


class _Consumer(Row):
    """A pod that a claim is reserved for."""

    uid: str


class _ClaimStatus(Row):
    """A claim's allocation, and the pods that use it."""

    allocation: _OfDevices | None = None
    reserved_for: list[_Consumer] = Field(default_factory=list)


class _Claim(Row):
    """A ResourceClaim."""

    metadata: Metadata
    spec: _OfDevices = Field(default_factory=_OfDevices)
    status: _ClaimStatus = Field(default_factory=_ClaimStatus)


class _Offered(Row):
    """One device in a resource slice."""

    attributes: dict[str, Any] = Field(default_factory=dict)
    consumes_counters: list[Any] = Field(default_factory=list)

    @property
    def counts(self) -> bool:
        """Whether to count this device. A card's possible partitions overlap it, and are not counted."""
        return not self.consumes_counters or self.attributes.get("type") == {"string": "gpu"}


class _Pool(Row):
    """The pool that a resource slice belongs to."""

    name: str
    generation: int = 0


class _SliceSpec(Row):
    """The driver, node and devices of a resource slice."""

    driver: str
    pool: _Pool
    node_name: str = ""
    devices: list[_Offered] = Field(default_factory=list)


class _Slice(Row):
    """A ResourceSlice."""

    spec: _SliceSpec


class Claims:
    """An index of a cluster's resource claims: the GPUs that each pod holds or still waits for."""

    def __init__(self, rows: Iterable[Any] = (), placed: Set[str] = frozenset()) -> None:
        """`placed` has the uids of the live pods that have a node. A claim can still name one that has ended."""
        self._held: dict[str, set[Device]] = defaultdict(set)
        self._foreign: dict[str, set[str]] = defaultdict(set)
        self._unmet: dict[tuple[str, str], int] = {}
        for claim in (read(_Claim, row, "A resource claim") for row in rows):
            if claim.status.allocation:
                results = claim.status.allocation.devices.results
                own = {(r.pool, r.device) for r in results if r.driver == _DRIVER and not r.admin_access}
                foreign = {
                    r.driver
                    for r in results
                    if r.driver != _DRIVER and "gpu" in r.driver and not r.admin_access
                }
                for consumer in claim.status.reserved_for:
                    self._foreign[consumer.uid] |= foreign
                    self._held[consumer.uid] |= own
            else:
                requests = (
                    each.exactly or next(iter(each.first_available), each)
                    for each in claim.spec.devices.requests
                )
                gpus = sum(each.count for each in requests if each.device_class_name in _CLASSES)
                self._unmet[claim.metadata.namespace, claim.metadata.name] = gpus
        self._users: dict[Device, list[str]] = defaultdict(list)
        for uid in sorted(self._held, key=lambda uid: uid not in placed):
            for device in self._held[uid]:
                self._users[device].append(uid)

    def held_by(self, pod: Object) -> set[Device]:
        return self._held.get(pod.metadata.uid, set())

    def foreign(self, pod: Object) -> list[str]:
        """Returns the drivers, other than NVIDIA's, from which a pod has GPUs."""
        return sorted(self._foreign.get(pod.metadata.uid, ()))

    def is_sharing(self, pod: Object) -> bool:
        return any(len(self._users[device]) > 1 for device in self.held_by(pod))

    def counted_for(self, pod: Object) -> int:
        """Returns how many devices count against a pod. A shared one counts only for its first user."""
        return sum(self._users[device][0] == pod.metadata.uid for device in self.held_by(pod))

    def pop_unallocated(self, pod: Object) -> int:
        """Returns how many GPUs a pod's claims still lack, and forgets them so that a shared claim counts once."""
        # A claim that was made from a template is named only in the status.
        named = pod.spec.resource_claims + pod.status.resource_claim_statuses
        return sum(self._unmet.pop((pod.metadata.namespace, each.resource_claim_name), 0) for each in named)


async def claims(reader: Reader, pods: Iterable[Object]) -> Claims:
    placed = {pod.metadata.uid for pod in pods if pod.spec.node_name}
    return Claims(await _list(reader, "resourceclaims"), placed)


async def offered(reader: Reader) -> dict[str, Offer]:
    slices = [read(_Slice, row, "A resource slice").spec for row in await _list(reader, "resourceslices")]
    slices = sorted(
        (each for each in slices if each.driver == _DRIVER), key=lambda each: each.pool.generation
    )
    # While a driver replaces a pool's slices, the old ones are still listed.
    newest = {each.pool.name: each.pool.generation for each in slices}
    on_node: dict[str, list[_Offered]] = defaultdict(list)
    for each in slices:
        if each.pool.generation == newest[each.pool.name]:
            on_node[each.node_name] += (device for device in each.devices if device.counts)
    return {
        node: Offer(len(devices), any(each.attributes.get("type") == {"string": "mig"} for each in devices))
        for node, devices in on_node.items()
        if devices
    }


async def _list(reader: Reader, kind: str) -> list[Any]:
    for version in ("v1", "v1beta2", "v1beta1"):
        with contextlib.suppress(NotFound):
            return await list_all(reader, f"/apis/resource.k8s.io/{version}/{kind}")
    return []
