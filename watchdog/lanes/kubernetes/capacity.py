"""What the nodes have and give out, who waits for it, and where each of those may go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from watchdog.lanes.kubernetes import dra, kueue
from watchdog.lanes.kubernetes.inventory import Inventory
from watchdog.lanes.kubernetes.objects import Object, Requirement, Taint, Term
from watchdog.lanes.kubernetes.resources import WHOLE
from watchdog.model import Cluster, Node, Placed, WaitingJob

# The taints of a node that is unwell, or on its way out.
_DRAINING = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupt")


def placement(pod: Object, inventory: Inventory) -> tuple[Placed, ...]:
    held = Counter({dra.KIND: inventory.claims.counted_for(pod)})
    return tuple(
        Placed(pod.spec.node_name, gpus, kind) for kind, gpus in (inventory.holding(pod).cards + held).items()
    )


def cluster(
    pods: Sequence[Object],
    inventory: Inventory,
    offered: Mapping[str, dra.Offer],
    held_back: Iterable[kueue.Demand],
) -> Cluster:
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for place in (place for pod in pods for place in placement(pod, inventory)):
        used[place.node][place.kind] += place.gpus
    stocks = [
        stock
        for name, node in inventory.nodes.items()
        for stock in _stocks(node, inventory, used[name], offered.get(name))
        if stock.gpus
    ]
    with_gpus = [inventory.nodes[name] for name in dict.fromkeys(stock.name for stock in stocks)]
    demands = (*(kueue.Demand(pod) for pod in pods if _is_queued(pod)), *held_back)
    return Cluster(tuple(stocks), tuple(_queue(demands, with_gpus, inventory)))


def _stocks(
    node: Object, inventory: Inventory, used: Counter[str], offer: dra.Offer | None
) -> Iterator[Node]:
    name, usable, cards = node.metadata.name, _is_usable(node), inventory.cards(node.offered)
    # A resource that the node itself does not offer is served by claims, even if they could not be read.
    served = sorted(inventory.served_by_claims - cards.keys())
    claimed = used[dra.KIND] + sum(used[kind] for kind in served)
    # What is claimed is there, even if its slice could not be read.
    claimable, sliced = offer or (claimed, False)
    for kind, gpus in cards.items():
        whole = inventory.is_whole(node, kind)
        if kind == WHOLE and claimable and not sliced:
            # The device plug-in and the DRA driver both offer the same cards.
            yield Node(name, max(gpus, claimable), used[kind] + claimed, usable, kind, not whole, dra.KIND)
            claimable = 0
        else:
            yield Node(name, gpus, used[kind], usable, kind, sliced=not whole)
    yield Node(name, claimable, claimed, usable, dra.KIND, sliced, alias=next(iter(served), None))


def _queue(
    demands: Iterable[kueue.Demand], nodes: Sequence[Object], inventory: Inventory
) -> Iterator[WaitingJob]:
    places: dict[str, tuple[str, ...]] = {}
    for pod, pods in demands:
        about, spec = pod.metadata, pod.spec
        wanted = inventory.cards(pod.requested) + Counter({dra.KIND: inventory.claims.pop_unallocated(pod)})
        if wanted and pods:
            # A queue is mostly copies of a few pods.
            shape = repr((spec.node_selector, spec.affinity, spec.tolerations))
            if shape not in places:
                places[shape] = tuple(node.metadata.name for node in nodes if _may_run(pod, node))
            since = about.creation_timestamp.timestamp() if about.creation_timestamp else None
            gpus = wanted.total()
            yield WaitingJob(
                about.name, about.namespace, gpus * pods, since, gpus, places[shape], frozenset(wanted)
            )


def _may_run(pod: Object, node: Object) -> bool:
    """Says whether selectors, required affinity and taints allow a pod on a node. CPU and memory are ignored."""
    spec = pod.spec
    terms = (
        spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms
    )
    return (
        spec.node_selector.items() <= node.metadata.labels.items()
        and (not terms or any(_matches(term, node) for term in terms))
        and all(any(_tolerates(each, taint) for each in spec.tolerations) for taint in _barring(node))
    )


def _is_queued(pod: Object) -> bool:
    # A pod that is gated is not short of anything, unless it waits for its turn in Kueue.
    gates = {gate.name for gate in pod.spec.scheduling_gates}
    gated = kueue.GATE not in gates and (gates or pod.condition("PodScheduled").reason == "SchedulingGated")
    return not (pod.spec.node_name or pod.metadata.deletion_timestamp or gated)


def _is_usable(node: Object) -> bool:
    draining = any(taint.key.startswith(_DRAINING) for taint in _barring(node))
    return not node.spec.unschedulable and not draining and node.condition("Ready").status == "True"


def _barring(node: Object) -> list[Taint]:
    return [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]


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
