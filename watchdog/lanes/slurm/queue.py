"""Reads who is waiting for GPUs, and what the nodes have."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from watchdog.model import Cluster, Node, WaitingJob
from watchdog.text import clean

# The columns of the `pending` request in remote.sh.
_COLUMNS = 12
# A job that is held, or waits for a dependency or a limit, is not short of GPUs.
_SHORT = ("Resources", "Priority")
_GPUS = re.compile(
    r"(?:^|[,/:])gpu(?::(?![0-9]+(?:$|[,(]))([^:,()=]+)|:\(null\))?(?:[:=]([0-9]{1,6}))?(?=$|[,(])"
)
_MIG_PROFILE = re.compile(r"[0-9]g\.[0-9]+gb")
_OPEN = ("idle", "mix", "alloc", "comp", "plnd")


class _PartitionNode(NamedTuple):
    """A node as a member of one partition, with its features."""

    node: Node
    partition: str
    features: frozenset[str]


class NodeRequest(NamedTuple):
    """The partitions and the feature constraint that a waiting job asks of a node."""

    partitions: str
    constraint: str

    def is_met_by(self, offer: _PartitionNode) -> bool:
        return offer.partition in self.partitions.split(",") and _has(offer.features, self.constraint)


def _has(features: frozenset[str], constraint: str) -> bool:
    """Says whether features meet a constraint. One with counts or brackets spans nodes, and rules none out."""
    if not re.fullmatch(r"[\w.:=+&|,-]+", constraint):
        return True
    return any(features.issuperset(re.split("[&,]", choice)) for choice in constraint.split("|"))


def _by_type(text: str) -> Counter[str]:
    gpus: Counter[str] = Counter()
    for kind, number in _GPUS.findall(text.strip()):
        gpus[kind.lower()] += int(number or 1)
    return gpus


def _whole(text: str) -> int | None:
    found = re.match(r"[0-9]{1,9}", text.strip())
    return int(found[0]) if found else None


def _offers(text: str, separator: str) -> Iterator[_PartitionNode]:
    for cells in ([cell.strip() for cell in line.split(separator)] for line in text.splitlines()):
        if len(cells) >= 6:
            name, partition, state, gres, taken, features = cells[:6]
            has, used = +_by_type(gres), _by_type(taken)
            # A star is a node that does not answer.
            usable = state.rstrip("~#%+-") in _OPEN
            for kind, gpus in has.items():
                in_use = used[kind] if len(has) > 1 else used.total()
                node = Node(name, gpus, in_use, usable, kind, sliced=bool(_MIG_PROFILE.search(kind)))
                yield _PartitionNode(node, partition.rstrip("*"), frozenset(features.split(",")))


def parse_pending(text: str, separator: str) -> list[tuple[WaitingJob, NodeRequest]]:
    cells, found = text.split(separator), []
    for first in range(0, len(cells) - _COLUMNS, _COLUMNS):
        reason, user, since, nodes, most, tasks, *asked, partitions, constraint, name = cells[
            first : first + _COLUMNS
        ]
        per_node, per_job, per_task = map(_by_type, asked)
        gpus = (
            per_job.total()
            or per_node.total() * (_whole(nodes) or 1)
            or per_task.total() * (_whole(tasks) or 1)
        )
        if gpus and reason.strip().rpartition("\n")[2] in _SHORT:
            waiting = WaitingJob(
                clean(name),
                clean(user),
                gpus,
                float(since) if re.fullmatch("[0-9]{1,12}", since) else None,
                per_node=gpus if _whole(most) == 1 else per_node.total() or 1,
                kinds=frozenset({*per_node, *per_job, *per_task} - {""}),
            )
            found.append((waiting, NodeRequest(partitions, constraint)))
    return found


def cluster(pending: list[tuple[WaitingJob, NodeRequest]], node_text: str, separator: str) -> Cluster:
    offers = list(_offers(node_text, separator))

    @functools.cache
    def places(request: NodeRequest) -> tuple[str, ...]:
        return tuple(dict.fromkeys(offer.node.name for offer in offers if request.is_met_by(offer)))

    return Cluster(
        tuple(dict.fromkeys(offer.node for offer in offers)),
        tuple(waiting._replace(nodes=places(request)) for waiting, request in pending),
    )
