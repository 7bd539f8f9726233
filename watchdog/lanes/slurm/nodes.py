"""Reads what `sinfo` says of each node: its address, its GPUs, and how many of them are taken."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from watchdog.lanes.slurm.feed import lines_end, refuse_over
from watchdog.lanes.slurm.notation import count_by_type, shared_cards
from watchdog.model import Node

_MIG_PROFILE = re.compile(r"[0-9]g\.[0-9]+gb")
_OPEN = ("idle", "mix", "alloc", "comp", "plnd")
# The largest clusters have about 10,000 nodes, in up to a few dozen partitions.
_MOST_ROWS = 500_000


class PartitionNode(NamedTuple):
    """One type of GPU on a node, as a member of one partition."""

    node: Node
    partition: str
    features: frozenset[str]
    shared: int
    """How many of its used cards are taken as shards or MPS shares."""
    completing: bool
    """A job is ending there."""


class Addresses:
    """Parses the output of the `nodes` request in remote.sh."""

    def __init__(self) -> None:
        self.by_node: dict[str, str] = {}

    def take(self, text: str, last: bool) -> int:
        end = lines_end(text, last)
        pairs = (word.partition(",") for word in text[:end].split())
        self.by_node |= {node: address for node, _, address in pairs if address}
        refuse_over(_MOST_ROWS, "nodes", self.by_node)
        return end


class NodeTable:
    """Parses the output of the `gres` request in remote.sh."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self.rows: list[PartitionNode] = []

    def take(self, text: str, last: bool) -> int:
        end = lines_end(text, last)
        for line in text[:end].splitlines():
            if len(cells := [cell.strip() for cell in line.split(self._separator)]) >= 6:
                self.rows += _row(*cells[:6])
        refuse_over(_MOST_ROWS, "GPU nodes, counting each in all its partitions", self.rows)
        return end


def _row(
    name: str, partition: str, state: str, gres: str, taken: str, features: str
) -> Iterator[PartitionNode]:
    # A star is a node that does not answer.
    usable = state.rstrip("~#%+-") in _OPEN
    for kind, gpus, used, in_parts in _cards(gres, taken):
        yield PartitionNode(
            Node(name, gpus, used + in_parts, usable, kind, sliced=bool(_MIG_PROFILE.search(kind))),
            partition.rstrip("*"),
            _features(features),
            in_parts,
            completing=state.startswith("comp") or "+" in state,
        )


@functools.lru_cache(1024)
def _features(text: str) -> frozenset[str]:
    return frozenset(text.split(","))


@functools.lru_cache(1024)
def _cards(gres: str, taken: str) -> list[tuple[str, int, int, int]]:
    """Returns each type of a node's GPUs with their number, those taken whole, and those taken in shares."""
    has, whole = +count_by_type(gres), count_by_type(taken)
    shared = _shared_by_type(taken, has)
    used = whole if len(has) > 1 else Counter(dict.fromkeys(has, whole.total()))
    return [
        (kind, gpus, used[kind], min(shared[kind], max(gpus - used[kind], 0))) for kind, gpus in has.items()
    ]


def _shared_by_type(taken: str, has: Counter[str]) -> Counter[str]:
    """Counts the cards of each type that have a share taken. One share keeps a whole card from other jobs."""
    shared: Counter[str] = Counter()
    for kind, positions in shared_cards(taken):
        if kind in has:
            shared[kind] += len(positions)
            continue
        first = 0
        for own, gpus in has.items():
            shared[own] += sum(first <= position < first + gpus for position in positions)
            first += gpus
    return shared
