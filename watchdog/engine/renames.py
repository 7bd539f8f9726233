"""Follows workloads through a renaming of their source.

A cluster's jobs have its name in their ids. One that was there before the renaming keeps the id and the lineage
that it had, and with them its clocks, snoozes, message threads and history.
"""

from collections.abc import Collection, Iterable

from watchdog.frozen import replace
from watchdog.model import Listing, Workload
from watchdog.policy.state import Tracked


def under_old_ids(
    source: str, listing: Listing, fleet: Iterable[Tracked], configured: Collection[str]
) -> tuple[Listing, dict[str, str]]:
    """Returns a source's listing with the ids that its workloads are known by.

    Also returns, for each lineage that this changed, the key of the source that first listed it.
    """
    known: dict[str, tuple[str, Tracked]] = {}
    for each in fleet:
        if each.state.first_source if each.source == source else each.source not in configured:
            old = each.state.first_source or each.source
            if each.listed.lineage.startswith(f"{old}:"):
                known[source + each.listed.lineage.removeprefix(old)] = old, each
    if not known:
        return listing, {}
    workloads, first_sources = [], {}
    for workload in listing.workloads:
        if workload.lineage in known:
            old, each = known[workload.lineage]
            renamed = replace(
                workload, id=old + workload.id.removeprefix(source), lineage=each.listed.lineage
            )
            if each.source == source or _is_same_run(renamed, each.listed):
                workload, first_sources[renamed.lineage] = renamed, old
        workloads.append(workload)
    errors = {
        known[key][1].listed.lineage if key in known else key: why for key, why in listing.errors.items()
    }
    return replace(listing, workloads=tuple(workloads), errors=errors), first_sources


def _is_same_run(new: Workload, old: Workload) -> bool:
    """Another cluster can have a job of that number, but not with that start, name and way in."""

    def marks(workload: Workload) -> tuple[object, ...]:
        ends = (share.endpoint for share in workload.access.shares)
        return workload.id, workload.lane, workload.name, [(e.host, e.via and e.via.host) for e in ends]

    return marks(new) == marks(old)
