"""Who is blocking whom: work that waits for GPUs, and idle or leaked workloads that hold enough to run it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from watchdog.model import Cluster, Waiting, Workload


def free_gpus(cluster: Cluster) -> dict[str, int]:
    """On each node that takes work."""
    return {node.name: max(node.gpus - node.used, 0) for node in cluster.nodes if node.usable}


def fits(waiting: Waiting, free: Mapping[str, int]) -> bool:
    there = free.values() if waiting.nodes is None else (free.get(node, 0) for node in waiting.nodes)
    return sum(gpus - gpus % waiting.per_node for gpus in there) >= waiting.gpus


def blocked(
    cluster: Cluster, wasters: Sequence[Workload], now: float, after: float
) -> tuple[list[Waiting], list[Workload]]:
    """The work that has waited for `after` and would fit but for the wasters, and those of them in its way."""
    free = free_gpus(cluster)
    freed = Counter(free)
    for node, gpus in (place for workload in wasters for place in workload.placement):
        freed[node] += gpus * (node in free)
    # What fits already is waiting for something else. Many jobs ask for the same, and are judged once.
    verdicts: dict[tuple[int, int, tuple[str, ...] | None], bool] = {}
    victims = []
    for each in cluster.waiting:
        if each.since is not None and now - each.since >= after:
            shape = each.gpus, each.per_node, each.nodes
            if shape not in verdicts:
                verdicts[shape] = fits(each, freed) and not fits(each, free)
            if verdicts[shape]:
                victims.append(each)
    wanted = {
        node
        for (_, size, nodes), held_up in verdicts.items()
        if held_up
        for node in nodes or free
        if freed[node] >= size
    }
    in_the_way = [waster for waster in wasters if any(node in wanted for node, _ in waster.placement)]
    return sorted(victims, key=lambda each: each.since or 0), in_the_way


def leaks(
    workloads: Iterable[Workload], patterns: Sequence[str], now: float, after: float
) -> Iterator[tuple[str, list[Workload]]]:
    """Each matching owner's workloads that are too old. It is their own age that counts, because a name that is
    used again each night can be old while all that runs under it is new."""
    old = defaultdict(list)
    for workload in workloads if after else ():
        if (
            workload.started
            and now - workload.started >= after
            and any(fnmatchcase(workload.owner or "", p) for p in patterns)
        ):
            old[workload.owner or ""].append(workload)
    yield from old.items()
