"""Who is blocking whom: work that waits for GPUs, and idle or leaked workloads that hold enough to run it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from watchdog.model import Cluster, Waiting, Workload

Stock = tuple[str, str]
"""A node, and one kind of GPU on it."""


class Stocks:
    """Those of the nodes that take work."""

    def __init__(self, cluster: Cluster) -> None:
        self.free = {(n.name, n.kind): max(n.gpus - n.used, 0) for n in cluster.nodes if n.usable}
        self._kinds: dict[str, list[str]] = defaultdict(list)
        for node, kind in self.free:
            self._kinds[node].append(kind)

    def held_by(self, workload: Workload) -> Counter[Stock]:
        held: Counter[Stock] = Counter()
        for node, gpus, kind in workload.placement:
            # A scheduler need not name the kind where there is no choice.
            kinds = self._kinds.get(node, [])
            if kind in kinds or len(kinds) == 1:
                held[node, kind if kind in kinds else kinds[0]] += gpus
        return held

    def open_to(self, waiting: Waiting) -> list[Stock]:
        return [
            (node, kind)
            for node in (self._kinds if waiting.nodes is None else waiting.nodes)
            for kind in self._kinds.get(node, ())
            if not waiting.kinds or kind in waiting.kinds
        ]


def _room(waiting: Waiting, stocks: Iterable[Stock], free: Mapping[Stock, int]) -> dict[str, int]:
    """The GPUs that it could take on each node."""
    by_node: Counter[str] = Counter()
    for stock in stocks:
        by_node[stock[0]] += free[stock]
    return {node: gpus - gpus % waiting.per_node for node, gpus in by_node.items()}


def blocked(
    cluster: Cluster, wasters: Sequence[Workload], now: float, after: float
) -> tuple[list[Waiting], list[Workload]]:
    """The work that has waited for `after` and would fit but for the wasters, and those of them in its way."""
    stocks = Stocks(cluster)
    holdings, freed = [stocks.held_by(waster) for waster in wasters], Counter(stocks.free)
    for held in holdings:
        freed.update(held)
    # Many jobs ask for the same, and are judged once.
    alike: dict[Waiting, list[Waiting]] = defaultdict(list)
    for each in cluster.waiting:
        if each.since is not None and now - each.since >= after:
            alike[each._replace(name="", owner="", since=None)].append(each)
    victims: list[Waiting] = []
    wanted: set[Stock] = set()
    for shape, jobs in alike.items():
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


def leaks(
    workloads: Iterable[Workload], patterns: Sequence[str], now: float, after: float
) -> Iterator[tuple[str, list[Workload]]]:
    """Each matching owner's workloads that are too old. It is their own age that counts, because a name that is
    used again each night can be old while all that runs under it is new."""
    old = defaultdict(list)
    for workload in workloads if after else ():
        owner = workload.owner or ""
        if (
            workload.started
            and now - workload.started >= after
            and any(fnmatchcase(owner, p) for p in patterns)
        ):
            old[owner].append(workload)
    yield from old.items()
