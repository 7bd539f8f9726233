"""Who holds GPUs? Each lane translates one provider's listing into workloads."""

from typing import Protocol, runtime_checkable

from watchdog.model import Snapshot

# 500 or more rows each, so this is far beyond any fleet, and stops a listing that never ends.
MOST_PAGES = 1000


class Lane(Protocol):
    """A source of workloads: one cloud project, account, cluster or list of hosts."""

    async def discover(self) -> Snapshot:
        """Lists all workloads, or raises a `WatchdogError`. A failure never looks like an empty fleet."""


@runtime_checkable
class ClusterLane(Lane, Protocol):
    """A lane for a scheduler, which also has nodes and a queue of waiting jobs."""

    async def survey(self) -> Snapshot:
        """Lists as `discover` does, but always with the cluster's nodes and queue as they are now."""
