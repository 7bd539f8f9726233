"""Who holds GPUs? Each lane translates one provider's listing into workloads.

`registry` lists them. The protocols after the first are capabilities that a lane may add.
"""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from watchdog.model import Endpoint, Listing, Machine, QuotaUse, RunFile, RunFiles, RunLog
from watchdog.policy.run_verdict import RunQuery

# 500 or more rows each, so this is far beyond any fleet, and stops a listing that never ends.
MOST_PAGES = 1000


class Lane(Protocol):
    """Lists one source: a project, an account or a cluster."""

    async def discover(self) -> Listing:
        """Returns a whole listing, or raises a `WatchdogError`. An error is never an empty fleet."""


@runtime_checkable
class ClusterLane(Protocol):
    """A lane with a scheduler, which `capacity` can ask."""

    async def discover_with_queue(self) -> Listing:
        """Returns a listing that is sure to have the cluster's nodes and queue as they are now."""


@runtime_checkable
class LoginLane(Protocol):
    """A lane whose listings and samples both go through one login node."""

    login: Endpoint


@runtime_checkable
class DetachedRunLane(Protocol):
    """A lane whose listing has `machines`, and which can read their runs and quotas. None of these raises."""

    async def run_files(self, now: float) -> list[RunFile]:
        """Returns the runs that launchers' local files have lately named."""

    async def read_run(self, run: RunQuery, now: float) -> tuple[RunFiles, RunLog | None]:
        """Returns a run's files, and its log if it has failed or vanished."""

    async def with_sizes(self, machines: Iterable[Machine]) -> list[Machine]:
        """Returns the machines with their vCPUs, where these can be read."""

    async def quotas_held(self, machines: Iterable[Machine]) -> tuple[list[QuotaUse], bool]:
        """Returns the quotas that these machines hold some of, and whether that is sure to be all of them."""
