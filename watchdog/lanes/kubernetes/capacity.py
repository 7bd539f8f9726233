"""What the nodes have and give out, who waits for it, and where each of those may go."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from watchdog.lanes.kubernetes.dra import Claims, Device
from watchdog.lanes.kubernetes.objects import Object, Requirement, Taint, Term
from watchdog.model import Cluster, Node, Waiting


def cluster(
    pods: Sequence[Object], nodes: Mapping[str, Object], claims: Claims, offered: Mapping[str, int]
) -> Cluster:
    used: Counter[str] = Counter()
    claimed: dict[str, set[Device]] = defaultdict(set)
    for pod in pods:
        used[pod.spec.node_name] += pod.requested()
        claimed[pod.spec.node_name] |= claims.held_by(pod)
    # A node that offers its cards both ways has them once.
    sizes = {name: max(sum(n.status.allocatable.values()), offered.get(name, 0)) for name, n in nodes.items()}
    with_gpus = [node for name, node in nodes.items() if sizes[name]]
    places: dict[str, tuple[str, ...]] = {}
    waiting = []
    for pod in filter(_is_queued, pods):
        about, spec = pod.metadata, pod.spec
        if gpus := pod.requested() + claims.wanted_by(pod):
            # A queue is mostly copies of a few pods.
            shape = repr((pod.resources(), spec.node_selector, spec.affinity, spec.tolerations))
            if shape not in places:
                places[shape] = tuple(node.metadata.name for node in with_gpus if may_run(pod, node))
            since = about.creation_timestamp.timestamp() if about.creation_timestamp else None
            waiting.append(Waiting(about.name, about.namespace, gpus, since, gpus, places[shape]))
    return Cluster(
        tuple(
            Node(name, sizes[name], used[name] + len(claimed[name]), _is_usable(node))
            for name, node in nodes.items()
            if sizes[name]
        ),
        tuple(waiting),
    )


def may_run(pod: Object, node: Object) -> bool:
    """By the kind of GPU, selectors, required affinity and taints. CPUs and memory are not looked at."""
    spec = pod.spec
    terms = (
        spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms
    )
    barring = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return (
        all(node.status.allocatable.get(name) for name in pod.resources())
        and spec.node_selector.items() <= node.metadata.labels.items()
        and (not terms or any(_matches(term, node) for term in terms))
        and all(any(_tolerates(each, taint) for each in spec.tolerations) for taint in barring)
    )


def _is_queued(pod: Object) -> bool:
    # A pod that is gated is not short of anything.
    gated = pod.condition("PodScheduled").reason == "SchedulingGated"
    return not (pod.spec.node_name or pod.metadata.deletion_timestamp or gated)


def _is_usable(node: Object) -> bool:
    return not node.spec.unschedulable and node.condition("Ready").status == "True"


def _matches(term: Term, node: Object) -> bool:
    holds = [_holds(each, node.metadata.labels.get(each.key)) for each in term.match_expressions]
    holds += (_holds(each, node.metadata.name) for each in term.match_fields)
    return bool(holds) and all(holds)


def _holds(requirement: Requirement, value: str | None) -> bool:
    operator, values = requirement.operator, requirement.values
    if operator in ("Gt", "Lt"):
        try:
            return (int(value or "") - int(values[0])) * (1 if operator == "Gt" else -1) > 0
        except (ValueError, IndexError):
            return False
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    return (value is not None) == (operator == "Exists")


def _tolerates(toleration: Taint, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
