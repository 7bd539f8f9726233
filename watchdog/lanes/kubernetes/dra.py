"""GPUs that are handed out by dynamic resource allocation: claims on them, and the slices that offer them."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Set
from typing import Any, NamedTuple, TypeVar

from pydantic import Field

from watchdog.lanes.kubernetes.api import NotFound, list_all
from watchdog.lanes.kubernetes.objects import Metadata
from watchdog.lanes.kubernetes.pods import Pod
from watchdog.lanes.rows import Row, read
from watchdog.transport.http import Reader

_DRIVER = "gpu.nvidia.com"
KIND = "claimed"
"""Stands beside the names of the GPU resources."""
_CLASSES = (_DRIVER, "mig.nvidia.com")
Device = tuple[str, str]
"""Its pool and its name."""
T = TypeVar("T")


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


class _Claimed(NamedTuple):
    """What is kept of a claim on GPUs."""

    name: tuple[str, str]
    """Its namespace, and its name there."""
    unmet: int = 0
    own: tuple[Device, ...] = ()
    foreign: tuple[str, ...] = ()
    users: tuple[str, ...] = ()


class _Published(NamedTuple):
    """What is kept of one of NVIDIA's resource slices."""

    pool: str
    generation: int
    node: str
    offer: Offer


class Claims:
    """An index of a cluster's resource claims: the GPUs that each pod holds or still waits for."""

    def __init__(self, claims: Iterable[_Claimed] = (), placed: Set[str] = frozenset()) -> None:
        """`placed` has the uids of the live pods that have a node. A claim can still name one that has ended."""
        self._held: dict[str, set[Device]] = defaultdict(set)
        self._foreign: dict[str, tuple[str, ...]] = defaultdict(tuple)
        self._unmet: dict[tuple[str, str], int] = {}
        for claim in claims:
            if claim.unmet:
                self._unmet[claim.name] = claim.unmet
            for uid in claim.users:
                self._foreign[uid] += claim.foreign
                self._held[uid].update(claim.own)
        self._users: dict[Device, list[str]] = defaultdict(list)
        for uid in sorted(self._held, key=lambda uid: uid not in placed):
            for device in self._held[uid]:
                self._users[device].append(uid)

    def held_by(self, pod: Pod) -> set[Device]:
        return self._held.get(pod.uid, set())

    def foreign(self, pod: Pod) -> list[str]:
        """Returns the drivers, other than NVIDIA's, from which a pod has GPUs."""
        return sorted(set(self._foreign.get(pod.uid, ())))

    def is_sharing(self, pod: Pod) -> bool:
        return any(len(self._users[device]) > 1 for device in self.held_by(pod))

    def counted_for(self, pod: Pod) -> int:
        """Returns how many devices count against a pod. A shared one counts only for its first user."""
        return sum(self._users[device][0] == pod.uid for device in self.held_by(pod))

    def pop_unallocated(self, pod: Pod) -> int:
        """Returns how many GPUs a pod's claims still lack, and forgets them so that a shared claim counts once."""
        return sum(self._unmet.pop((pod.namespace, name), 0) for name in pod.claim_names)


async def claims(reader: Reader, pods: Iterable[Pod]) -> Claims:
    placed = {pod.uid for pod in pods if pod.node}
    return Claims(await _list(reader, "resourceclaims", _claimed), placed)


def _claimed(row: Any) -> _Claimed | None:
    claim = read(_Claim, row, "A resource claim")
    name = claim.metadata.namespace, claim.metadata.name
    if not claim.status.allocation:
        requests = (
            each.exactly or next(iter(each.first_available), each) for each in claim.spec.devices.requests
        )
        unmet = sum(each.count for each in requests if each.device_class_name in _CLASSES)
        return _Claimed(name, unmet) if unmet else None
    results = [each for each in claim.status.allocation.devices.results if not each.admin_access]
    own = tuple((each.pool, each.device) for each in results if each.driver == _DRIVER)
    foreign = tuple(each.driver for each in results if each.driver != _DRIVER and "gpu" in each.driver)
    users = tuple(each.uid for each in claim.status.reserved_for)
    return _Claimed(name, 0, own, foreign, users) if own or foreign else None


async def offered(reader: Reader) -> dict[str, Offer]:
    slices = sorted(await _list(reader, "resourceslices", _published), key=lambda each: each.generation)
    # While a driver replaces a pool's slices, the old ones are still listed.
    newest = {each.pool: each.generation for each in slices}
    gpus, sliced = Counter[str](), set[str]()
    for each in slices:
        if each.generation == newest[each.pool]:
            gpus[each.node] += each.offer.gpus
            sliced |= {each.node} if each.offer.sliced else set()
    return {node: Offer(number, node in sliced) for node, number in (+gpus).items()}


def _published(row: Any) -> _Published | None:
    spec = read(_Slice, row, "A resource slice").spec
    devices = [each for each in spec.devices if each.counts]
    offer = Offer(len(devices), any(each.attributes.get("type") == {"string": "mig"} for each in devices))
    return (
        _Published(spec.pool.name, spec.pool.generation, spec.node_name, offer)
        if spec.driver == _DRIVER
        else None
    )


async def _list(reader: Reader, kind: str, keep: Callable[[Any], T | None]) -> list[T]:
    for version in ("v1", "v1beta2", "v1beta1"):
        with contextlib.suppress(NotFound):
            return await list_all(reader, f"/apis/resource.k8s.io/{version}/{kind}", keep)
    return []
