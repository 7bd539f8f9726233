"""What a lane lists."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from watchdog.model.alert import Kind
from watchdog.model.sample import Sample
from watchdog.model.workload import Barrier, Workload

EVERYTHING = "*"
"""The scope of a listing that failed as a whole."""


@dataclass(frozen=True)
class Machine:
    """A VM in any state, with or without GPUs, as detached runs and quotas see it."""

    workload: Workload
    presence: Literal["starting", "running", "stopping", "halted"]
    machine_type: str
    accelerator: str = ""
    cpus: int | None = None
    spot: bool = False
    run_prefix: str | None = None

    @property
    def holds_quota(self) -> bool:
        return self.presence != "halted" and self.workload.stage != "queued"


class Node(NamedTuple):
    """One that has several kinds of GPU is listed once for each."""

    name: str
    gpus: int
    used: int
    """By anyone, watched or not."""
    usable: bool
    """It is not cordoned, drained or down."""
    kind: str = ""
    sliced: bool = False
    """These are parts of cards."""
    alias: str | None = None
    """Another kind, under which the same cards can be asked for."""


class Waiting(NamedTuple):
    """Work that is queued for want of GPUs."""

    name: str
    owner: str
    gpus: int
    since: float | None
    per_node: int = 1
    """It takes them in lots of this many on one node."""
    nodes: tuple[str, ...] | None = None
    """Those that it may run on, if not all."""
    kinds: frozenset[str] = frozenset()
    """Of GPU, if not any will do."""


class Defect(NamedTuple):
    """Something that a scheduler shows to be wrong with one of its machines."""

    kind: Kind
    what: str
    node: str
    headline: str
    advice: str


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...] = ()
    waiting: tuple[Waiting, ...] = ()
    defects: tuple[Defect, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    """One listing of a lane."""

    workloads: tuple[Workload, ...] = ()
    unseen: dict[str, str] = field(default_factory=dict)
    """Why a scope, a lineage or `EVERYTHING` could not be listed. What was there is not gone."""
    halted: tuple[str, ...] = ()
    """Lineages that exist but are not running."""
    samples: dict[str, Sample] = field(default_factory=dict)
    """New samples, by id, of workloads that are `sampled_by` their provider."""
    barrier: Barrier | None = None
    """What the listing failed on."""
    cluster: Cluster | None = None
    machines: tuple[Machine, ...] = ()
    stored: tuple[tuple[str, float], ...] = ()
    """The name of each halted machine that still pays for storage, and its dollars a month."""
    remarks: tuple[str, ...] = ()
    """What is amiss without hiding anything, such as a filter that matches nothing."""

    def hides(self, workload: Workload) -> bool:
        """Then its absence from this listing proves nothing."""
        return not self.unseen.keys().isdisjoint((EVERYTHING, workload.scope, workload.lineage))
