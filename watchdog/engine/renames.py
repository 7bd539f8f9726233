"""Follows workloads through a renaming of their source.

A cluster's jobs have its name in their ids. One that was there before the renaming keeps the id and the lineage
that it had, and with them its clocks, snoozes, message threads and history.
"""

from collections.abc import Collection, Iterable

from watchdog.frozen import replace
from watchdog.model import Listing, Workload
from watchdog.policy.state import PreviousRun, Tracked


def under_old_ids(
    source: str,
    listing: Listing,
    fleet: Iterable[Tracked],
    configured: Collection[str],
    departed: Iterable[tuple[str, PreviousRun]] = (),
) -> tuple[Listing, dict[str, str]]:
    """Returns a source's listing with the ids that its workloads are known by.

    Also returns, for each lineage that this changed, the key of the source that first listed it.
    `departed` has runs that may yet come back, by lineage.
    """
    # With each, the workload that it must prove to be, unless this source has listed it before.
    known: dict[str, tuple[str, str, Workload | None]] = {}
    for lineage, run in departed:
        if run.source == source and run.state and (old := run.state.first_source):
            known[source + lineage.removeprefix(old)] = old, lineage, None
    for each in fleet:
        if each.state.first_source if each.source == source else each.source not in configured:
            old = each.state.first_source or each.source
            if each.listed.lineage.startswith(f"{old}:"):
                lineage, unproven = each.listed.lineage, None if each.source == source else each.listed
                known[source + lineage.removeprefix(old)] = old, lineage, unproven
    if not known:
        return listing, {}
    workloads, first_sources = [], {}
    for workload in listing.workloads:
        if workload.lineage in known:
            old, lineage, unproven = known[workload.lineage]
            renamed = replace(workload, id=old + workload.id.removeprefix(source), lineage=lineage)
            if not unproven or _is_same_run(renamed, unproven):
                workload, first_sources[renamed.lineage] = renamed, old
        workloads.append(workload)
    errors = {known[key][1] if key in known else key: why for key, why in listing.errors.items()}
    return replace(listing, workloads=tuple(workloads), errors=errors), first_sources


def _is_same_run(new: Workload, old: Workload) -> bool:
    """Another cluster can have a job of that number, but not with that start, name and way in."""

    def marks(workload: Workload) -> tuple[object, ...]:
        ends = (share.endpoint for share in workload.access.shares)
        return workload.id, workload.lane, workload.name, [(e.host, e.via and e.via.host) for e in ends]

    return marks(new) == marks(old)
