"""Reads what `sinfo` says of each node: its GPUs, and how many of them are taken."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from watchdog.lanes.slurm.notation import count_by_type, shared_cards
from watchdog.model import Node

_MIG_PROFILE = re.compile(r"[0-9]g\.[0-9]+gb")
_OPEN = ("idle", "mix", "alloc", "comp", "plnd")


class PartitionNode(NamedTuple):
    """One type of GPU on a node, as a member of one partition."""

    node: Node
    partition: str
    features: frozenset[str]
    shared: int
    """How many of its used cards are taken as shards or MPS shares."""
    completing: bool
    """A job is ending there."""


def parse_nodes(text: str, separator: str) -> list[PartitionNode]:
    """Reads the output of the `gres` request in remote.sh."""
    rows = ([cell.strip() for cell in line.split(separator)] for line in text.splitlines())
    return [each for cells in rows if len(cells) >= 6 for each in _row(*cells[:6])]


def _row(
    name: str, partition: str, state: str, gres: str, taken: str, features: str
) -> Iterator[PartitionNode]:
    has, whole = +count_by_type(gres), count_by_type(taken)
    shared = _shared_by_type(taken, has)
    # A star is a node that does not answer.
    usable = state.rstrip("~#%+-") in _OPEN
    for kind, gpus in has.items():
        used = whole[kind] if len(has) > 1 else whole.total()
        in_parts = min(shared[kind], max(gpus - used, 0))
        yield PartitionNode(
            Node(name, gpus, used + in_parts, usable, kind, sliced=bool(_MIG_PROFILE.search(kind))),
            partition.rstrip("*"),
            frozenset(features.split(",")),
            in_parts,
            completing=state.startswith("comp") or "+" in state,
        )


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
