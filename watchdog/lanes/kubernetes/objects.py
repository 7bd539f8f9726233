"""The parts of pods and nodes that matter here. A pod's environment is not among them."""

from pydantic import AwareDatetime, Field

from watchdog.lanes.kubernetes.resources import Amounts
from watchdog.lanes.rows import Row, Text


class Owner(Row):
    """An object that owns a pod, such as a Job."""

    kind: Text
    name: Text
    uid: str = ""
    controller: bool = False


class Metadata(Row):
    """An object's name, labels, times and owners."""

    name: Text
    uid: Text
    generate_name: Text = ""
    namespace: Text = ""
    labels: dict[Text, Text] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict, repr=False)
    creation_timestamp: AwareDatetime | None = None
    deletion_timestamp: AwareDatetime | None = None
    owner_references: list[Owner] = Field(default_factory=list)


class Resources(Row):
    """A container's GPU requests, limits and claims."""

    limits: Amounts = Field(default_factory=dict)
    requests: Amounts = Field(default_factory=dict)
    claims: list[object] = Field(default_factory=list)


class Container(Row):
    """One container of a pod."""

    name: str = ""
    resources: Resources = Field(default_factory=Resources)
    restart_policy: str = ""

    @property
    def gpus(self) -> dict[str, int]:
        return self.resources.requests | self.resources.limits


class Requirement(Row):
    """One condition of a node selector term."""

    key: str
    operator: str
    values: list[str] = Field(default_factory=list)


class Term(Row):
    """A node selector term, all of whose conditions must hold."""

    match_expressions: list[Requirement] = Field(default_factory=list)
    match_fields: list[Requirement] = Field(default_factory=list)


class _NodeSelector(Row):
    """Terms, one of which a node must match."""

    node_selector_terms: list[Term] = Field(default_factory=list)


class _NodeAffinity(Row):
    """A pod's required node affinity."""

    required_during_scheduling_ignored_during_execution: _NodeSelector = Field(default_factory=_NodeSelector)


class _Affinity(Row):
    """A pod's affinity rules."""

    node_affinity: _NodeAffinity = Field(default_factory=_NodeAffinity)


class Taint(Row):
    """A node's taint or, with an operator, a pod's toleration."""

    key: str = ""
    value: str = ""
    effect: str = ""
    operator: str = ""


class _ClaimName(Row):
    """A pod's reference to a resource claim."""

    resource_claim_name: str = ""


class _Gate(Row):
    """A scheduling gate, which keeps a pod from the scheduler."""

    name: str


class _Mapping(Row):
    """A container's request for an extended resource, which a claim serves."""

    resource_name: str


class _ExtendedClaim(Row):
    """The claim that the scheduler made to serve a pod's extended resources."""

    request_mappings: list[_Mapping] = Field(default_factory=list)


class _Wait(Row):
    """Why a container is waiting."""

    reason: Text = ""


class _ContainerState(Row):
    """The state of a container."""

    waiting: _Wait = Field(default_factory=_Wait)


class _ContainerStatus(Row):
    """A container's state and its count of restarts."""

    name: str
    state: _ContainerState = Field(default_factory=_ContainerState)
    restart_count: int = 0


class Spec(Row):
    """The spec of a pod or a node."""

    node_name: Text = ""
    node_selector: dict[str, str] = Field(default_factory=dict)
    affinity: _Affinity = Field(default_factory=_Affinity)
    tolerations: list[Taint] = Field(default_factory=list)
    taints: list[Taint] = Field(default_factory=list)
    containers: list[Container] = Field(default_factory=list)
    init_containers: list[Container] = Field(default_factory=list)
    resource_claims: list[_ClaimName] = Field(default_factory=list)
    scheduling_gates: list[_Gate] = Field(default_factory=list)
    unschedulable: bool = False


class Condition(Row):
    """A status condition, such as Ready."""

    type: str
    status: str
    reason: str = ""


class Status(Row):
    """The status of a pod or a node."""

    phase: str = ""
    start_time: AwareDatetime | None = None
    conditions: list[Condition] = Field(default_factory=list)
    init_container_statuses: list[_ContainerStatus] = Field(default_factory=list)
    container_statuses: list[_ContainerStatus] = Field(default_factory=list)
    resource_claim_statuses: list[_ClaimName] = Field(default_factory=list)
    extended_resource_claim_status: _ExtendedClaim = Field(default_factory=_ExtendedClaim)
    allocatable: Amounts = Field(default_factory=dict)


class Object(Row):
    """A Kubernetes pod or node."""

    metadata: Metadata
    spec: Spec = Field(default_factory=Spec)
    status: Status = Field(default_factory=Status)
