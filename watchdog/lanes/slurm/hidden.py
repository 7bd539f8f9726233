"""Finds GPUs that are allocated to jobs which the login may not see.

`PrivateData=jobs` hides other users' jobs without an error, but `sinfo` goes on counting their GPUs.
"""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator

from anyio import to_thread

from watchdog.lanes.slurm.client import Client
from watchdog.lanes.slurm.job import Job
from watchdog.lanes.slurm.nodes import PartitionNode
from watchdog.lanes.slurm.notation import MOST_DEVICES, NotationError, expand_hosts, parse_gres
from watchdog.text import clean, count, some_of

_Tally = Counter[tuple[str, bool]]
"""A number of cards, by node and by whether they are taken in shares."""
# One look can fall between two short jobs on a card.
_LOOKS = 2


async def find(client: Client, jobs: Iterable[Job]) -> str | None:
    """Says which GPUs are hidden, if any. `jobs` is the listing that was just made."""
    visible = await to_thread.run_sync(_held, (pair for job in jobs for pair in _gres_by_node(job)))
    taken = _taken(await client.nodes())
    # The listing is filtered, and jobs start and end between two commands. So a GPU counts only if it stays
    # taken around each look at all the jobs that are visible, of any user and in any state.
    for _ in range(_LOOKS):
        if taken - visible:
            visible |= await to_thread.run_sync(_held, _each_node(await client.allocations()))
        if taken - visible:
            taken &= _taken(await client.nodes())
    if not (hidden := taken - visible):
        return None
    where = some_of(list(dict.fromkeys(clean(node, 40) for node, _ in hidden)))
    return (
        f"jobs are hidden from this login: it sees none for {count(hidden.total(), 'allocated GPU')} on {where}. "
        "PrivateData=jobs in slurm.conf does that. Ask for an account with AdminLevel=Operator, "
        "or remove users from the config to watch only the login's own jobs."
    )


def _gres_by_node(job: Job) -> Iterable[tuple[str, str]]:
    try:
        return zip(expand_hosts(job.nodes), job.gres, strict=False)
    except NotationError:
        return ()  # The listing reports it.


def _each_node(parts: Counter[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    for nodes, detail in parts.elements():
        with contextlib.suppress(NotationError):
            yield from ((node, detail) for node in expand_hosts(nodes))


def _taken(rows: Iterable[PartitionNode]) -> _Tally:
    taken: _Tally = Counter()
    # A node has a row in each of its partitions. A job that is ending shows no GPUs, but may not have let go.
    for node, shared in {(row.node, row.shared): None for row in rows if not row.completing}:
        taken[node.name, False] += node.used - shared
        taken[node.name, True] += shared
    return taken


def _held(allocations: Iterable[tuple[str, str]]) -> _Tally:
    """Adds up GRES details by node. A job whose cards cannot be counted may hold all of them."""
    held: _Tally = Counter()
    for node, detail in allocations:
        cards, shared = MOST_DEVICES, False
        with contextlib.suppress(NotationError):
            found = parse_gres(detail)
            cards, shared = MOST_DEVICES if found.obstacle else len(found.indexes), found.shared
        held[node, shared] += cards
    return held
