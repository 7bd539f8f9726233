"""The parts of pods and nodes that matter here. A pod's environment is not among them."""

import re
from collections import Counter
from functools import cached_property
from typing import Annotated

from pydantic import AwareDatetime, BeforeValidator, Field

from watchdog.lanes.rows import Row, Text

_GPU = re.compile(r"nvidia\.com/(gpu|mig-[\w.+]+?)(\.shared)?")
_QUANTITY = re.compile(r"\+?([0-9]{1,12}(?:\.[0-9]{1,9})?(?:[eE][+-]?[0-9])?)(m|k|M|Ki|Mi)?")
_SCALES = {None: 1, "m": 0.001, "k": 1e3, "M": 1e6, "Ki": 2**10, "Mi": 2**20}


def _gpus_only(resources: object) -> object:
    if not isinstance(resources, dict):
        return resources
    found = (
        (name, _QUANTITY.fullmatch(str(value))) for name, value in resources.items() if _GPU.fullmatch(name)
    )
    return {name: round(float(amount[1]) * _SCALES[amount[2]]) if amount else None for name, amount in found}


Gpus = Annotated[dict[str, int], BeforeValidator(_gpus_only)]


class Owner(Row):
    kind: Text
    name: Text
    controller: bool = False


class Metadata(Row):
    name: Text
    uid: Text
    namespace: Text = ""
    labels: dict[Text, Text] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict, repr=False)
    creation_timestamp: AwareDatetime | None = None
    deletion_timestamp: AwareDatetime | None = None
    owner_references: list[Owner] = Field(default_factory=list)


class Resources(Row):
    limits: Gpus = Field(default_factory=dict)
    requests: Gpus = Field(default_factory=dict)
    claims: list[object] = Field(default_factory=list)


class Container(Row):
    name: str = ""
    resources: Resources = Field(default_factory=Resources)
    restart_policy: str = ""

    @property
    def gpus(self) -> dict[str, int]:
        return self.resources.requests | self.resources.limits


class Requirement(Row):
    key: str
    operator: str
    values: list[str] = Field(default_factory=list)


class Term(Row):
    match_expressions: list[Requirement] = Field(default_factory=list)
    match_fields: list[Requirement] = Field(default_factory=list)


class _NodeSelector(Row):
    node_selector_terms: list[Term] = Field(default_factory=list)


class _NodeAffinity(Row):
    required_during_scheduling_ignored_during_execution: _NodeSelector = Field(default_factory=_NodeSelector)


class _Affinity(Row):
    node_affinity: _NodeAffinity = Field(default_factory=_NodeAffinity)


class Taint(Row):
    """Or, with an operator, a toleration."""

    key: str = ""
    value: str = ""
    effect: str = ""
    operator: str = ""


class _ClaimName(Row):
    resource_claim_name: str = ""


class _Wait(Row):
    reason: Text = ""


class _ContainerState(Row):
    waiting: _Wait = Field(default_factory=_Wait)


class _ContainerStatus(Row):
    name: str
    state: _ContainerState = Field(default_factory=_ContainerState)
    restart_count: int = 0


class Spec(Row):
    node_name: Text = ""
    node_selector: dict[str, str] = Field(default_factory=dict)
    affinity: _Affinity = Field(default_factory=_Affinity)
    tolerations: list[Taint] = Field(default_factory=list)
    taints: list[Taint] = Field(default_factory=list)
    containers: list[Container] = Field(default_factory=list)
    init_containers: list[Container] = Field(default_factory=list)
    resource_claims: list[_ClaimName] = Field(default_factory=list)
    unschedulable: bool = False


class Condition(Row):
    type: str
    status: str
    reason: str = ""


class Status(Row):
    phase: str = ""
    start_time: AwareDatetime | None = None
    conditions: list[Condition] = Field(default_factory=list)
    init_container_statuses: list[_ContainerStatus] = Field(default_factory=list)
    container_statuses: list[_ContainerStatus] = Field(default_factory=list)
    resource_claim_statuses: list[_ClaimName] = Field(default_factory=list)
    allocatable: Gpus = Field(default_factory=dict)


class Object(Row):
    """A pod or a node."""

    metadata: Metadata
    spec: Spec = Field(default_factory=Spec)
    status: Status = Field(default_factory=Status)

    def condition(self, kind: str) -> Condition:
        return next(
            (each for each in self.status.conditions if each.type == kind), Condition(type=kind, status="")
        )

    def restarts(self) -> int:
        """Of the containers that have GPUs. A helper that restarts beside them changes nothing."""
        own = {each.name for each in self.spec.containers if any(each.gpus.values()) or each.resources.claims}
        return sum(each.restart_count for each in self.status.container_statuses if each.name in own)

    def hold_up(self) -> str:
        """Why a container has not started, such as ImagePullBackOff."""
        statuses = self.status.init_container_statuses + self.status.container_statuses
        return next((each.state.waiting.reason for each in statuses if each.state.waiting.reason), "")

    @cached_property
    def requested(self) -> Counter[str]:
        """Of each kind. Sidecars run beside everything after them. Other init containers run one at a time."""
        sidecars, peak = Counter[str](), Counter[str]()
        for container in self.spec.init_containers:
            peak |= sidecars + Counter(container.gpus)
            if container.restart_policy == "Always":
                sidecars.update(container.gpus)
        return peak | sum((Counter(each.gpus) for each in self.spec.containers), sidecars)
