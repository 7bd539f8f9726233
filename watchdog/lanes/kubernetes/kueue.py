"""Work that Kueue holds back before it has any pod: its own Workloads, and suspended Jobs in its queues."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import Field

from watchdog.lanes.kubernetes.api import NotFound, list_all
from watchdog.lanes.kubernetes.objects import Condition, Metadata, Object, Spec
from watchdog.lanes.rows import Row, read
from watchdog.transport.http import Reader

GATE = "kueue.x-k8s.io/admission"
_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_NOT_WAITING = ("QuotaReserved", "Admitted", "Finished", "Complete", "Failed")


class Demand(NamedTuple):
    """Pods of one shape that are wanted, under the name of what wants them."""

    pod: Object
    pods: int = 1


class _Template(Row):
    """The pod that a Job or a pod set would make."""

    spec: Spec = Field(default_factory=Spec)


class _PodSet(Row):
    """Some pods of a Workload that are alike."""

    count: int = 1
    template: _Template = Field(default_factory=_Template)


class _QueuedSpec(Row):
    """The spec of a Job or of a Workload."""

    suspend: bool = False
    parallelism: int = 1
    completions: int | None = None
    template: _Template = Field(default_factory=_Template)
    active: bool = True
    pod_sets: list[_PodSet] = Field(default_factory=list)


class _QueuedStatus(Row):
    """The status of a Job or of a Workload."""

    conditions: list[Condition] = Field(default_factory=list)
    succeeded: int = 0


class Queued(Row):
    """A Job or a Workload."""

    metadata: Metadata
    spec: _QueuedSpec = Field(default_factory=_QueuedSpec)
    status: _QueuedStatus = Field(default_factory=_QueuedStatus)

    @property
    def is_waiting(self) -> bool:
        over = any(each.type in _NOT_WAITING and each.status == "True" for each in self.status.conditions)
        return not over and self.spec.active and not self.metadata.deletion_timestamp


async def jobs(reader: Reader) -> list[Queued]:
    rows = await list_all(reader, "/apis/batch/v1/jobs", {"labelSelector": _QUEUE_LABEL})
    return [read(Queued, row, "A Job") for row in rows]


async def workloads(reader: Reader) -> list[Queued]:
    for version in ("v1beta2", "v1beta1"):
        with contextlib.suppress(NotFound):
            rows = await list_all(reader, f"/apis/kueue.x-k8s.io/{version}/workloads")
            return [read(Queued, row, "A Kueue Workload") for row in rows]
    return []


def is_used_by(pod: Object) -> bool:
    return any(key.startswith("kueue.x-k8s.io/") for key in (*pod.metadata.labels, *pod.metadata.annotations))


def held_back(jobs: Sequence[Queued], workloads: Sequence[Queued]) -> Iterator[Demand]:
    """A Workload speaks for the Job or other object that owns it. Gated pods speak for themselves."""
    spoken_for = {owner.uid for each in workloads for owner in each.metadata.owner_references}
    for each in workloads:
        owners = each.metadata.owner_references
        if each.is_waiting and not any(owner.kind == "Pod" for owner in owners):
            about = each.metadata.model_copy(update={"name": owners[0].name}) if owners else each.metadata
            yield from (Demand(_pod(about, pods.template), pods.count) for pods in each.spec.pod_sets)
    for job in jobs:
        about, spec = job.metadata, job.spec
        own = {about.uid, *(owner.uid for owner in about.owner_references)}
        if spec.suspend and job.is_waiting and spoken_for.isdisjoint(own):
            left = spec.parallelism if spec.completions is None else spec.completions - job.status.succeeded
            yield Demand(_pod(about, spec.template), max(min(spec.parallelism, left), 0))


def _pod(about: Metadata, template: _Template) -> Object:
    return Object.model_construct(metadata=about, spec=template.spec)
