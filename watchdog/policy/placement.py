"""Works out where a cluster's waiting jobs would fit if some running workloads let go of their GPUs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from watchdog.frozen import replace
from watchdog.model import Cluster, Node, Placed, WaitingJob, Workload

Stock = tuple[str, str]
"""A node, and one kind of GPU on it."""


class Stocks:
    """The GPUs of the nodes that take work, by node and kind."""

    def __init__(self, cluster: Cluster) -> None:
        self.free = {(n.name, n.kind): max(n.gpus - n.used, 0) for n in cluster.nodes if n.usable}
        self._on: dict[str, list[Node]] = defaultdict(list)
        for node in cluster.nodes:
            if node.usable:
                self._on[node.name].append(node)

    def held_by(self, workload: Workload) -> Counter[Stock]:
        held: Counter[Stock] = Counter()
        for name, gpus, kind in workload.placement:
            stocks = self._on.get(name, [])
            if named := [each for each in stocks if kind in (each.kind, each.alias) or len(stocks) == 1]:
                held[name, named[0].kind] += gpus
            elif not kind:  # A scheduler need not name it. Then it is whatever is in use there.
                for each in stocks:
                    held[name, each.kind] += (part := min(gpus, each.used))
                    gpus -= part
        return held

    def open_to(self, waiting: WaitingJob) -> list[Stock]:
        return [
            (name, each.kind)
            for name in (self._on if waiting.nodes is None else waiting.nodes)
            for each in self._on.get(name, ())
            if not waiting.kinds or each.kind in waiting.kinds or each.alias in waiting.kinds
        ]


def part_of(workload: Workload, positions: Collection[int], sampled: int) -> Workload:
    """Returns a workload that is placed only on the cards at these positions, in a sample of `sampled` cards."""
    # A sample has the cards node by node, as the placement does. Once some are missing, only one node is certain.
    cards = [(node, kind) for node, gpus, kind in workload.placement for _ in range(gpus)]
    certain = len(cards) == sampled or len(set(cards)) == 1
    chosen = Counter(card for position, card in enumerate(cards) if certain and position in positions)
    return replace(
        workload, placement=tuple(Placed(node, gpus, kind) for (node, kind), gpus in chosen.items())
    )


def _room(waiting: WaitingJob, stocks: Iterable[Stock], free: Mapping[Stock, int]) -> dict[str, int]:
    """The GPUs that it could take on each node."""
    by_node: Counter[str] = Counter()
    for stock in stocks:
        by_node[stock[0]] += free[stock]
    return {node: gpus - gpus % waiting.per_node for node, gpus in by_node.items()}


def blocked(
    cluster: Cluster, wasters: Sequence[Workload], now: float, after: float
) -> tuple[list[WaitingJob], list[Workload]]:
    """Returns the jobs that have waited for `after` and would fit but for `wasters`, and the wasters in their way."""
    if not wasters or not cluster.waiting:
        return [], []
    stocks = Stocks(cluster)
    holdings, freed = [stocks.held_by(waster) for waster in wasters], Counter(stocks.free)
    for held in holdings:
        freed.update(held)
    # Many jobs ask for the same, and are judged once.
    alike: dict[object, list[WaitingJob]] = defaultdict(list)
    for each in cluster.waiting:
        if each.since is not None and now - each.since >= after:
            # Lanes give such jobs one and the same list of nodes, which is too long to compare for each.
            alike[each.gpus, each.per_node, id(each.nodes), each.kinds].append(each)
    victims: list[WaitingJob] = []
    wanted: set[Stock] = set()
    for jobs in alike.values():
        shape = jobs[0]
        places = stocks.open_to(shape)
        room = _room(shape, places, freed)
        # What fits already is waiting for something else.
        if sum(_room(shape, places, stocks.free).values()) < shape.gpus <= sum(room.values()):
            victims += jobs
            wanted.update(stock for stock in places if room[stock[0]])
    in_the_way = [
        waster for waster, held in zip(wasters, holdings, strict=True) if not wanted.isdisjoint(+held)
    ]
    return sorted(victims, key=lambda each: each.since or 0), in_the_way
