"""What a lane lists, and what it lists from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from watchdog.model.facts import DoubleBound, NodeRestarting, NodeVanished
from watchdog.model.machine import Machine
from watchdog.model.sample import Sample
from watchdog.model.workload import Barrier, Workload

EVERYTHING = "*"
"""The scope of a listing that failed as a whole."""


@dataclass(frozen=True)
class Source:
    """One configured use of a lane: a project, an account, a cluster, or all the listed hosts."""

    lane: str
    name: str
    lane_title: str = ""
    """The lane's name in messages, such as "GCP"."""
    blind_after: float | None = None
    """Set where it differs from the policy's."""
    has_login: bool = False
    """One login node carries both its listings and its samples."""
    from_config: bool = False
    """Its listing is the config itself, so what leaves the listing was removed by a person."""

    @property
    def key(self) -> str:
        return f"{self.lane}:{self.name}"


class Node(NamedTuple):
    """A machine of a cluster. One that has several kinds of GPU is listed once for each."""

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


class WaitingJob(NamedTuple):
    """Work that is queued for want of GPUs."""

    name: str
    owner: str
    gpus: int
    since: float | None
    per_node: int = 1
    """It takes them in lots of this many on one node."""
    nodes: tuple[str, ...] | None = None
    """The nodes that it may run on. `None` means all."""
    kinds: frozenset[str] = frozenset()
    """The kinds of GPU that it accepts. Empty means any."""


class NodeDefect(NamedTuple):
    """Something that a scheduler shows to be wrong with one of its machines."""

    node: str
    facts: NodeRestarting | NodeVanished | DoubleBound


@dataclass(frozen=True)
class Cluster:
    """What a scheduler shows beside its running jobs."""

    nodes: tuple[Node, ...] = ()
    waiting: tuple[WaitingJob, ...] = ()
    defects: tuple[NodeDefect, ...] = ()
    leak_owners: tuple[str, ...] = ()
    """Globs for the owners whose workloads should be gone within `leak_after` seconds."""
    leak_after: float = 0


@dataclass(frozen=True)
class Listing:
    """What one source held at one time, and which parts of it could not be listed."""

    workloads: tuple[Workload, ...] = ()
    errors: dict[str, str] = field(default_factory=dict)
    """Why a scope, a lineage or `EVERYTHING` could not be listed. What was there is not gone."""
    halted: tuple[str, ...] = ()
    """Lineages that exist but are not running."""
    samples: dict[str, Sample] = field(default_factory=dict)
    """New samples, by id, of workloads that are `sampled_by` their provider."""
    barrier: Barrier | None = None
    """What the listing failed on."""
    cluster: Cluster | None = None
    machines: tuple[Machine, ...] = ()
    storage: tuple[tuple[str, float], ...] = ()
    """The name of each halted machine that still pays for storage, and its dollars a month."""
    remarks: tuple[str, ...] = ()
    """What is amiss without hiding anything, such as a filter that matches nothing."""
    doubted: bool = False
    """The engine sets this on a listing that is empty, until it believes that."""

    @property
    def is_whole(self) -> bool:
        return not self.errors and not self.doubted

    def hides(self, scope: str, lineage: str) -> bool:
        """Whether a workload could exist without this listing showing it."""
        return self.doubted or not self.errors.keys().isdisjoint((EVERYTHING, scope, lineage))
