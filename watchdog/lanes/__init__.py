"""Who holds GPUs? Each lane translates one provider's listing into workloads."""

from typing import Protocol, runtime_checkable

from watchdog.model import Snapshot

# 500 or more rows each, so this is far beyond any fleet, and stops a listing that never ends.
MOST_PAGES = 1000


class Lane(Protocol):
    async def discover(self) -> Snapshot:
        """A whole snapshot, or a `WatchdogError`. An error is never an empty fleet."""


@runtime_checkable
class ClusterLane(Lane, Protocol):
    async def survey(self) -> Snapshot:
        """A snapshot that is sure to have the cluster's nodes and queue as they are now."""
