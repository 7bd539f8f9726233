"""Reads who is waiting for GPUs, and on which nodes each may run."""

import functools
import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from watchdog.lanes.slurm.feed import MOST_WAITING, refuse_over, whole_rows
from watchdog.lanes.slurm.nodes import PartitionNode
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


class Pending:
    """Parses the output of the `pending` request. The tasks of an array are alike, and are kept once."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self.jobs: Counter[tuple[WaitingJob, NodeRequest]] = Counter()

    def take(self, text: str, last: bool) -> int:
        rows, end = whole_rows(text, self._separator, _COLUMNS)
        for row, copies in Counter(map(tuple, rows)).items():
            if found := _waiting(row):
                self.jobs[found] += copies
        refuse_over(MOST_WAITING, "waiting GPU jobs", self.jobs)
        return end

    def cluster(self, offers: Sequence[PartitionNode]) -> Cluster:
        @functools.cache
        def places(request: NodeRequest) -> tuple[str, ...]:
            return tuple(dict.fromkeys(offer.node.name for offer in offers if request.is_met_by(offer)))

        # A node is listed once for each of its partitions.
        nodes = {(offer.node.name, offer.node.kind): offer.node for offer in offers}
        waiting: list[WaitingJob] = []
        for (job, request), copies in self.jobs.items():
            waiting += [job._replace(nodes=places(request))] * copies
        return Cluster(tuple(nodes.values()), tuple(waiting))


def _waiting(row: Sequence[str]) -> tuple[WaitingJob, NodeRequest] | None:
    reason, user, since, nodes, most, tasks, per_node, per_job, per_task, partitions, constraint, name = row
    if not _SHORT.match(reason.strip().rpartition("\n")[2]):
        return None
    gpus, lot, kinds, request = _demand(
        nodes, most, tasks, (per_node, per_job, per_task), partitions, constraint
    )
    began = float(since) if re.fullmatch("[0-9]{1,12}", since) else None
    return (
        (WaitingJob(clean(name), sys.intern(clean(user)), gpus, began, lot, kinds=kinds), request)
        if gpus
        else None
    )


@functools.lru_cache(1024)
def _demand(
    nodes: str, most: str, tasks: str, asked: tuple[str, str, str], partitions: str, constraint: str
) -> tuple[int, int, frozenset[str], NodeRequest]:
    """Returns the GPUs that a job wants in all and on each node, their types, and what it asks of a node."""
    per_node, per_job, per_task = map(count_by_type, asked)
    gpus = (
        per_job.total() or per_node.total() * (_whole(nodes) or 1) or per_task.total() * (_whole(tasks) or 1)
    )
    lot = gpus if _whole(most) == 1 else per_node.total() or 1
    kinds = frozenset({*per_node, *per_job, *per_task} - {""})
    return gpus, lot, kinds, NodeRequest(partitions, constraint)
