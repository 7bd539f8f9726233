"""What is kept of a pod: a few facts, in a tenth of the memory that its object takes."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from watchdog.lanes.declared import idle_ok
from watchdog.lanes.kubernetes.objects import Metadata, Spec, Status
from watchdog.lanes.kubernetes.resources import meaning
from watchdog.model.workload import Family

GPU_UUID = re.compile(r"GPU-[\w-]+")
_HAMI_CARDS = "hami.io/vgpu-devices-allocated"
_KUEUE = "kueue.x-k8s.io/"
# A CronJob names each Job after the minute for which it was scheduled.
_SCHEDULED_MINUTE = re.compile(r"-[0-9]{8}$")
_CONSTRAINTS = {"node_selector", "affinity", "tolerations"}


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod that asks for something like a GPU, or one that a suspended Job would make."""

    name: str
    uid: str
    namespace: str
    labels: Mapping[str, str]
    parent: str
    """The kind and name of its controller, if it has one."""
    family: Family | None
    node: str
    created: float | None
    started: float | None
    pending: bool
    terminating: bool
    waiting_reason: str
    """Why a container has not started, such as ImagePullBackOff."""
    restarts: int
    """Of the containers that have GPUs."""
    idle_ok: float | None
    requested: Counter[str]
    """The amount of each GPU resource."""
    has_own_claims: bool
    claim_names: tuple[str, ...]
    served_by_claim: tuple[str, ...]
    """The resources that it requests in the usual way, and gets by dynamic resource allocation."""
    hami_cards: int
    uses_kueue: bool
    queued: bool
    """It waits for a node, and for nothing else."""
    constraints: str
    """While it has no node: the part of its spec that says where it may run, as JSON."""

    @classmethod
    def of(cls, about: Metadata, spec: Spec, status: Status) -> Self:
        start = status.start_time or about.creation_timestamp
        statuses = status.init_container_statuses + status.container_statuses
        with_gpus = {
            each.name for each in spec.containers if any(each.gpus.values()) or each.resources.claims
        }
        # A claim that was made from a template is named only in the status.
        claims = spec.resource_claims + status.resource_claim_statuses
        constraints = "" if spec.node_name else spec.model_dump_json(include=_CONSTRAINTS, by_alias=True)
        return cls(
            name=about.name,
            uid=about.uid,
            namespace=sys.intern(about.namespace),
            labels=interned(about.labels),
            parent=next(
                (f"{each.kind} {each.name}" for each in about.owner_references if each.controller), ""
            ),
            family=_family(about),
            node=sys.intern(spec.node_name),
            created=about.creation_timestamp.timestamp() if about.creation_timestamp else None,
            started=start.timestamp() if start else None,
            pending=status.phase == "Pending",
            terminating=bool(about.deletion_timestamp),
            waiting_reason=next(filter(None, (each.state.waiting.reason for each in statuses)), ""),
            restarts=sum(each.restart_count for each in status.container_statuses if each.name in with_gpus),
            idle_ok=idle_ok(labels=about.annotations | about.labels),
            requested=_requested(spec),
            has_own_claims=bool(spec.resource_claims),
            claim_names=tuple(each.resource_claim_name for each in claims),
            served_by_claim=tuple(
                each.resource_name for each in status.extended_resource_claim_status.request_mappings
            ),
            hami_cards=len(set(GPU_UUID.findall(about.annotations.get(_HAMI_CARDS, "")))),
            uses_kueue=any(key.startswith(_KUEUE) for key in (*about.labels, *about.annotations)),
            queued=not (spec.node_name or about.deletion_timestamp or _is_gated(spec, status)),
            constraints=sys.intern(constraints),
        )

    @property
    def has_claims(self) -> bool:
        return self.has_own_claims or bool(self.served_by_claim)


def may_have_gpus(row: Any) -> bool:
    """Says whether a pod in a list is worth validating. Most are not, and this takes a hundredth of the time."""
    try:
        spec = row["spec"]
        containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
        amounts = (
            (each.get("resources") or {}).get(kind) for each in containers for kind in ("limits", "requests")
        )
        return bool(
            spec.get("resourceClaims")
            or (row.get("status") or {}).get("extendedResourceClaimStatus")
            or any(meaning(name) for each in amounts if each for name in each.keys())  # noqa: SIM118 (a list must fail)
        )
    except (KeyError, TypeError, AttributeError):
        return True  # Validation says what is wrong with it.


def interned(labels: Mapping[str, str]) -> dict[str, str]:
    """Returns labels that share their texts with all others alike, as most are."""
    return {sys.intern(key): sys.intern(value) for key, value in labels.items()}


def _requested(spec: Spec) -> Counter[str]:
    """Sidecars run beside everything after them. Other init containers run one at a time."""
    sidecars, peak = Counter[str](), Counter[str]()
    for container in spec.init_containers:
        peak |= sidecars + Counter(container.gpus)
        if container.restart_policy == "Always":
            sidecars.update(container.gpus)
    return peak | sum((Counter(each.gpus) for each in spec.containers), sidecars)


def _is_gated(spec: Spec, status: Status) -> bool:
    """A pod that is gated is not short of anything, unless it waits for its turn in Kueue."""
    gates = {gate.name for gate in spec.scheduling_gates}
    gated = bool(gates) or any(each.reason == "SchedulingGated" for each in status.conditions)
    return gated and f"{_KUEUE}admission" not in gates


def _family(about: Metadata) -> Family | None:
    """Pods are of one family if they have one controller or one `generateName`. So are all the Jobs of a CronJob."""
    controller = next((each.name for each in about.owner_references if each.controller), "")
    name = sys.intern(_SCHEDULED_MINUTE.sub("", controller or about.generate_name.rstrip("-")))
    return Family(name, name) if name else None
