"""Leaves a managed cluster's machines to the lane that watches the cluster, if they cannot be sampled themselves."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from watchdog.model import Listing, Workload


def without_cluster_nodes(listing: Listing, nodes: Mapping[str, Collection[str]]) -> Listing:
    """Returns a listing without those machines, and with a remark on them. `nodes` has each cluster's, by its name."""

    def cluster_of(workload: Workload) -> str | None:
        barrier = workload.access.barrier
        if not barrier or barrier.cause != "managed":
            return None
        return next((cluster for cluster, names in nodes.items() if workload.name in names), None)

    if not (clusters := set(filter(None, map(cluster_of, listing.workloads)))):
        return listing
    remark = (
        f"nodes that we cannot log in to are left to the lane of {', '.join(sorted(clusters))}. "
        "It judges their pods, but not the GPUs that no pod holds."
    )
    kept = tuple(each for each in listing.workloads if not cluster_of(each))
    return replace(listing, workloads=kept, remarks=(*listing.remarks, remark))
