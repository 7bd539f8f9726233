"""Reads who is waiting for GPUs, and what the nodes have."""

import re
from collections import defaultdict

from watchdog.model import Cluster, Node, Waiting
from watchdog.text import clean

# The columns of the `pending` request in remote.sh.
_COLUMNS = 10
# A job that is held, or waits for a dependency or a limit, is not short of GPUs.
_SHORT = ("Resources", "Priority")
_GPUS = re.compile(
    r"(?:^|[,/:])gpu(?::(?![0-9]+(?:$|[,(]))[^:,()=]+|:\(null\))?(?:[:=]([0-9]{1,6}))?(?=$|[,(])"
)
_OPEN = ("idle", "mix", "alloc", "comp", "plnd")


def _gpus(text: str) -> int:
    return sum(int(number or 1) for number in _GPUS.findall(text.strip()))


def _whole(text: str) -> int | None:
    found = re.match(r"[0-9]{1,9}", text.strip())
    return int(found[0]) if found else None


def parse_nodes(text: str, separator: str) -> tuple[tuple[Node, ...], dict[str, list[str]]]:
    """The nodes that have GPUs, and their names by partition."""
    nodes, partitions = {}, defaultdict(list)
    for cells in (line.split(separator) for line in text.splitlines()):
        if len(cells) >= 5 and (gpus := _gpus(cells[3])):
            name, state = cells[0].strip(), cells[2].strip()
            # A star is a node that does not answer.
            nodes[name] = Node(name, gpus, _gpus(cells[4]), state.rstrip("~#%+-") in _OPEN)
            partitions[cells[1].strip().rstrip("*")].append(name)
    return tuple(nodes.values()), partitions


def parse_pending(text: str, separator: str) -> list[tuple[Waiting, list[str]]]:
    """Each with its partitions."""
    cells, found = text.split(separator), []
    for first in range(0, len(cells) - _COLUMNS, _COLUMNS):
        reason, user, since, nodes, tasks, per_node, per_job, per_task, partitions, name = cells[
            first : first + _COLUMNS
        ]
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
            found.append((waiting, partitions.split(",")))
    return found


def cluster(pending: list[tuple[Waiting, list[str]]], node_text: str, separator: str) -> Cluster:
    nodes, members = parse_nodes(node_text, separator)
    allowed = {
        tuple(names): tuple(node for name in names for node in members.get(name, ())) for _, names in pending
    }
    return Cluster(nodes, tuple(waiting._replace(nodes=allowed[tuple(names)]) for waiting, names in pending))
