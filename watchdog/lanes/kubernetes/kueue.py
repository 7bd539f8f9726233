"""Work that Kueue holds back before it has any pod: its own Workloads, and suspended Jobs in its queues."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from watchdog.lanes.kubernetes.api import NotFound, list_all
from watchdog.lanes.kubernetes.objects import Condition, Metadata, Spec, Status
from watchdog.lanes.kubernetes.pods import Pod
from watchdog.lanes.rows import Row, read
from watchdog.transport.http import Reader

_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_NOT_WAITING = ("QuotaReserved", "Admitted", "Finished", "Complete", "Failed")


class Demand(NamedTuple):
    """Pods of one shape that are wanted, under the name of what wants them."""

    pod: Pod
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


class _Queued(Row):
    """A Job or a Workload."""

    metadata: Metadata
    spec: _QueuedSpec = Field(default_factory=_QueuedSpec)
    status: _QueuedStatus = Field(default_factory=_QueuedStatus)

    @property
    def is_waiting(self) -> bool:
        over = any(each.type in _NOT_WAITING and each.status == "True" for each in self.status.conditions)
        return not over and self.spec.active and not self.metadata.deletion_timestamp


class Queued(NamedTuple):
    """What is kept of a Job or a Workload."""

    uids: tuple[str, ...]
    """Its own, and those of its owners."""
    demands: tuple[Demand, ...]


async def jobs(reader: Reader) -> list[Queued]:
    return await list_all(reader, "/apis/batch/v1/jobs", _job, {"labelSelector": _QUEUE_LABEL})


async def workloads(reader: Reader) -> list[Queued]:
    for version in ("v1beta2", "v1beta1"):
        with contextlib.suppress(NotFound):
            return await list_all(reader, f"/apis/kueue.x-k8s.io/{version}/workloads", _workload)
    return []


def held_back(jobs: Sequence[Queued], workloads: Sequence[Queued]) -> Iterator[Demand]:
    """A Workload speaks for the Job or other object that owns it. Gated pods speak for themselves."""
    spoken_for = {uid for each in workloads for uid in each.uids}
    for each in (*workloads, *(job for job in jobs if spoken_for.isdisjoint(job.uids))):
        yield from each.demands


def _job(row: Any) -> Queued:
    job = read(_Queued, row, "A Job")
    spec = job.spec
    left = spec.parallelism if spec.completions is None else spec.completions - job.status.succeeded
    wanted = [(spec.template, max(min(spec.parallelism, left), 0))] if spec.suspend and job.is_waiting else []
    return _queued(job.metadata, wanted)


def _workload(row: Any) -> Queued:
    workload = read(_Queued, row, "A Kueue Workload")
    about, owners = workload.metadata, workload.metadata.owner_references
    waits = workload.is_waiting and not any(owner.kind == "Pod" for owner in owners)
    wanted = [(pods.template, pods.count) for pods in workload.spec.pod_sets if waits]
    return _queued(about.model_copy(update={"name": owners[0].name}) if owners else about, wanted)


def _queued(about: Metadata, wanted: Sequence[tuple[_Template, int]]) -> Queued:
    demands = (Demand(Pod.of(about, template.spec, Status()), pods) for template, pods in wanted)
    uids = (about.uid, *(owner.uid for owner in about.owner_references))
    return Queued(uids, tuple(each for each in demands if each.pod.requested or each.pod.has_claims))
