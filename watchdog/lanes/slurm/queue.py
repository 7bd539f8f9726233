"""Reads who is waiting for GPUs, and on which nodes each may run."""

import functools
import re
from typing import NamedTuple

from watchdog.lanes.slurm.nodes import PartitionNode, parse_nodes
from watchdog.lanes.slurm.notation import count_by_type
from watchdog.model import Cluster, WaitingJob
from watchdog.text import clean

# The columns of the `pending` request in remote.sh.
_COLUMNS = 12
# The reasons that a job is given when its nodes are full, which change as soon as one of them is drained.
# A job that is held, or waits for a dependency, a limit or a maintenance, is not short of GPUs.
_SHORT = re.compile(r"(Resources|Priority)$|Nodes.required.for.job.are|ReqNodeNotAvail(?!.*maintenance)")


class NodeRequest(NamedTuple):
    """The partitions and the feature constraint that a waiting job asks of a node."""

    partitions: str
    constraint: str

    def is_met_by(self, offer: PartitionNode) -> bool:
        return offer.partition in self.partitions.split(",") and _has(offer.features, self.constraint)


def _has(features: frozenset[str], constraint: str) -> bool:
    """Says whether features meet a constraint. One with counts or brackets spans nodes, and rules none out."""
    if not re.fullmatch(r"[\w.:=+&|,-]+", constraint):
        return True
    return any(features.issuperset(re.split("[&,]", choice)) for choice in constraint.split("|"))


def _whole(text: str) -> int | None:
    found = re.match(r"[0-9]{1,9}", text.strip())
    return int(found[0]) if found else None


def parse_pending(text: str, separator: str) -> list[tuple[WaitingJob, NodeRequest]]:
    cells, found = text.split(separator), []
    for first in range(0, len(cells) - _COLUMNS, _COLUMNS):
        reason, user, since, nodes, most, tasks, *asked, partitions, constraint, name = cells[
            first : first + _COLUMNS
        ]
        per_node, per_job, per_task = map(count_by_type, asked)
        gpus = (
            per_job.total()
            or per_node.total() * (_whole(nodes) or 1)
            or per_task.total() * (_whole(tasks) or 1)
        )
        if gpus and _SHORT.match(reason.strip().rpartition("\n")[2]):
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
    offers = parse_nodes(node_text, separator)

    @functools.cache
    def places(request: NodeRequest) -> tuple[str, ...]:
        return tuple(dict.fromkeys(offer.node.name for offer in offers if request.is_met_by(offer)))

    return Cluster(
        tuple(dict.fromkeys(offer.node for offer in offers)),
        tuple(waiting._replace(nodes=places(request)) for waiting, request in pending),
    )
