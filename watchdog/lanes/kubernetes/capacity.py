"""What the nodes have and give out, who waits for it, and where each of those may go."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from watchdog.lanes.kubernetes import dra, kueue
from watchdog.lanes.kubernetes.inventory import Inventory
from watchdog.lanes.kubernetes.nodes import GpuNode
from watchdog.lanes.kubernetes.objects import Spec
from watchdog.lanes.kubernetes.pods import Pod
from watchdog.lanes.kubernetes.resources import WHOLE
from watchdog.model import Cluster, Node, Placed, WaitingJob


def placement(pod: Pod, inventory: Inventory) -> tuple[Placed, ...]:
    held = Counter({dra.KIND: inventory.claims.counted_for(pod)})
    return tuple(Placed(pod.node, gpus, kind) for kind, gpus in (inventory.holding(pod).cards + held).items())


def cluster(
    pods: Sequence[Pod],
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
    demands = (*(kueue.Demand(pod) for pod in pods if pod.queued), *held_back)
    return Cluster(tuple(stocks), tuple(_queue(demands, with_gpus, inventory)))


def _stocks(
    node: GpuNode, inventory: Inventory, used: Counter[str], offer: dra.Offer | None
) -> Iterator[Node]:
    name, usable, cards = node.name, node.usable, inventory.cards(node.offered)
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
    demands: Iterable[kueue.Demand], nodes: Sequence[GpuNode], inventory: Inventory
) -> Iterator[WaitingJob]:
    # A queue is mostly copies of a few pods.
    @functools.cache
    def places(constraints: str) -> tuple[str, ...]:
        spec = Spec.model_validate_json(constraints or "{}")
        return tuple(node.name for node in nodes if node.admits(spec))

    for pod, pods in demands:
        wanted = inventory.cards(pod.requested) + Counter({dra.KIND: inventory.claims.pop_unallocated(pod)})
        if wanted and pods:
            gpus, allowed = wanted.total(), places(pod.constraints)
            yield WaitingJob(
                pod.name, pod.namespace, gpus * pods, pod.created, gpus, allowed, frozenset(wanted)
            )
