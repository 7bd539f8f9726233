"""Reads who is waiting for GPUs, and what the nodes have."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from watchdog.model import Cluster, Node, Waiting
from watchdog.text import clean

# The columns of the `pending` request in remote.sh.
_COLUMNS = 11
# A job that is held, or waits for a dependency or a limit, is not short of GPUs.
_SHORT = ("Resources", "Priority")
_GPUS = re.compile(
    r"(?:^|[,/:])gpu(?::(?![0-9]+(?:$|[,(]))([^:,()=]+)|:\(null\))?(?:[:=]([0-9]{1,6}))?(?=$|[,(])"
)
_OPEN = ("idle", "mix", "alloc", "comp", "plnd")


class _Offer(NamedTuple):
    """A node, in one of its partitions."""

    node: Node
    partition: str
    types: frozenset[str]
    features: frozenset[str]


class Wish(NamedTuple):
    """What a job asks of a node."""

    partitions: str
    types: frozenset[str]
    constraint: str

    def is_met_by(self, offer: _Offer) -> bool:
        return (
            offer.partition in self.partitions.split(",")
            and self.types <= offer.types
            and _has(offer.features, self.constraint)
        )


def _has(features: frozenset[str], constraint: str) -> bool:
    """Constraints with counts or brackets differ from node to node, and so rule none out."""
    if not re.fullmatch(r"[\w.:=+&|,-]+", constraint):
        return True
    return any(features.issuperset(re.split("[&,]", choice)) for choice in constraint.split("|"))


def _gpus(text: str) -> int:
    return sum(int(number or 1) for _, number in _GPUS.findall(text.strip()))


def _types(*texts: str) -> frozenset[str]:
    return frozenset(kind.lower() for text in texts for kind, _ in _GPUS.findall(text.strip()) if kind)


def _whole(text: str) -> int | None:
    found = re.match(r"[0-9]{1,9}", text.strip())
    return int(found[0]) if found else None


def _offers(text: str, separator: str) -> Iterator[_Offer]:
    for cells in ([cell.strip() for cell in line.split(separator)] for line in text.splitlines()):
        if len(cells) >= 6 and (gpus := _gpus(cells[3])):
            name, partition, state, gres, used, features = cells[:6]
            # A star is a node that does not answer.
            node = Node(name, gpus, _gpus(used), state.rstrip("~#%+-") in _OPEN)
            yield _Offer(node, partition.rstrip("*"), _types(gres), frozenset(features.split(",")))


def parse_pending(text: str, separator: str) -> list[tuple[Waiting, Wish]]:
    cells, found = text.split(separator), []
    for first in range(0, len(cells) - _COLUMNS, _COLUMNS):
        row = cells[first : first + _COLUMNS]
        reason, user, since, nodes, tasks, per_node, per_job, per_task, partitions, constraint, name = row
        gpus = (
            _gpus(per_job) or _gpus(per_node) * (_whole(nodes) or 1) or _gpus(per_task) * (_whole(tasks) or 1)
        )
        if gpus and reason.strip().rpartition("\n")[2] in _SHORT:
            waiting = Waiting(
                clean(name),
                clean(user),
                gpus,
                float(since) if re.fullmatch("[0-9]{1,12}", since) else None,
                _gpus(per_node) or 1,
            )
            found.append((waiting, Wish(partitions, _types(per_node, per_job, per_task), constraint)))
    return found


def cluster(pending: list[tuple[Waiting, Wish]], node_text: str, separator: str) -> Cluster:
    offers = list(_offers(node_text, separator))

    @functools.cache
    def places(wish: Wish) -> tuple[str, ...]:
        return tuple(dict.fromkeys(offer.node.name for offer in offers if wish.is_met_by(offer)))

    return Cluster(
        tuple({offer.node.name: offer.node for offer in offers}.values()),
        tuple(waiting._replace(nodes=places(wish)) for waiting, wish in pending),
    )
